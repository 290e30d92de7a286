"""Rejects an oversized request while it is being received. Django buffers the whole body before any view runs."""

import io
import json
from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.core.handlers.asgi import ASGIRequest
from rest_framework.exceptions import AuthenticationFailed

from memoryproject.core.database import run_database_call
from memoryproject.core.errors import build_error_body, build_openai_error_body

from .authentication import find_request_token
from .sessions import SessionStore

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]

# Allowance for the multipart encoding around a file that is exactly at its limit.
MULTIPART_OVERHEAD_BYTES = 10_000


class BodyLimitMiddleware:
    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self.application = application

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        content_length = dict(scope.get("headers", [])).get(b"content-length", b"")
        received_bytes, is_authenticated = 0, False

        async def receive_within_limit() -> Event:
            nonlocal received_bytes, is_authenticated
            event = await receive()
            received_bytes += len(event.get("body", b""))
            size = max(received_bytes, int(content_length) if content_length.isdigit() else 0)
            if event["type"] != "http.request" or size <= settings.MAX_ANONYMOUS_BYTES:
                return event
            is_authenticated = is_authenticated or await run_database_call(_has_valid_credentials, scope)
            limit, description = _get_limit(scope["path"], is_authenticated)
            if size <= limit + MULTIPART_OVERHEAD_BYTES:
                return event
            message = f"This request is larger than the limit of {limit / 1e6:g} MB {description}."
            await _send_too_large(send, scope["path"], message)
            return {"type": "http.disconnect"}

        await self.application(scope, receive_within_limit, send)


def _get_limit(path: str, is_authenticated: bool) -> tuple[int, str]:
    if not is_authenticated:
        return settings.MAX_ANONYMOUS_BYTES, "without a valid token or session"
    if path in settings.ARCHIVE_PATHS:
        return settings.MAX_ARCHIVE_BYTES, "for a chat archive"
    return settings.MAX_UPLOAD_BYTES, "for an upload"


def _has_valid_credentials(scope: Event) -> bool:
    request: Any = ASGIRequest(scope, io.BytesIO())
    try:
        if find_request_token(request):
            return True
    except AuthenticationFailed:
        return False
    return SESSION_KEY in SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))


async def _send_too_large(send: Send, path: str, message: str) -> None:
    code, headers = "request_too_large", [(b"content-type", b"application/json"), (b"connection", b"close")]
    body = build_openai_error_body(message, code, 413) if path.startswith("/v1/") else build_error_body(message, code)
    await send({"type": "http.response.start", "status": 413, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(body).encode()})
