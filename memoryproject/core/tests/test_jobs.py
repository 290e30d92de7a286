"""The job runner's rules, tested on the table of title jobs."""

import threading
from datetime import timedelta

import pytest
import time_machine
from django.db import OperationalError
from django.utils import timezone

from conversations.models import Conversation, TitleJob
from memoryproject.accounts.models import lock_account
from memoryproject.core.jobs.lease import LeaseLostError
from memoryproject.core.jobs.runner import JobRunner


@pytest.fixture
def job(user):
    return TitleJob.objects.create(conversation=Conversation.objects.create(owner=user))


def build_runner(handle_job=None, errors=None, **options):
    def handle_failure(lease, error):
        errors.append(str(error))
        lease.back_off()

    return JobRunner("Test", TitleJob.objects.all(), handle_job, handle_failure, lock_account, **options)


def advance_clock(**duration):
    return time_machine.travel(timezone.now() + timedelta(**duration))


def test_expired_lease_is_reclaimed_and_fences_its_first_worker(job):
    runner = build_runner()
    first_lease = runner.claim_job(job.pk)
    assert runner.claim_job(job.pk) is None

    with advance_clock(minutes=1):
        second_lease = runner.claim_job(job.pk)
    first_lease.back_off()

    with pytest.raises(LeaseLostError), first_lease.open_transaction():
        pass
    assert second_lease.row.get().attempts == 2


def test_heartbeat_extends_lease_and_stores_values(job):
    lease = build_runner().claim_job(job.pk)
    heartbeats = threading.Semaphore(0)

    def get_heartbeat_values():
        heartbeats.release()
        return {"attempts": 0}

    lease.get_heartbeat_values = get_heartbeat_values
    with lease.send_heartbeats(0.01):
        assert heartbeats.acquire(timeout=30)

    stored_job = lease.row.get()
    assert (stored_job.leased_until > lease.job.leased_until, stored_job.attempts) == (True, 0)


def test_unexpected_error_backs_off_until_stuck_and_hides_its_message(job):
    def raise_error(lease):
        raise ValueError("my secret")

    errors = []
    runner = build_runner(raise_error, errors)
    for minutes, expected_count in [(0, 1), (0.5, 1), (2, 2), (5, 2), (7, 3), (9999, 3)]:
        with advance_clock(minutes=minutes):
            runner.run_next_job(job.pk)
        assert errors == ["The server failed. Its log says why."] * expected_count

    assert TitleJob.objects.filter_stuck().count() == 1
    TitleJob.objects.filter_stuck().retry_now()
    assert runner.claim_job(job.pk).job.attempts == 1


def test_job_fails_after_lease_of_each_attempt_expires(job):
    def lose_database(lease):
        raise OperationalError

    errors = []
    runner = build_runner(lose_database, errors)
    for minutes in range(3):
        with advance_clock(minutes=minutes), pytest.raises(OperationalError):
            runner.run_next_job(job.pk)
    assert errors == []

    with advance_clock(minutes=3):
        runner.run_next_job(job.pk)

    assert errors == ["The worker stopped each time it tried. The server's log may say why."]


def test_running_job_is_neither_stuck_nor_retried(job):
    with advance_clock(minutes=16):
        assert TitleJob.objects.filter_stuck().count() == 1
        lease = build_runner().claim_job(job.pk)

        TitleJob.objects.retry_now()

        assert (TitleJob.objects.filter_stuck().count(), lease.row.count()) == (0, 1)
