from collections.abc import Iterable
from typing import Any

from django.db import transaction

from memoryproject.accounts.models import User
from memoryproject.core.bulk import copy_rows

from ..formats import png
from ..formats.containers import dump_json, unpack_card_file
from ..formats.lorebook import ENTRY_FIELD_SPECS, WORLD, ParsedBook, find_book, read_book, write_book
from ..formats.values import parse_json_object
from ..models import Character, Lorebook, LoreEntry
from . import rows

BOOK_FIELDS = ["name", "description", "scan_depth", "token_budget", "recursive_scanning"]
ENTRY_FIELDS = ["keys", "secondary_keys", "content", *ENTRY_FIELD_SPECS]


@transaction.atomic
def import_lorebook(owner: User, data: bytes, file_name: str = "") -> Lorebook:
    """Import a world info file, a V3 lorebook, or the lorebook embedded in a card."""
    document = (
        unpack_card_file(data).document
        if data.startswith((png.SIGNATURE, b"PK"))
        else parse_json_object(data, "This file")
    )
    book = read_book(find_book(document))
    stem = rows.get_base_name(file_name).stem[:200]
    book.fields["name"] = book.fields["name"] or stem
    lorebook = store_book(owner, book)
    # A SillyTavern card refers to its world by file name, so link the cards that were imported earlier.
    unlinked = Character.objects.for_user(owner).filter(book=None, linked_lorebooks=None)
    names = [name for name in (stem, lorebook.name) if name]
    lorebook.characters.set(
        unlinked.filter(remainder__card__data__extensions__world__in=names).values_list("pk", flat=True)
    )
    return lorebook


def store_book(owner: User, book: ParsedBook, embedded_in: Character | None = None) -> Lorebook:
    lorebook = rows.save_row(Lorebook(owner=owner, embedded_in=embedded_in), **book.fields)
    names = ["remainder", *ENTRY_FIELDS]
    copy_rows(LoreEntry, [LoreEntry(book=lorebook, **{name: entry[name] for name in names}) for entry in book.entries])
    return lorebook


def serialize_book(lorebook: Lorebook, dialect: str) -> dict[str, Any]:
    fields = {name: getattr(lorebook, name) for name in [*BOOK_FIELDS, "dialect", "remainder"]}
    return write_book(ParsedBook(fields, list(lorebook.entries.values("remainder", *ENTRY_FIELDS))), dialect)


def export_lorebook(lorebook: Lorebook) -> bytes:
    """Return `lorebook` as SillyTavern world info JSON."""
    return dump_json(serialize_book(lorebook, WORLD), indent=2)


@transaction.atomic
def save_lorebook(lorebook: Lorebook, characters: Iterable[Character] | None = None, **changes: Any) -> Lorebook:
    """Create or update `lorebook`. If given, `characters` replaces its linked characters."""
    rows.save_row(lorebook, **changes)
    if characters is not None:
        lorebook.characters.set(characters)
    return lorebook


@transaction.atomic
def get_or_create_embedded_book(character: Character) -> Lorebook:
    """Return the lorebook embedded in the character's card, creating an empty one if needed."""
    rows.lock_row(character)
    return Lorebook.objects.get_or_create(embedded_in=character, owner_id=character.owner_id)[0]


@transaction.atomic
def save_entry(entry: LoreEntry, **changes: Any) -> LoreEntry:
    rows.lock_row(entry.book)
    return rows.save_row(entry, **changes)
