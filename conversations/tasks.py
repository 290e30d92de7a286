from typing import Any

from django.dispatch import receiver

from memoryproject.accounts.models import lock_account
from memoryproject.core.jobs.queue import periodic_poll
from memoryproject.core.jobs.runner import JobRunner

from .actions import purge, replies, titles
from .models import ReviewJob, TitleJob
from .provenance import dependencies, review

BACKFILL_BATCH_SIZE = 2_000


JobRunner(
    title="Chat titles",
    jobs=TitleJob.objects.all(),
    handle_job=titles.run_title_job,
    handle_failure=lambda lease, error: lease.back_off(),
    lock_account=lock_account,
).register()

JobRunner(
    title="Reviews of withdrawn replies",
    jobs=ReviewJob.objects.all(),
    handle_job=review.run_review_job,
    handle_failure=lambda lease, error: lease.back_off(),
    lock_account=lock_account,
).register()

periodic_poll.connect(purge.enqueue_stalled_purges)


@receiver(periodic_poll)
def fail_abandoned_replies(**kwargs: Any) -> None:
    replies.fail_abandoned_replies()


@receiver(periodic_poll)
def backfill_dependencies(**kwargs: Any) -> None:
    """Resolve the dependencies of old replies in the background, so that an account's first removal is not slow."""
    for owner_id in dependencies.filter_unresolved().values_list("owner", flat=True)[:1]:
        dependencies.backfill_dependencies(owner_id, BACKFILL_BATCH_SIZE)
