"""Export one chat as a SillyTavern log or as Markdown."""

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import batched, chain
from typing import Any
from zoneinfo import ZoneInfo

from django.http import FileResponse, Http404
from django.utils.text import slugify

from memoryproject.core.bulk import build_id_subquery

from ..models import Conversation, Message, Version
from ..prompt.chat_context import ChatContext
from .formats.parsed import strip_extension
from .formats.tavern import EXTENSION_KEY

BATCH_SIZE = 500
_FIELDS = [
    *["pk", "role", "created_at", "hidden", "forgotten", "current__forgotten", "current__withdrawn"],
    *["current", "current__name", "current__content", "current__speaker"],
]
_encode_json = json.JSONEncoder(ensure_ascii=False).encode
_MARKUP = re.compile(r"[\\`*_\[\]<>#&|~]")


def build_chat_file_response(conversation: Conversation, file_format: str) -> FileResponse:
    if file_format not in EXPORT_FORMATS:
        raise Http404
    render, content_type = EXPORT_FORMATS[file_format]
    file = tempfile.SpooledTemporaryFile(5_000_000)  # noqa: SIM115
    for chunk in render(ChatContext.load(conversation)):
        file.write(chunk.encode())
    file.seek(0)
    filename = slugify(conversation.label, allow_unicode=True)[:80] or "chat"
    return FileResponse(file, as_attachment=True, filename=f"{filename}.{file_format}", content_type=content_type)


def render_tavern_log(context: ChatContext) -> Iterator[str]:
    chat = context.conversation
    changes = chat.messages.filter(current__variables__isnull=False, hidden=False).order_by("position")
    variables: dict[str, str] = {}
    for change in changes.values_list("current__variables", flat=True):
        variables |= change or {}
    metadata = {
        "note_prompt": chat.note,
        "note_depth": chat.note_depth,
        "variables": variables,
        EXTENSION_KEY: {"title": chat.title, "memory": chat.memory, "assistant": not context.members},
    }
    names = [member.name for member in context.members] or ["Assistant"]
    cast = {"character_name": names[0]} if len(names) == 1 else {"character_name": "unused", "character_names": names}
    header = {
        "user_name": _get_user_name(context),
        **cast,
        "create_date": chat.created_at.isoformat(),
        "chat_metadata": metadata,
    }
    yield _encode_json(header) + "\n"
    cards = dict(chat.owner.characters.values_list("pk", "source_name"))
    for batch in _iter_message_batches(chat):
        swipes: dict[int, dict[int, str]] = defaultdict(dict)
        other_versions = Version.objects.filter(message__in=build_id_subquery(row.pk for row in batch)).exclude(
            content=""
        )
        other_versions = other_versions.exclude(pk__in=build_id_subquery(row.current for row in batch)).order_by()
        for message_id, pk, content in other_versions.values_list("message", "pk", "content"):
            swipes[message_id][pk] = content
        yield "".join(_encode_json(_build_tavern_line(row, swipes.get(row.pk), context, cards)) + "\n" for row in batch)


def _build_tavern_line(
    row: Any, other_versions: dict[int, str] | None, context: ChatContext, cards: dict[int, str]
) -> dict[str, Any]:
    date = row.created_at.isoformat()
    extra: dict[str, Any] = {"type": "narrator"} if row.role == Message.Role.SYSTEM else {}
    if row.forgotten or row.current__forgotten or row.current__withdrawn:
        extra["forgotten"] = True
    line = {
        "name": _get_speaker_name(row, context),
        "is_user": row.role == Message.Role.USER,
        "is_system": row.hidden,
        "send_date": date,
        "mes": row.current__content,
        "extra": extra,
    }
    if card := cards.get(row.current__speaker):
        line["original_avatar"] = f"{strip_extension(card)}.png"
    if other_versions:
        swipes = dict(sorted([*other_versions.items(), (row.current, row.current__content)]))
        line["swipes"], line["swipe_id"] = [*swipes.values()], [*swipes].index(row.current)
        line["swipe_info"] = [{"send_date": date, "extra": {}} for _ in swipes]
    return line


def render_markdown(context: ChatContext) -> Iterator[str]:
    chat = context.conversation
    zone, escape_text = ZoneInfo(chat.owner.time_zone), cache(_escape_markdown)
    yield f"# {escape_text(chat.label)}\n"
    for row in chain.from_iterable(_iter_message_batches(chat)):
        timestamp = f"{row.created_at.astimezone(zone):%Y-%m-%d %H:%M}{', hidden' * row.hidden}"
        yield f"\n**{escape_text(_get_speaker_name(row, context))}** ({timestamp})\n\n{row.current__content.strip()}\n"


def _iter_message_batches(chat: Conversation) -> Iterator[tuple[Any, ...]]:
    """Iterate over named tuples, because building model instances would dominate the export time."""
    rows = chat.messages.exclude(current__content="").order_by("position").values_list(*_FIELDS, named=True)
    return batched(rows.iterator(BATCH_SIZE), BATCH_SIZE, strict=False)


def _get_speaker_name(row: Any, context: ChatContext) -> str:
    if row.current__name:
        return row.current__name
    default_names = {Message.Role.USER.value: _get_user_name(context), Message.Role.SYSTEM.value: "System"}
    speakers = {member.pk: member.name for member in context.members}
    return default_names.get(row.role) or speakers.get(row.current__speaker, "Assistant")


def _get_user_name(context: ChatContext) -> str:
    owner = context.conversation.owner
    return context.persona.name if context.persona else owner.first_name or owner.username


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


EXPORT_FORMATS = {
    "jsonl": (render_tavern_log, "application/jsonl"),
    "md": (render_markdown, "text/markdown; charset=utf-8"),
}
