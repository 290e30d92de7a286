"""Loads the lore available to a speaker. Only keys are loaded eagerly, since few entries activate in a turn."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import F, Func, Q, TextField, Value

from ..models import Character, Lorebook, LoreEntry

DEFAULT_SCAN_DEPTH = 2
_KEY_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class LoreIndex:
    keys: Sequence[tuple[int, Sequence[str]]] = ()  # (entry id, keys) for every enabled entry.
    keyless_ids: Collection[int] = ()  # Entries that can activate without a key match.
    depth: int = DEFAULT_SCAN_DEPTH  # The maximum scan depth of any entry, in messages.
    fetch_entries: Callable[[Collection[int]], Iterable[LoreEntry]] = lambda entry_ids: ()  # With `book` loaded.


def load_lore_index(owner_id: int, speaker: Character | None, chat_book_ids: Collection[int] = ()) -> LoreIndex:
    """Index the chat's lorebooks and, if `speaker` is a character, its embedded, linked and global lorebooks."""
    is_active = Q(pk__in=chat_book_ids)
    if speaker:
        linked_ids = Lorebook.characters.through.objects.filter(character=speaker.pk).values("lorebook")
        is_active |= Q(embedded_in=speaker.pk) | Q(everywhere=True) | Q(pk__in=linked_ids)
    elif not chat_book_ids:
        return LoreIndex()
    books = Lorebook.objects.filter(is_active, owner=owner_id).defer("remainder", "description").in_bulk()
    if not books:
        return LoreIndex()
    enabled_entries = LoreEntry.objects.filter(book__in=books, enabled=True).order_by()
    annotated_entries: Any = enabled_entries.annotate(
        # The driver loads one string several times faster than an array.
        joined_keys=Func(F("keys"), Value(_KEY_SEPARATOR), function="array_to_string", output_field=TextField()),
        is_keyless=Q(constant=True) | Q(content__startswith="@@"),
    )
    rows = list(annotated_entries.values_list("id", "joined_keys", "is_keyless", "scan_depth", named=True))

    def fetch_entries(entry_ids: Collection[int]) -> list[LoreEntry]:
        entries = list(enabled_entries.filter(pk__in=entry_ids).defer("remainder"))
        for entry in entries:
            entry.book = books[entry.book_id]
        return entries

    scan_depths = {book.scan_depth for book in books.values()} | {row.scan_depth for row in rows}
    return LoreIndex(
        keys=[(row.id, row.joined_keys.split(_KEY_SEPARATOR)) for row in rows],
        keyless_ids=[row.id for row in rows if row.is_keyless],
        depth=max(depth or 0 for depth in [*scan_depths, DEFAULT_SCAN_DEPTH]),
        fetch_entries=fetch_entries,
    )
