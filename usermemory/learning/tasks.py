from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from memoryproject.accounts.models import lock_account
from memoryproject.core.jobs.lease import Lease
from memoryproject.core.jobs.runner import JobRunner
from memoryproject.llm.errors import CostCapReachedError, ModelDeclinedError, PromptTooLongError
from usermemory.facts.worker import learn_facts
from usermemory.profile.worker import learn_profile
from usermemory.summary.worker import extend_summary
from usermemory.timeline.worker import write_digest

from .models import Job

HANDLERS = {
    Job.Kind.FACTS: learn_facts,
    Job.Kind.PROFILE: learn_profile,
    Job.Kind.SUMMARY: extend_summary,
    Job.Kind.DIGEST: write_digest,
}
COST_CAP_DELAY = timedelta(minutes=16)


def run_learning_job(lease: Lease[Job]) -> None:
    job = lease.job
    HANDLERS[Job.Kind(job.kind)](job)
    # The row remains if the handler found its sources changed, and then runs again.
    lease.release(attempts=0, error="")
    Job.objects.filter(owner=job.owner_id, kind=job.kind, partition_key=job.partition_key).enqueue_due()


def handle_failure(lease: Lease[Job], error: Exception) -> None:
    job = lease.job
    if isinstance(error, CostCapReachedError):
        # A cost cap expires by itself, so only the first wait for it counts as an attempt.
        lease.release(due_at=timezone.now() + COST_CAP_DELAY, attempts=max(job.attempts - 1, 1), error=str(error))
    elif isinstance(error, ModelDeclinedError | PromptTooLongError):
        lease.release(due_at=None, error=str(error))
    else:
        lease.back_off(error=str(error))
    # Only the poll enqueues stored history after a failure, which limits the calls to a model that is down.
    Job.objects.filter(
        owner=job.owner_id, kind=job.kind, partition_key=job.partition_key, requested=False
    ).enqueue_due()


JobRunner(
    title="Facts, profiles and summaries",
    jobs=Job.objects.all(),
    handle_job=run_learning_job,
    handle_failure=handle_failure,
    lock_account=lock_account,
    get_max_attempts=lambda: settings.LEARNING_ATTEMPTS,
).register()
