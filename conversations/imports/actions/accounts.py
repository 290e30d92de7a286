"""Import an account export in one transaction."""

from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from django.db import transaction

from characters.models import Persona
from memoryproject.accounts.archives import Archive
from memoryproject.accounts.export import get_export_source_id
from memoryproject.accounts.registry import get_label
from memoryproject.accounts.restore import AccountRestore
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.jobs.lease import Lease

from ...actions.messages import delete_messages, forget_messages
from ...models import Conversation, Message
from ..formats.parsed import SkippedItem, compute_fingerprint
from ..models import Import, ImportedChatRecord, ImportedRowRecord
from ..report import Report

PROGRAM = "memoryproject"
OWN_EXPORT_REASON = "This account made it, so all that it holds is here already or was deleted since."


def restore_account(lease: Lease[Import], archive: Archive, directory: PurePosixPath, manifest: dict[str, Any]) -> None:
    job, report = lease.job, Report(lease.job)
    if job.cursor:
        return
    job.cursor = 1
    report.add_program(PROGRAM)
    if manifest["source"] == get_export_source_id(job.owner):
        with lease.open_transaction(attempts=0):
            report.add_skipped(SkippedItem("The whole export", OWN_EXPORT_REASON))
            report.save()
        return
    previous_ids: dict[str, dict[int, int]] = defaultdict(dict)
    for record in ImportedRowRecord.objects.for_user(job.owner).filter(source=manifest["source"]):
        previous_ids[record.table].update(zip(record.keys, record.ids, strict=False))
    restore = AccountRestore(job.owner, archive, directory, manifest)
    lease.get_heartbeat_values = lambda: {"progress": restore.progress}
    try:
        # Uncommitted rows are invisible to others, so the account lock is taken only for the final step.
        with transaction.atomic():
            restore.write(previous_ids, lease.raise_if_lost)
            with lease.open_transaction(attempts=0):
                restore.finish()
                _assign_exported_default_persona(restore)
                _apply_tombstones(restore)
                _record_restored_rows(restore, report)
    except BaseException:
        restore.discard_files()
        raise


def _assign_exported_default_persona(restore: AccountRestore) -> None:
    """In an export of release 0.1.0, a role-play without a persona used the exporting account's default."""
    if restore.manifest.get("chats_store_persona"):
        return
    label = get_label(Persona)
    default_ids = [restore.ids[label].get(row["id"], 0) for row in restore.read_rows(label) if row.get("is_default")]
    if persona := Persona.objects.for_user(restore.owner).filter(pk__in=default_ids).first():
        chat_ids = build_id_subquery([*restore.created_ids[get_label(Conversation)].values()])
        Conversation.objects.filter(pk__in=chat_ids, persona=None, members__isnull=False).update(persona=persona)


def _apply_tombstones(restore: AccountRestore) -> None:
    """Forget or delete the messages that were forgotten or edited before an earlier import was undone."""
    owner_id, created_ids = restore.owner.pk, restore.created_ids[get_label(Message)]
    source_key = compute_fingerprint(restore.manifest["source"])
    for tombstone in ImportedChatRecord.objects.filter(owner=owner_id, chat=source_key):
        if forgotten_ids := [created_ids[key] for key in tombstone.forgotten if key in created_ids]:
            forget_messages(owner_id, Message.objects.filter(pk__in=forgotten_ids))
        if edited_ids := [created_ids[key] for key in tombstone.edited if key in created_ids]:
            delete_messages(owner_id, Message.objects.filter(pk__in=edited_ids))


def _record_restored_rows(restore: AccountRestore, report: Report) -> None:
    job, source = report.job, restore.manifest["source"]
    for table in restore.tables:
        if not (created_ids := restore.created_ids[table.label]):
            continue
        ImportedRowRecord.objects.create(
            job=job, source=source, table=table.label, keys=[*created_ids], ids=[*created_ids.values()]
        )
        if table.model is Conversation:
            job.conversations = len(created_ids)
        elif table.model is Message:
            job.messages = len(created_ids)
        elif table.path == "owner" and table.model._meta.app_label != "imports":
            report.added[table.name.capitalize()] += len(created_ids)
    report.left_out["New parts of stories that are here already, or of what you changed or deleted"] = (
        restore.skipped_row_count
    )
    report.left_out.update(restore.skipped_counts)
    report.save()
