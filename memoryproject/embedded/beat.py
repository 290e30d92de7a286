"""Runs Celery beat in a thread of the worker that includes this module. A separate process would use 85 MB."""

from typing import Any

from celery.beat import EmbeddedService
from celery.signals import worker_ready


@worker_ready.connect
def start_beat(sender: Any, **kwargs: Any) -> None:
    EmbeddedService(sender.app, thread=True, scheduler_cls=sender.app.conf.beat_scheduler).start()
