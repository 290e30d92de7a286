"""Prevents one account's write requests from exhausting the connection pool.

A writer waits for `lock_account` inside its transaction, where it cannot release its connection. So writers in excess
of MAX_ACCOUNT_CONNECTIONS wait here instead, before the view runs and without a connection.
"""

import threading
from collections.abc import Callable
from weakref import WeakValueDictionary

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse
from rest_framework.exceptions import AuthenticationFailed

from memoryproject.core.database import hold_with_connection, release_connection
from memoryproject.core.error_pages import convert_error_to_response
from memoryproject.core.outages import AccountBusyError

from .authentication import find_request_token
from .models import AccountErased, User

_semaphores: WeakValueDictionary[int, threading.Semaphore] = WeakValueDictionary()
_semaphores_lock = threading.Lock()


class WriteQuotaMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.method in ("GET", "HEAD", "OPTIONS") or (owner_id := _get_owner_id(request)) is None:
            return self.get_response(request)
        with _semaphores_lock:
            semaphore = _semaphores.setdefault(owner_id, threading.Semaphore(settings.MAX_ACCOUNT_CONNECTIONS))
        if not semaphore.acquire(blocking=False):
            release_connection()
            if not semaphore.acquire(timeout=settings.ACCOUNT_LOCK_TIMEOUT_SECONDS):
                return convert_error_to_response(request, AccountBusyError.build_application_error())
        with hold_with_connection(semaphore):
            return self.get_response(request)

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        """A request that overlaps its account's erasure can fail on any missing row or foreign key."""
        if isinstance(exception, Http404 | PermissionDenied | OperationalError | InterfaceError):
            return None
        if request.user.is_authenticated and not User.objects.filter(pk=request.user.pk).exists():
            return convert_error_to_response(request, AccountErased())
        return None


def _get_owner_id(request: HttpRequest) -> int | None:
    try:
        token = find_request_token(request)
    except AuthenticationFailed:
        token = None
    return token.owner_id if token else request.user.pk
