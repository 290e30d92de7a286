from datetime import timedelta

from celery import Celery
from celery.beat import Service
from django.conf import settings
from django.utils import timezone


def test_periodic_task_keeps_running_after_clock_is_set_back():
    now = timezone.now()
    app = Celery(broker="memory://", set_as_current=False)
    app.now = lambda: now
    app.conf.update(beat_schedule={"poll": {"task": "poll", "schedule": 15}}, result_expires=None)
    scheduler = Service(app, scheduler_cls=settings.CELERY_BEAT_SCHEDULER).scheduler

    run_counts = []
    for seconds in (0, 16, -3600, 1, 16):
        now += timedelta(seconds=seconds)
        scheduler.tick()
        run_counts.append(scheduler.schedule["poll"].total_run_count)

    assert run_counts == [0, 1, 2, 2, 3]
