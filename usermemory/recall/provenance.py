"""The provenance keys of recalled messages and document passages."""

from collections.abc import Collection, Iterator

from django.db.models import Q

from conversations.models import Message, Version
from conversations.provenance.dependencies import find_dependents
from conversations.provenance.keys import SourceKind
from conversations.provenance.removals import Reach, Removal
from memoryproject.search.disclosure import RemovedText
from memoryproject.search.text.passages import split_passages

from . import excerpts
from .models import Document, Page, Passage
from .portable_references import (
    MIN_PORTABLE_REF,
    decode_portable_ref,
    encode_page_offset,
    filter_local_refs,
    filter_portable_refs,
)


def resolve_excerpt_keys(owner_id: int, refs: Collection[int]) -> dict[int, list[int]]:
    """Return the keys of each excerpt's hit and of the neighbours that were quoted with it."""
    local = {ref: excerpts.decode_ref(ref) for ref in filter_local_refs(refs)}
    portable = {ref: decode_portable_ref(ref) for ref in filter_portable_refs(refs)}
    passages = Passage.objects.filter(owner=owner_id, pk__in=[pk for pk, _ in local.values()])
    versions = Version.objects.filter(owner=owner_id, pk__in=[pk for pk, _ in portable.values()])
    positions_by_ref = {}
    for decoded, rows in [
        (local, passages.values_list("pk", "conversation", "position")),
        (portable, versions.values_list("pk", "message__conversation", "message__position")),
    ]:
        hits = {pk: (conversation_id, position) for pk, conversation_id, position in rows}
        for ref, (pk, offsets) in decoded.items():
            if pk in hits:
                positions_by_ref[ref] = [(hits[pk][0], hits[pk][1] + offset) for offset in offsets]
    positions = {position for positions in positions_by_ref.values() for position in positions}
    if not positions:
        return {}
    quoted_messages = Message.objects.filter(
        Q(conversation__in={conversation_id for conversation_id, _ in positions}),
        Q(position__in={position for _, position in positions}),
    )
    message_ids = {
        (chat_id, position): pk
        for chat_id, position, pk in quoted_messages.values_list("conversation", "position", "pk")
    }
    return {
        ref: [SourceKind.MESSAGE.build_key(message_ids[position]) for position in positions if position in message_ids]
        for ref, positions in positions_by_ref.items()
    }


def resolve_passage_keys(owner_id: int, refs: Collection[int]) -> dict[int, list[int]]:
    passages = Passage.objects.filter(owner=owner_id, pk__in=filter_local_refs(refs))
    rows = passages.filter(page__isnull=False).values_list("pk", "page", "start")
    local = {pk: [_build_passage_key(page_id, start)] for pk, page_id, start in rows}
    return local | {
        ref: [SourceKind.DOCUMENT_PASSAGE.build_key(ref - MIN_PORTABLE_REF)] for ref in filter_portable_refs(refs)
    }


def build_passage_removal(page: Page, start: int, stop: int) -> Removal:
    return Removal(RemovedText(page.text[start:stop]), Reach({_build_passage_key(page.pk, start)}))


def iterate_passage_texts(page: Page) -> Iterator[tuple[int, RemovedText]]:
    """Yield the provenance key and the text of each passage of `page`."""
    for start, stop in split_passages(page.text):
        yield _build_passage_key(page.pk, start), RemovedText(page.text[start:stop])


def build_document_removals(document: Document) -> list[Removal]:
    """Return a removal for each passage that was in some reply's prompt."""
    removals = [
        Removal(text, Reach({key})) for page in document.pages.all() for key, text in iterate_passage_texts(page)
    ]
    keys = {key for removal in removals for key in removal.reach.keys}
    used_keys = set().union(*find_dependents(document.owner_id, keys).values())
    return [removal for removal in removals if not used_keys.isdisjoint(removal.reach.keys)]


def _build_passage_key(page_id: int, start: int) -> int:
    return SourceKind.DOCUMENT_PASSAGE.build_key(encode_page_offset(page_id, start))
