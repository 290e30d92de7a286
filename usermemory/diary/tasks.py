from django.utils import timezone

from memoryproject.accounts.models import lock_account
from memoryproject.core.errors import ConflictError
from memoryproject.core.jobs.dispatch import enqueue_job
from memoryproject.core.jobs.lease import Lease
from memoryproject.core.jobs.runner import JobRunner

from . import actions
from .models import Job


def run_diary_job(lease: Lease[Job]) -> None:
    def store_progress(parts_read: int, part_count: int) -> None:
        lease.renew_lease(parts_read=parts_read, parts=part_count)

    job = lease.job
    if job.rewrites:
        messages = actions.select_rewrite_messages(job.rewrites)
    else:
        messages = actions.select_source_messages(job.character, job.conversation, job.whole, job.before)
    draft = actions.draft_entry(job.character, job.conversation, messages, job.size, store_progress)
    with lease.open_transaction():
        lease.release(status=Job.Status.DONE)
        actions.store_draft(draft, job.rewrites)


def handle_failure(lease: Lease[Job], error: Exception) -> None:
    # A Conflict means that the source messages changed during the model call.
    if isinstance(error, ConflictError) and lease.has_attempts_left:
        lease.release()
        enqueue_job("diary", lease.job.pk)
    else:
        # FAILURE_COOLDOWN is measured from `due_at`.
        lease.release(status=Job.Status.FAILED, error=str(error), due_at=timezone.now())


JobRunner(
    title="Diary entries",
    jobs=Job.objects.all(),
    handle_job=run_diary_job,
    handle_failure=handle_failure,
    lock_account=lock_account,
).register()
