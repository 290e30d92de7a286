"""A worker's exclusive, expiring right to run one job."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import Error, transaction
from django.utils import timezone

from ..database import call_and_release_connection
from .models import NO_LEASE, JobQuerySet, JobState

logger = logging.getLogger(__name__)


class LeaseLostError(Exception):
    """The job was cancelled or deleted, or another worker claimed it."""


def get_backoff_delay(attempts: int) -> timedelta:
    """Return the delay after `attempts` failed attempts: 1, 4, 16, 64... minutes."""
    return timedelta(minutes=4 ** (attempts - 1))


@dataclass
class Lease[Job: JobState]:
    job: Job
    # Matches the job's row only while it has this lease's fencing token.
    row: JobQuerySet[Job]
    duration: timedelta
    max_attempts: int
    lock_owner: Callable[[], None]
    # Returns the field values that each heartbeat stores, such as progress.
    get_heartbeat_values: Callable[[], dict[str, Any]] = dict
    is_lost: bool = False

    @property
    def has_attempts_left(self) -> bool:
        return self.job.attempts < self.max_attempts

    def raise_if_lost(self) -> None:
        """Raise LeaseLostError if a heartbeat found the lease lost. Runs no query."""
        if self.is_lost:
            raise LeaseLostError

    def renew_lease(self, **values: Any) -> None:
        """Extend the lease and store `values` in the job's row, or raise LeaseLostError."""
        if not self.row.update(leased_until=timezone.now() + self.duration, **values):
            self.is_lost = True
            raise LeaseLostError

    def release(self, **values: Any) -> None:
        """End the lease and store `values` in the job's row. Does nothing if the lease is lost."""
        self.row.update(**NO_LEASE, **values)

    def back_off(self, **values: Any) -> None:
        """Release the job until its back-off delay has passed or, after its last attempt, until it is retried."""
        due_at = timezone.now() + get_backoff_delay(self.job.attempts) if self.has_attempts_left else None
        self.release(due_at=due_at, **values)

    @contextmanager
    def open_transaction(self, **values: Any) -> Iterator[None]:
        """Lock the owner's account and the job's row, storing `values` in it, or raise LeaseLostError."""
        with transaction.atomic():
            self.lock_owner()
            self.renew_lease(**values)
            yield

    @contextmanager
    def send_heartbeats(self, interval_seconds: float) -> Iterator[None]:
        """Renew the lease from a thread, whose own connection commits even during a long transaction of the job."""
        stop_event = threading.Event()

        def renew_until_stopped() -> None:
            while not stop_event.wait(interval_seconds):
                try:
                    call_and_release_connection(self.renew_lease, **self.get_heartbeat_values())
                except LeaseLostError:
                    return
                except Error:
                    logger.warning("Could not renew the lease of %s", self.job)

        thread = threading.Thread(target=renew_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
