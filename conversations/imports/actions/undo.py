"""Undo an import, keeping the messages that the user has since written in its chats."""

import time
from collections.abc import Sequence
from itertools import zip_longest

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from characters.models.cards import delete_on_commit
from memoryproject.accounts import registry
from memoryproject.accounts.models import lock_account
from memoryproject.accounts.restore import filter_rows_by_id
from memoryproject.core.jobs.models import NO_LEASE

from ...models import EXCLUDED_FROM_MEMORY, Conversation, Message, Version
from ..formats.parsed import compute_fingerprint
from ..history import ImportedLineState, PreviousImport, group_records
from ..models import Import, ImportedChatRecord, ImportedRowRecord, Status
from .branches import select_imported_version
from .undo_handlers import delete_empty_chats, delete_imported_messages, delete_imported_versions

BATCH_SIZE = 1000
INLINE_UNDO_SECONDS = 1


def undo_import(job: Import) -> bool:
    """Stop `job` and start undoing it. Return True if that finished, or False if a worker must continue."""
    with transaction.atomic():
        lock_account(job.owner_id)
        if not (current := Import.objects.select_related("owner").filter(pk=job.pk).first()):
            return True
        delete_on_commit(current.upload)
        undo_values = {"status": Status.UNDOING, "upload": "", "file_name": "", "error": "", "attempts": 0}
        Import.objects.filter(pk=job.pk).update(**undo_values, **NO_LEASE, due_at=timezone.now())
    deadline, is_undone = time.monotonic() + INLINE_UNDO_SECONDS, False
    while not is_undone and time.monotonic() < deadline:
        with transaction.atomic():
            lock_account(job.owner_id)
            is_undone = undo_batch(current)
    job.status = Status.UNDOING
    Import.objects.enqueue_due()
    return is_undone


def undo_batch(job: Import) -> bool:
    """Undo one batch, and return True when `job` is deleted. The caller holds the account's lock."""
    chat_ids, line_count = set(), 0
    for chat_id, count in job.chats.order_by("-pk").values_list("chat", F("lines__len"))[:200]:
        if line_count < BATCH_SIZE:
            chat_ids.add(chat_id)
            line_count += count
    if chat_ids:
        _undo_chats(job, chat_ids)
    elif records := list(job.rows.filter(is_created=True).exclude(ids=[]).defer("keys", "ids")):
        # Undo in reverse dependency order, so that chats are deleted before their characters.
        table_order = [*registry.get_tables()]
        _undo_rows(job, max(records, key=lambda record: table_order.index(record.table)))
    else:
        Import.objects.filter(pk=job.pk).delete()
        return True
    return False


def _undo_chats(job: Import, chat_ids: set[int]) -> None:
    records = list(ImportedChatRecord.objects.filter(owner=job.owner_id, chat__in=chat_ids))
    previous_imports = group_records(records)
    # Also undo later imports of these chats, which would otherwise lack their first messages.
    first_record_ids = {record.chat: record.pk for record in records if record.job_id == job.pk}
    undone_records = [record for record in records if record.job_id and record.pk >= first_record_ids[record.chat]]
    message_ids = [pk for record in undone_records for pk in record.messages]
    messages = Message.objects.filter(owner=job.owner_id, pk__in=message_ids)
    modified_ids = {*messages.filter(EXCLUDED_FROM_MEMORY).values_list("conversation", flat=True)}
    unselected_versions = Version.objects.filter(message__in=messages, current_of=None)
    modified_ids.update(unselected_versions.values_list("message__conversation", flat=True))
    modified_ids.update(record.conversation_id or 0 for record in undone_records if record.edited)
    earlier_records = [record for record in records if record not in undone_records]
    earlier_imports = group_records(earlier_records)
    for record in undone_records:
        previous = previous_imports[record.chat]
        if record.conversation_id in modified_ids:
            fallback_keys = dict(zip_longest(record.lines, record.fallback_keys, fillvalue=0))
            states = previous.get_line_states(job.owner_id, fallback_keys)
            _create_tombstone(record, {fallback_keys[key] or key: state for key, state in states.items()})
        if record.chat in earlier_imports:
            _restore_selection(record, previous, earlier_imports[record.chat])
    ImportedChatRecord.objects.filter(pk__in=[record.pk for record in undone_records]).delete()
    version_ids = [pk for record in undone_records for pk in record.versions]
    delete_imported_versions(job.owner, Version.objects.filter(pk__in=version_ids))
    delete_imported_messages(job.owner, messages)
    conversation_ids = {record.conversation_id or 0 for record in undone_records}
    conversation_ids -= {record.conversation_id for record in earlier_records if record.job_id}
    delete_empty_chats(job.owner, Conversation.objects.filter(pk__in=conversation_ids))


def _restore_selection(record: ImportedChatRecord, previous: PreviousImport, earlier: PreviousImport) -> None:
    changed = {key: 0 for key in record.lines if key in earlier.selected_indexes and key in earlier.messages}
    for line_key, state in previous.get_line_states(record.owner_id, changed).items():
        if state in (ImportedLineState.UNCHANGED, ImportedLineState.FORGOTTEN):
            select_imported_version(earlier.messages[line_key], earlier.selected_indexes[line_key][-1])


def _create_tombstone(record: ImportedChatRecord, states: dict[int, ImportedLineState]) -> None:
    """Record the forgotten and edited lines, so that a re-import of the same export does not restore them."""
    forgotten = [line_key for line_key, state in states.items() if state == ImportedLineState.FORGOTTEN]
    edited = [line_key for line_key, state in states.items() if state == ImportedLineState.EDITED]
    if forgotten or edited:
        record.drop_text_keys_except(())
        identity = {"owner_id": record.owner_id, "chat": record.chat, "keys": record.keys, "family": record.family}
        ImportedChatRecord.objects.create(**identity, forgotten=forgotten, edited=edited)


def _create_restore_tombstone(job: Import, record: ImportedRowRecord, messages: QuerySet[Message]) -> None:
    keys = dict(zip(record.ids, record.keys, strict=False))
    # Restored versions keep their original dates, so a version saved after the import is the user's edit.
    edited = messages.filter(versions__saved_at__gt=job.created_at).values_list("pk", flat=True)
    forgotten = messages.filter(EXCLUDED_FROM_MEMORY).values_list("pk", flat=True)
    states = {keys[pk]: ImportedLineState.FORGOTTEN for pk in forgotten}
    states |= {keys[pk]: ImportedLineState.EDITED for pk in edited}
    _create_tombstone(ImportedChatRecord(owner_id=job.owner_id, chat=compute_fingerprint(record.source)), states)


def _undo_rows(job: Import, record: ImportedRowRecord) -> None:
    table = registry.get_tables()[record.table]
    ids: Sequence[int] = record.ids
    if table.undo or table.path == "owner":
        rows = filter_rows_by_id(table, job.owner, list(ids[-BATCH_SIZE:]))
        if table.model is Message:
            _create_restore_tombstone(job, record, rows)
        table.undo(job.owner, rows) if table.undo else rows.delete()
    else:
        ids = []
    ImportedRowRecord.objects.filter(pk=record.pk).update(ids=ids[:-BATCH_SIZE])
