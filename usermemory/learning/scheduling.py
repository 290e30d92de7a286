"""Scheduling and completing learning jobs."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from conversations.models import Conversation, Message
from conversations.projects.changes import PartitionChanged
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.errors import ConflictError
from memoryproject.core.jobs.dispatch import enqueue_job
from memoryproject.core.jobs.models import MAX_ENQUEUED_TASKS, NO_LEASE

from .models import Job

BATCH_SIZE = 5000


def enqueue_fact_jobs(owner_id: int, turns: Iterable[tuple[int, int]], requested: bool = False) -> None:
    """Create a facts job for each (conversation id, turn) in `turns`. The caller holds the account's lock."""
    jobs = [
        Job(owner_id=owner_id, kind=Job.Kind.FACTS, conversation_id=conversation_id, turn=turn, requested=requested)
        for conversation_id, turn in turns
    ]
    insert_jobs(jobs, ignore_conflicts=True)


def enqueue_history_jobs(owner_id: int, kind: Job.Kind, conversation_ids: Iterable[int]) -> None:
    """Create a `requested` job of `kind` for each of `conversation_ids`, or make the existing one due."""
    jobs = [Job(owner_id=owner_id, kind=kind, conversation_id=pk, requested=True) for pk in conversation_ids]
    insert_jobs(
        jobs,
        update_conflicts=True,
        update_fields=["requested", "due_at"],
        unique_fields=["conversation", "kind", "turn"],
    )


def insert_jobs(jobs: Sequence[Job], **options: Any) -> None:
    """Insert `jobs`, each into the queue of its chat's partition, so that end users do not wait for each other."""
    if not jobs:
        return
    chats = Conversation.objects.filter(pk__in=build_id_subquery({job.conversation_id for job in jobs}))
    partition_ids = dict(chats.values_list("pk", "partition"))
    for job in jobs:
        job.partition_key = partition_ids.get(job.conversation_id) or 0
    Job.objects.bulk_create(jobs, batch_size=BATCH_SIZE, **options)
    now = timezone.now()
    due_keys = {(job.owner_id, int(job.kind), job.partition_key) for job in jobs if job.due_at and job.due_at <= now}
    for queue_key in islice(due_keys, MAX_ENQUEUED_TASKS):
        enqueue_job("learning", *queue_key)


def move_jobs(event: PartitionChanged) -> None:
    """Move the chats' jobs to their new queue. A running one loses its lease, since it has read the old partition."""
    jobs = Job.objects.filter(conversation__in=event.filter_moved(Conversation))
    jobs.filter_running().update(attempts=0)
    jobs.update(partition_key=event.new_partition_id or 0, **NO_LEASE)
    jobs.enqueue_due()


def schedule_conversation_job(
    kind: Job.Kind, chat: Conversation, due_at: datetime | None = None, requested: bool = False
) -> None:
    """Schedule the profile or summary job of `chat` for `due_at`, or now. The caller holds the account's lock."""
    job, _ = Job.objects.get_or_create(
        owner_id=chat.owner_id, kind=kind, conversation=chat, turn=0, defaults={"partition_key": chat.partition_id or 0}
    )
    if job.attempts and job.due_at:
        return  # The job is running or backing off, and schedules its successor when it succeeds.
    job.requested |= requested
    job.due_at = due_at if due_at and not job.requested else timezone.now()
    job.attempts = 0
    job.save()
    if job.due_at <= timezone.now():
        enqueue_job("learning", chat.owner_id, kind.value, job.partition_key)


def are_versions_current(version_ids: Collection[int]) -> bool:
    """Return whether each of `version_ids` is the current version of a rememberable message."""
    return Message.objects.filter_rememberable().filter(current__in=version_ids).count() == len(set(version_ids))


def complete_job(job: Job, version_ids: Collection[int] = ()) -> bool:
    """Lock the account and delete `job` if it is still leased and enabled, and all `version_ids` are current.

    Returns whether it was deleted, in which case the caller stores the result in the same transaction.
    """
    lock_account(job.owner_id)
    row = Job.objects.filter_leased(job)
    if not (row.filter_pending().exists() and are_versions_current(version_ids)):
        return False
    row.delete()
    return True


@transaction.atomic
def retry_failed_jobs(owner_id: int) -> None:
    """Make the account's jobs that have an error due now, with their attempts reset."""
    lock_account(owner_id)
    Job.objects.filter(owner=owner_id).exclude(error="").retry_now()


def check_learning_enabled(owner: User) -> None:
    if not settings.MEMORY_ENABLED:
        raise ConflictError(
            "Memory is switched off on this server (MEMORY_ENABLED), so nothing is learned.", code="memory_disabled"
        )
    if owner.learning_paused:
        raise ConflictError(
            "Learning is paused for this account. Resume it under Memory, Controls.", code="learning_paused"
        )
