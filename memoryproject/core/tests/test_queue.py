import pytest
from celery import Celery
from django.db import transaction

from memoryproject.core.jobs.queue import enqueue_on_commit, periodic_poll
from memoryproject.core.tasks import poll_due_jobs


def test_task_is_published_only_after_commit(worker):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        enqueue_on_commit(poll_due_jobs)
        raise ZeroDivisionError
    with transaction.atomic():
        enqueue_on_commit(poll_due_jobs)
        assert worker.drain_queues() == []

    assert worker.drain_queues() == [(poll_due_jobs.name, [])]


def test_broker_outage_is_logged_and_not_raised(db, tmp_path, caplog):
    app = Celery(broker=f"redis+socket://{tmp_path}/missing.sock", set_as_current=False)

    @app.task(shared=False)
    def run_noop():
        pass

    enqueue_on_commit(run_noop)

    assert "the periodic poll will" in caplog.text


def test_failing_poll_receiver_logs_no_content(db, caplog):
    def raise_error(**kwargs):
        raise ValueError("my secret")

    periodic_poll.connect(raise_error)
    try:
        poll_due_jobs()
    finally:
        periodic_poll.disconnect(raise_error)

    assert "raise_error failed" in caplog.text
    assert "my secret" not in " ".join(caplog.messages)
