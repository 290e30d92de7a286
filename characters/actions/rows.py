"""Validation, locking and saving shared by this app's actions."""

from pathlib import PurePosixPath
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from memoryproject.accounts.models import lock_account
from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.core.text import sanitize_text

from ..models import Character, Lorebook, LoreEntry, Persona, Preset

type OwnedRow = Character | Lorebook | LoreEntry | Persona | Preset


def _validate_fields(row: OwnedRow) -> None:
    """Run the field validators, which values from a file or another app have not passed yet."""
    relations = [field.name for field in row._meta.fields if field.is_relation]
    try:
        row.clean_fields(exclude=[*relations, "remainder", "tags"])
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        raise ApplicationError(
            f"The {row._meta.verbose_name}'s {name}: {messages[0]}", code="validation_failed"
        ) from None


def lock_row(row: OwnedRow) -> None:
    """Lock the account. Raises Conflict if `row` has been deleted since it was loaded."""
    lock_account(row.owner_id)
    if row.pk and not type(row)._default_manager.filter(pk=row.pk).exists():
        raise ConflictError(f"This {row._meta.verbose_name} was deleted in the meantime.", code="deleted_concurrently")


@transaction.atomic
def save_row[Row: OwnedRow](row: Row, **changes: Any) -> Row:
    """Apply `changes` and save. An update writes only the changed fields, so that concurrent edits both persist."""
    lock_row(row)
    for name, value in changes.items():
        setattr(row, name, value)
    _validate_fields(row)
    if isinstance(row, Persona | Preset) and changes.get("is_default"):
        type(row)._default_manager.filter(owner=row.owner_id, is_default=True).update(is_default=False)
    row.save(update_fields=list(changes) if row.pk else None)
    return row


@transaction.atomic
def delete_row(row: OwnedRow) -> None:
    lock_account(row.owner_id)
    row.delete()


def get_base_name(file_name: str) -> PurePosixPath:
    """Return the last component of a POSIX or Windows path, truncated to 255 characters."""
    path = PurePosixPath(sanitize_text(file_name).replace("\\", "/"))
    return PurePosixPath(path.name[-255:])
