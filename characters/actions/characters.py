from collections.abc import Iterable
from typing import Any

from django.core.files.base import ContentFile
from django.db import transaction

from memoryproject.accounts.models import User, lock_account
from memoryproject.core.errors import ApplicationError

from ..extensions import get_private_keys
from ..formats import assets, charx, pictures, png
from ..formats.scrubbing import Scrubber
from ..formats.values import check_size
from ..models import CardRemainder, Character, Lorebook
from ..models.cards import delete_on_commit
from ..signals import character_deletion_planned
from . import rows


def create_character(owner: User, name: str, **fields: Any) -> Character:
    return save_character(Character(owner=owner), name=name, **fields)


@transaction.atomic
def save_character(
    character: Character,
    linked_lorebooks: Iterable[Lorebook] | None = None,
    picture: bytes | None = None,
    **changes: Any,
) -> Character:
    """Create or update `character`. An empty `picture` removes the current one, and None keeps it."""
    rows.save_row(character, **changes)
    if linked_lorebooks is not None:
        character.linked_lorebooks.set(linked_lorebooks)
    if picture is not None:
        _replace_picture(character, picture)
    return character


def describe_deletion(character: Character) -> list[str]:
    """Return phrases that count what other apps delete along with `character`."""
    return [phrase for _, phrase in character_deletion_planned.send(Character, character=character) if phrase]


@transaction.atomic
def delete_character(character: Character) -> None:
    """Delete `character` with its embedded lorebook, files, one-to-one chats and diary."""
    lock_account(character.owner_id)
    Character.objects.filter(pk=character.pk).delete()


def _replace_picture(character: Character, picture: bytes) -> None:
    thumbnail: bytes | None = b""
    if picture:
        check_size(picture, "This picture")
        # The uploaded picture may itself contain a card.
        if picture.startswith(png.SIGNATURE):
            picture = png.split_card(picture)[0]
        picture = Scrubber(get_private_keys()).scrub_file(picture)
        if not (thumbnail := pictures.create_thumbnail(picture)):
            raise ApplicationError(
                "This picture cannot be read. Use a PNG, JPEG, WebP, GIF or AVIF file.", code="invalid_image"
            )
    character.refresh_from_db(fields=["image", "thumbnail", "archive"])
    files = {"image": picture, "thumbnail": thumbnail or b""}
    remainder = CardRemainder.objects.filter(character=character).first()
    if remainder and (icons := assets.list_icons(remainder.card)):
        members = read_asset_files(character)
        old_key = assets.get_asset_key(icons[0].get("uri"))
        icons[0] |= {"uri": assets.DEFAULT_PICTURE_URI, "ext": pictures.detect_format(picture) or "png"}
        remainder.save()
        if old_key and old_key in members and old_key not in str(remainder.card):
            del members[old_key]
            files["archive"] = charx.write_members(members) if members else b""
    store_files(character, **files)


def store_files(character: Character, **files: bytes) -> None:
    """Replace the file fields named in `files`. Call this last, because a rollback does not delete new files."""
    delete_on_commit(*(getattr(character, name) for name in files))
    written_files = []
    try:
        for name, content in files.items():
            setattr(character, name, "")
            if content:
                getattr(character, name).save(name, ContentFile(content), save=False)
                written_files.append(getattr(character, name))
        character.save(update_fields=list(files))
    except BaseException:
        for file in written_files:
            file.storage.delete(file.name)
        raise


def read_stored_file(file: Any) -> bytes:
    if not file:
        return b""
    with file.open("rb") as stream:
        return stream.read()


def read_asset_files(character: Character) -> dict[str, bytes]:
    return charx.read_members(read_stored_file(character.archive))[0] if character.archive else {}
