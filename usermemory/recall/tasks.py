from celery import shared_task

from memoryproject.core.jobs.queue import enqueue_on_commit

from .index.worker import process_index_batch


@shared_task
def process_index_jobs(index_id: int, enqueue_sequence: int) -> None:
    if process_index_batch(index_id, enqueue_sequence):
        enqueue_on_commit(process_index_jobs, index_id, enqueue_sequence)
