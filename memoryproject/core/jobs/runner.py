"""Claims a job, runs its handler under a lease and classifies its failure."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import uuid4

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from ..errors import ApplicationError
from .dispatch import runners
from .lease import Lease, LeaseLostError
from .models import JobQuerySet, JobState
from .queue import periodic_poll
from .registry import JobType, register_job_type

logger = logging.getLogger(__name__)


class WorkerInterruptedError(Exception):
    """The lease of the job's last attempt expired."""


class InternalJobError(Exception):
    """Replaces an unexpected exception, whose message is not for users."""


@dataclass(frozen=True)
class JobRunner[Job: JobState]:
    title: str
    jobs: JobQuerySet[Job]
    # Calls the model outside any transaction, then stores the result and ends the job in `lease.open_transaction()`.
    handle_job: Callable[[Lease[Job]], None]
    # Reschedules or ends the job. The exception's message is safe to show to the job's owner.
    handle_failure: Callable[[Lease[Job], Exception], None]
    lock_account: Callable[[int], None]
    get_max_attempts: Callable[[], int] = lambda: 3
    # Heartbeats renew the lease, so this only bounds how long a dead worker's job waits.
    lease_duration: timedelta = timedelta(seconds=45)
    heartbeat_seconds: float | None = None
    # Limits the worker threads that run this job type. A job that gets no slot is enqueued again by the poll.
    semaphore: threading.Semaphore | None = None

    def register(self) -> None:
        """Connect the runner to its Celery task, the periodic poll and the stuck-work report. Call it in tasks.py."""
        runners[self.jobs.job_type] = self.run_next_job
        periodic_poll.connect(self.enqueue_due_jobs, weak=False)
        register_job_type(self.jobs.job_type, JobType(self.title, self.jobs.filter_stuck, type(self.jobs).retry_now))

    def enqueue_due_jobs(self, **kwargs: Any) -> None:
        self.jobs.enqueue_due()

    def run_next_job(self, *queue_key: int) -> None:
        if self.semaphore and not self.semaphore.acquire(timeout=1):
            return
        try:
            if lease := self.claim_job(*queue_key):
                heartbeat_seconds = self.heartbeat_seconds or self.lease_duration.total_seconds() / 4
                with suppress(LeaseLostError), lease.send_heartbeats(heartbeat_seconds):
                    self._run_attempt(lease)
        finally:
            if self.semaphore:
                self.semaphore.release()

    @transaction.atomic
    def claim_job(self, *queue_key: int) -> Lease[Job] | None:
        """Lease the first due job of the queue `queue_key` to this worker.

        Returns None if no job of the queue is due, or if another worker runs one.
        """
        queue = self.jobs.filter(**dict(zip(self.jobs.queue_fields, queue_key, strict=True)))
        queue = queue.order_by(*self.jobs.queue_order)
        if not (owner_id := queue.filter_due().values_list(self.jobs.model.owner_path, flat=True).first()):
            return None
        self.lock_account(owner_id)
        if not (job := queue.filter_due().select_for_update(of=["self"], no_key=True).first()):
            return None
        max_attempts = self.get_max_attempts()
        # Only an expired lease takes `attempts` past the maximum, which `_run_attempt` reports as an interruption.
        job.attempts = job.attempts + 1 if job.leased_until else min(job.attempts + 1, max_attempts)
        job.fencing_token, job.leased_until = uuid4(), timezone.now() + self.lease_duration
        job.save(update_fields=["attempts", "fencing_token", "leased_until"])
        lock_owner = partial(self.lock_account, owner_id)
        return Lease(job, self.jobs.filter_leased(job), self.lease_duration, max_attempts, lock_owner)

    def _run_attempt(self, lease: Lease[Job]) -> None:
        try:
            if lease.job.attempts > lease.max_attempts:
                raise WorkerInterruptedError("The worker stopped each time it tried. The server's log may say why.")
            self.handle_job(lease)
        except LeaseLostError, OperationalError, InterfaceError:
            raise  # After a database outage, the lease expires and the poll enqueues the job again.
        except (ApplicationError, WorkerInterruptedError) as error:
            logger.warning("%s failed: %s", lease.job, type(error).__name__)
            self.handle_failure(lease, error)
        except Exception:
            # An exception is expected if the job's rows were deleted while it ran.
            if lease.row.exists():
                logger.exception("%s failed", lease.job)
                self.handle_failure(lease, InternalJobError("The server failed. Its log says why."))
