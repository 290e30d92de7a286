import logging
from typing import Any

from celery import shared_task
from celery.signals import task_postrun
from django import dispatch

from .heap import trim_heap_if_needed
from .idempotency import delete_expired_submissions
from .jobs.queue import periodic_poll

logger = logging.getLogger(__name__)


@shared_task
def poll_due_jobs() -> None:
    for receiver, result in periodic_poll.send_robust(None):
        if isinstance(result, Exception):
            logger.error("The periodic poll receiver %s failed", receiver.__qualname__, exc_info=result)


@dispatch.receiver(periodic_poll)
def expire_form_submissions(**kwargs: Any) -> None:
    delete_expired_submissions()


@task_postrun.connect
def trim_heap_after_task(**kwargs: Any) -> None:
    trim_heap_if_needed()
