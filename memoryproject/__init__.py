# Tasks are published through Celery's current app, so every process must create it.
from .celery import app as celery_app

__all__ = ["celery_app"]
