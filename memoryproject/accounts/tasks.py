from typing import Any

from django.dispatch import receiver

from memoryproject.core.jobs.queue import periodic_poll

from .sessions import SessionStore


@receiver(periodic_poll)
def clear_expired_sessions(**kwargs: Any) -> None:
    SessionStore.clear_expired()
