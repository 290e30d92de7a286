"""Apply and remove the user's corrections to a ledger entry."""

from django.db import transaction
from pydantic import ValidationError

from memoryproject.core.errors import ApplicationError, ConflictError

from ..ledger.entries import JsonObject, apply_corrections, apply_merge_patch, minimize_patch, rename_characters
from ..ledger.threads import STATUSES, build_threads
from ..models import Chapter, LedgerEntry
from ..queries import load_cast_index, load_records
from .chapters import lock_chapter


@transaction.atomic
def correct_entry(chapter: Chapter, patch: JsonObject) -> None:
    entry = _lock_entry(chapter)
    cast = load_cast_index(chapter.story)
    current = apply_corrections(entry.data, entry.corrections).model_dump()
    patch = minimize_patch(current, rename_characters(patch, lambda name: cast.resolve_typed_name(name) or name))
    entry.corrections = apply_merge_patch(entry.corrections, patch, keep_nulls=True)
    try:
        result = apply_corrections(entry.data, entry.corrections)
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))
        raise ApplicationError(f"{field_path}: {first_error['msg']}.", code="validation_failed") from None
    thread_kinds = {thread.id: thread.kind for thread in build_threads(load_records(chapter.story, chapter.number))}
    for key in (patch.get("changes") or {}).keys() & result.changes.keys():
        if key not in thread_kinds:
            raise ApplicationError(
                f"changes.{key}: no earlier callback, secret or tension has this id.", code="unknown_ledger_item"
            )
        if result.changes[key].status not in ("", *STATUSES[thread_kinds[key]]):
            raise ApplicationError(
                f"changes.{key}: a {thread_kinds[key]} can become {', '.join(STATUSES[thread_kinds[key]])}.",
                code="invalid_ledger_status",
            )
    save_entry(entry)


@transaction.atomic
def drop_corrections(chapter: Chapter) -> None:
    entry = _lock_entry(chapter)
    entry.corrections = {}
    save_entry(entry)


def save_entry(entry: LedgerEntry) -> None:
    changes = apply_corrections(entry.data, entry.corrections).changes.values()
    entry.callbacks_used = sum(change.status in ("used", "recontextualized") for change in changes)
    entry.save()


def _lock_entry(chapter: Chapter) -> LedgerEntry:
    lock_chapter(chapter)
    if entry := LedgerEntry.objects.filter(chapter=chapter, complete=True).first():
        return entry
    raise ConflictError("This chapter's entry is not built yet. Correct it once it is.", code="ledger_entry_missing")
