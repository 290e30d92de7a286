"""Import records are exported with the account, so that a re-import on another server restores nothing deleted."""

from memoryproject.accounts.registry import RestoreContext, get_tables, register_exported_model

from ..models import Message, Version
from .models import Import, ImportedChatRecord, ImportedRowRecord, Skip, Status


def fail_active_imports(ids: RestoreContext, jobs: list[Import]) -> list[Import]:
    for job in jobs:
        job.added = {str(category): int(count) for category, count in job.added.items()}
        job.left_out = {str(category): int(count) for category, count in job.left_out.items()}
        if job.active:
            job.status, job.error = Status.FAILED, "It had not ended when the account was exported."
    return jobs


def remap_row_ids(ids: RestoreContext, records: list[ImportedRowRecord]) -> list[ImportedRowRecord]:
    for record in records:
        table = get_tables()[record.table]
        if not table.restored:
            raise ValueError(f"table {record.table!r} cannot be restored")
        record.ids = [ids.map_id(table.model, old_id) for old_id in record.ids]
    return records


register_exported_model(
    Import,
    "imports.import",
    omit=["upload", "file_name", "redacted_members", "cursor", "due_at", "attempts", "fencing_token", "leased_until"],
    before_restore=fail_active_imports,
)
register_exported_model(Skip, "imports.skip")
register_exported_model(
    ImportedChatRecord,
    "imports.chattrace",
    ids={"messages": Message, "versions": Version},
    archive_names={
        "source_line_keys": "key_lines",
        "fallback_chat_keys": "key_marks",
        "family_line_key": "family_line",
        "fallback_family": "family_mark",
        "fallback_keys": "marks",
        "version_counts": "counts",
        "selected_indexes": "picks",
    },
)
register_exported_model(
    ImportedRowRecord,
    "imports.rowtrace",
    before_restore=remap_row_ids,
    archive_names={"fallback_keys": "marks", "is_created": "made"},
)
