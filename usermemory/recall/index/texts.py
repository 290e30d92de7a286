"""Loads the text of passages from the messages and pages that contain it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.urls import reverse

from memoryproject.core.bulk import format_array_literal

from ..models import SearchIndex
from .reader import IndexReader
from .sql import fetch_rows


class PassageText(NamedTuple):
    passage_id: int
    text: str
    start: int
    is_whole: bool  # It is the only passage of its message.
    is_last: bool  # It is the last passage of its message.
    position: int
    created_at: datetime
    conversation_id: int | None
    name: str  # Of the speaker, or of the document.
    message_id: int | None
    role: str
    origin: UUID | None
    document_id: int | None
    page: int | None

    @property
    def speaker(self) -> str:
        return self.name or ("You" if self.role == "user" else "Assistant")

    @property
    def url(self) -> str:
        if self.message_id:
            return reverse("message", args=[self.message_id])
        return reverse("document", args=[self.document_id], query={"page": self.page})


_COLUMNS = """
    p.id, substr(source.text, p.start + 1, p.stop - p.start), p.start, p.passage_count = 1,
    btrim(substr(source.text, p.stop + 1, 50), E' \\t\\r\\n') = '', p.position, p.created_at,
    p.conversation_id, source.name, p.message_id, role, origin, document_id, number
"""
# OFFSET 0 keeps each lookup on its primary key, whatever table sizes the planner estimates.
_SOURCE = "LATERAL ({} OFFSET 0) source (text, name, role, origin, document_id, number)"
_SOURCES: dict[str, str] = {
    SearchIndex.Kind.MESSAGES: _SOURCE.format("""
        SELECT v.content, v.name, m.role, v.origin, NULL::bigint, NULL::int
        FROM conversations_message m, conversations_version v WHERE m.id = p.message_id AND v.id = p.version_id
    """),
    SearchIndex.Kind.DOCUMENTS: _SOURCE.format("""
        SELECT page.text, d.name, '', NULL::uuid, d.id, page.number
        FROM recall_page page JOIN recall_document d ON d.id = page.document_id WHERE page.id = p.page_id
    """),
}
_BY_ID = f"""
    SELECT {_COLUMNS} FROM unnest(%(ids)s::bigint[]) passage_id,
        LATERAL (SELECT * FROM recall_passage WHERE id = passage_id AND {{in_scope}} OFFSET 0) p,
"""
_BY_MESSAGE = f"""
    SELECT {_COLUMNS} FROM (
        SELECT id, start, coalesce(lead(start) OVER (ORDER BY start), stop) AS stop, passage_count, position,
            created_at, conversation_id, message_id, version_id
        FROM recall_passage WHERE message_id = %(message)s::bigint AND {{in_scope}} ORDER BY start LIMIT %(limit)s::int
    ) p, {_SOURCES[SearchIndex.Kind.MESSAGES]} ORDER BY p.start
"""
_NEIGHBOURS = f"""
    SELECT side, {_COLUMNS} FROM unnest(%(chats)s::bigint[], %(positions)s::int[]) hit (chat, hit_position),
        (VALUES (-1), (1)) sides (side),
        LATERAL (
            SELECT * FROM recall_passage WHERE {{in_scope}} AND message_id = (
                SELECT id FROM conversations_message WHERE conversation_id = chat AND position = hit_position + side
            ) ORDER BY side * start LIMIT 1
        ) p,
        {_SOURCES[SearchIndex.Kind.MESSAGES]}
"""


def load_passage_texts(kind: str, ids: Sequence[int], reader: IndexReader | None = None) -> list[PassageText]:
    """Return the passages in the order of `ids`, omitting those that are deleted or outside the scope of `reader`."""
    if not ids:
        return []
    passages = {
        row[0]: PassageText(*row)
        for row in _fetch_in_scope(_BY_ID + _SOURCES[kind], reader, ids=format_array_literal(ids))
    }
    return [passages[pk] for pk in ids if pk in passages]


def load_message_passages(message_id: int | None, max_count: int, reader: IndexReader) -> list[PassageText]:
    """Return a message's first passages. Each includes the white space after it, so that they concatenate exactly."""
    return [PassageText(*row) for row in reader.fetch_rows(_BY_MESSAGE, message=message_id, limit=max_count)]


def load_neighbours(hits: Sequence[PassageText], reader: IndexReader | None) -> list[tuple[int, PassageText]]:
    """Return (-1, the previous message's last passage) and (1, the next message's first passage) for `hits`."""
    if not hits:
        return []
    chats, positions = (
        format_array_literal(hit.conversation_id for hit in hits),
        format_array_literal(hit.position for hit in hits),
    )
    rows = _fetch_in_scope(_NEIGHBOURS, reader, chats=chats, positions=positions)
    return [(side, PassageText(*row)) for side, *row in rows]


def _fetch_in_scope(template: str, reader: IndexReader | None, **parameters: str) -> list[tuple[Any, ...]]:
    if reader:
        return reader.fetch_rows(template, **parameters)
    return fetch_rows(template.format(in_scope="true"), parameters, prepare=False)
