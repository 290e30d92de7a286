"""Starting, cancelling and ending an import."""

from django.conf import settings
from django.core.files import File
from django.db import transaction

from characters.actions.rows import get_base_name
from characters.models.cards import delete_on_commit
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.errors import ApplicationError, ConflictError, TooLargeError
from memoryproject.core.jobs.dispatch import enqueue_job
from memoryproject.core.jobs.models import NO_LEASE

from ..models import Import, Status
from .redaction import redact_secrets

CANCELLED_MESSAGE = "It was cancelled. What had arrived by then stays, unless you undo the import."
MAX_PENDING_IMPORTS = 20


def start_import(owner: User, file: File, in_worker: bool = True) -> Import:
    """Check the size of `file` and the pending count, then store the upload. The job reports errors in its content."""
    if not file.size:
        raise ApplicationError("This file is empty.", code="file_empty")
    if file.size > settings.MAX_ARCHIVE_BYTES:
        raise TooLargeError(
            f"This file is larger than the limit of {settings.MAX_ARCHIVE_BYTES / 1e6:g} MB.", code="file_too_large"
        )
    if Import.objects.for_user(owner).filter_pending().count() >= MAX_PENDING_IMPORTS:
        raise ConflictError(
            f"{MAX_PENDING_IMPORTS} of your imports are waiting. Let them finish, or put your files in one ZIP.",
            code="too_many_pending_imports",
        )
    job = Import(owner=owner, file_name=get_base_name(file.name or "").name)
    with redact_secrets(file) as (redacted_file, job.redacted_members):
        job.upload.save("upload", redacted_file, save=False)
    try:
        with transaction.atomic():
            job.save()
            if in_worker:
                enqueue_job("imports", owner.pk)
    except BaseException:
        job.upload.delete(save=False)
        raise
    return job


@transaction.atomic
def cancel_import(job: Import) -> Import:
    lock_account(job.owner_id)
    if running := Import.objects.filter(pk=job.pk, status__in=[Status.QUEUED, Status.RUNNING]).first():
        return end_import(running, CANCELLED_MESSAGE)
    raise ConflictError("This import has already ended.", code="import_ended")


def end_import(job: Import, error: str = "") -> Import:
    """Mark `job` as done, or failed with `error`, and revoke its lease. The caller holds the account's lock."""
    delete_on_commit(job.upload)
    final_values = {"status": Status.FAILED if error else Status.DONE, "error": error, "upload": "", "file_name": ""}
    Import.objects.filter(pk=job.pk).update(**final_values, **NO_LEASE, attempts=0, progress=1)
    job.refresh_from_db()
    Import.objects.enqueue_due()
    return job
