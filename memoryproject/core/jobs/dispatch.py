"""The Celery task of all job runners. It finds them by name, so code that enqueues a job never imports its handler."""

from collections.abc import Callable

from celery import shared_task

from .queue import enqueue_on_commit

runners: dict[str, Callable[..., None]] = {}


@shared_task
def run_job(job_type: str, *queue_key: int) -> None:
    runners[job_type](*queue_key)


def enqueue_job(job_type: str, *queue_key: int) -> None:
    """On commit, have a worker run the next due job of `job_type` whose `queue_fields` equal `queue_key`."""
    enqueue_on_commit(run_job, job_type, *queue_key)
