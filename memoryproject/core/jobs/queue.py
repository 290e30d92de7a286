"""Tasks are idempotent and carry only ids; the periodic poll re-enqueues any that are lost."""

import logging
import time

from celery import Celery, Task
from django.db import transaction
from django.dispatch import Signal

logger = logging.getLogger(__name__)


# Sent every few seconds in a worker. Each receiver enqueues its due jobs and returns quickly.
periodic_poll = Signal()

# An unresponsive broker costs each publish a timeout, so publishing is suspended after a failure.
SUSPENSION_SECONDS = 10
_suspended_until: dict[Celery, float] = {}


def enqueue_on_commit(task: Task, *ids: int | str) -> None:
    """Publish `task` with the arguments `ids` when the current transaction commits. Broker errors are only logged."""

    def publish_task() -> None:
        if time.monotonic() < _suspended_until.get(task.app, 0):
            return
        try:
            with task.app.pool.acquire(block=True) as connection:
                connection.ensure_connection(max_retries=0)
                task.apply_async(ids, connection=connection)
        except Exception:
            _suspended_until[task.app] = time.monotonic() + SUSPENSION_SECONDS
            logger.warning("Could not enqueue %s; the periodic poll will", task.name)

    transaction.on_commit(publish_task)
