"""The periodic poll's heartbeat, from which `doctor` can tell that beat and a worker are running."""

from typing import Any

from celery import current_app
from celery.signals import beat_init
from django.dispatch import receiver

from memoryproject.core.jobs.queue import periodic_poll

HEARTBEAT_KEY = "memoryproject:poll_heartbeat"
HEARTBEAT_TTL_SECONDS = 60


@receiver(periodic_poll)
def record_heartbeat(**kwargs: Any) -> None:
    with current_app.connection_for_read() as connection:
        client = connection.ensure_connection(max_retries=0).default_channel.client
        client.set(HEARTBEAT_KEY, 1, ex=HEARTBEAT_TTL_SECONDS)


@beat_init.connect
def schedule_first_poll(sender: Any, **kwargs: Any) -> None:
    """Run the periodic poll as soon as beat starts, so that interrupted jobs resume without waiting an interval."""
    entry = sender.scheduler.schedule["periodic_poll"]
    entry.last_run_at -= entry.schedule.run_every
