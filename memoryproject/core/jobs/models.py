"""The columns and queries that all job tables share."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, ClassVar, Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from .dispatch import enqueue_job

OVERDUE_AFTER = timedelta(minutes=15)
# Per call. The periodic poll enqueues the remainder.
MAX_ENQUEUED_TASKS = 100
# Clearing the fencing token makes every later write of the job's worker fail.
NO_LEASE = {"fencing_token": None, "leased_until": None}


class JobState(models.Model):
    due_at = models.DateTimeField(null=True, default=timezone.now, editable=False)
    attempts = models.PositiveSmallIntegerField(default=0, editable=False)
    fencing_token = models.UUIDField(null=True, editable=False)
    leased_until = models.DateTimeField(null=True, editable=False)

    owner_path = "owner"

    class Meta:
        abstract = True


class JobQuerySet[Job: JobState](models.QuerySet[Job]):
    """Each job table subclasses this and overrides the class attributes that differ."""

    job_type: ClassVar[str]
    # Jobs with equal values of `queue_fields` form a queue. They run one at a time, sorted by `queue_order`.
    queue_fields: ClassVar[tuple[str, ...]] = ("pk",)
    queue_order: ClassVar[tuple[str, ...]] = ("pk",)
    pending_condition: ClassVar[Q] = Q()
    failed_condition: ClassVar[Q] = Q(due_at=None)
    # The fields, other than those of JobState, that `retry_now` resets.
    retry_values: ClassVar[Mapping[str, Any]] = {}

    def filter_pending(self) -> Self:
        return self.filter(self.pending_condition)

    def filter_running(self) -> Self:
        return self.filter(leased_until__gt=timezone.now())

    def filter_leased(self, job: Job) -> Self:
        """Return the row of `job`, or no row if it was deleted or its fencing token has changed."""
        return self.filter(pk=job.pk, fencing_token=job.fencing_token)

    def filter_due(self) -> Self:
        """Return the pending jobs whose `due_at` has passed and whose queue has no running job."""
        same_queue = {field: OuterRef(field) for field in self.queue_fields}
        running_jobs = type(self)(self.model).filter_running().filter(**same_queue)
        return self.filter_pending().filter(~Exists(running_jobs), due_at__lte=timezone.now())

    def filter_overdue(self) -> Self:
        cutoff = timezone.now() - OVERDUE_AFTER
        return self.filter_due().filter(due_at__lt=cutoff).exclude(leased_until__gte=cutoff)

    def filter_stuck(self) -> Self:
        return self.filter(self.failed_condition) | self.filter_overdue()

    def enqueue_due(self) -> None:
        """Enqueue one task for each queue that has a due job among these."""
        for queue_key in self.filter_due().list_queue_keys():
            enqueue_job(self.job_type, *queue_key)

    def retry_now(self) -> None:
        """Make the jobs that are not running due now, with `attempts` reset, and enqueue them."""
        idle_jobs = self.exclude(leased_until__gt=timezone.now())
        queue_keys = idle_jobs.list_queue_keys()
        idle_jobs.update(due_at=timezone.now(), attempts=0, **NO_LEASE, **self.retry_values)
        for queue_key in queue_keys:
            enqueue_job(self.job_type, *queue_key)

    def list_queue_keys(self) -> list[tuple[int, ...]]:
        return list(self.order_by().values_list(*self.queue_fields).distinct()[:MAX_ENQUEUED_TASKS])
