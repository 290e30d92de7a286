"""Imports and exports characters as card files."""

from collections.abc import Container
from pathlib import Path
from typing import Any

from django.db import transaction

from memoryproject.accounts.models import User, lock_account

from ..extensions import card_extensions, get_private_keys
from ..formats import assets, charx, pictures, png
from ..formats.card import FIELD_READERS, Card, read_card, write_card
from ..formats.containers import CardFile, pack_card_file, unpack_card_file
from ..formats.lorebook import CARD, read_book
from ..formats.scrubbing import Scrubber
from ..formats.values import has_scripts
from ..models import CardRemainder, Character, Lorebook
from . import rows
from .characters import read_asset_files, read_stored_file, save_character, store_files
from .lorebooks import serialize_book, store_book

CARD_FIELDS = [*FIELD_READERS, "depth_prompt", "depth_prompt_depth", "depth_prompt_role", "talkativeness"]
EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "example"


def import_card(
    owner: User, data: bytes, file_name: str = "", beside: Container[str] = ()
) -> tuple[Character, list[str]]:
    """Import a PNG, JSON or CHARX card atomically. Returns the character and notices for the user.

    `beside` holds the file name stems of the other cards in the same import.
    """
    return store_card(owner, unpack_card_file(data), rows.get_base_name(file_name).name, beside)


def add_example(owner: User) -> Character:
    document = unpack_card_file((EXAMPLE_DIRECTORY / "card.json").read_bytes()).document
    return store_card(owner, CardFile(document, (EXAMPLE_DIRECTORY / "picture.png").read_bytes()))[0]


def store_card(
    owner: User, source: CardFile, file_name: str = "", beside: Container[str] = (), **fields: Any
) -> tuple[Character, list[str]]:
    card = read_card(source.document)
    extensions = card.remainder["data"]["extensions"]
    private_values = {key: extensions[key] for key in get_private_keys() if extensions.get(key) is not None}
    scrubber = Scrubber(get_private_keys())
    remainder = scrubber.scrub_value(card.remainder)
    remainder["data"]["extensions"] |= {
        key: value for key, value in private_values.items() if key not in card_extensions
    }
    book = None if card.book is None else read_book(card.book)
    files = {name: scrubber.scrub_file(content) for name, content in source.files.items()}
    picture, thumbnail, notices = _select_picture(remainder, scrubber.scrub_file(source.picture), files)
    if has_scripts(extensions):
        notices.append("Its scripts are kept for export, but they never run here.")
    if "module.risum" in files:
        notices.append("Its RisuAI module, with any scripts and lore in it, is kept for export but never runs here.")
    with transaction.atomic():
        lock_account(owner.pk)
        if placeholder := file_name and _find_placeholder_character(owner, card.fields["name"], file_name, beside):
            notices.append("It fills in the character that your chats already had, and keeps those chats.")
        character = placeholder or Character(owner=owner)
        save_character(character, **card.fields, **fields, source_name=character.source_name or file_name)
        CardRemainder.objects.create(character=character, card=remainder)
        if book:
            store_book(owner, book, embedded_in=character)
        elif world_name := extensions.get("world"):
            character.linked_lorebooks.add(
                *Lorebook.objects.for_user(owner).filter(name=world_name, embedded_in=None)[:1]
            )
        for key in private_values.keys() & card_extensions.keys():
            notices += card_extensions[key].import_value(character, private_values[key])
        picture_files = {"image": picture, "thumbnail": thumbnail} if picture else {}
        store_files(character, **picture_files, archive=charx.write_members(files) if files else b"")
    return character, notices


def _find_placeholder_character(owner: User, name: str, file_name: str, beside: Container[str]) -> Character | None:
    """Return the name-only character that a chat import created for this card, if it is unambiguous."""
    blank_character = Character()
    defaults = {field: getattr(blank_character, field) for field in CARD_FIELDS if field != "name"}
    placeholders = Character.objects.for_user(owner).filter(remainder=None, book=None, **defaults).order_by("pk")
    name_matches = []
    for character in placeholders:
        stem = rows.get_base_name(character.source_name).stem
        if stem == rows.get_base_name(file_name).stem:
            return character
        if character.name.casefold() == name.casefold() and stem not in beside:
            name_matches.append(character)
    return name_matches[0] if len(name_matches) == 1 else None


def _select_picture(document: dict[str, Any], cover: bytes, files: dict[str, bytes]) -> tuple[bytes, bytes, list[str]]:
    """Return (picture, thumbnail, notices). A PNG card uses its own image; a CHARX prefers its icon to `cover`."""
    icon = b"" if cover.startswith(png.SIGNATURE) else assets.read_icon(document, files)
    picture = icon or cover
    thumbnail = pictures.create_thumbnail(picture) if picture else b""
    if thumbnail is None:
        return b"", b"", ["Its picture could not be read. You can add one in the editor."]
    return picture, thumbnail, []


def export_card(character: Character, file_format: str, memories: bool) -> bytes:
    """Return a V3 card as "png", "json" or "charx". Without `memories`, private extensions are removed."""
    remainder = CardRemainder.objects.filter(character=character).values_list("card", flat=True).first() or {}
    lorebook = Lorebook.objects.filter(embedded_in=character).first()
    fields = {name: getattr(character, name) for name in CARD_FIELDS}
    document = write_card(Card(fields, serialize_book(lorebook, CARD) if lorebook else None, remainder))
    if memories:
        private_values = {key: extension.export_value(character) for key, extension in card_extensions.items()}
        document["data"]["extensions"] |= {key: value for key, value in private_values.items() if value is not None}
    else:
        document = Scrubber(get_private_keys()).scrub_value(document)
    picture = b"" if file_format == "json" else read_stored_file(character.image)
    if file_format == "png" and picture.startswith(png.SIGNATURE):
        # A CHARX icon often embeds an older card, which other programs would read instead of this one.
        picture = png.split_card(picture)[0]
    return pack_card_file(CardFile(document, picture, read_asset_files(character)), file_format)
