import asyncio
import io
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.http import FileResponse, HttpRequest, StreamingHttpResponse
from django.http.response import HttpResponseBase

from .database import call_and_release_connection, is_pool_busy
from .error_pages import convert_error_to_response
from .outages import diagnose_outage
from .streaming import PrimedStreamingResponse

# The time that an admitted request needs to start its thread and appear in the pool's statistics.
ADMISSION_INTERVAL_SECONDS = 0.005
# Connections that stay in use for longer are blocked on I/O, so waiting for them would not help.
ADMISSION_TIMEOUT_SECONDS = 0.25


class SyncMiddlewareASGIHandler(ASGIHandler):
    """Runs all middleware and the view in a single `sync_to_async` call, and streams from the event loop.

    Django's handler switches threads twice per middleware, which takes longer than most views, and it holds a
    database connection until a stream ends.
    """

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        self.admission_lock = asyncio.Lock()
        self.last_admitted_at = 0.0

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        response_started = False

        async def send_and_record(message: Any) -> None:
            nonlocal response_started
            response_started = True
            await send(message)

        try:
            await super().handle(scope, receive, send_and_record)
        except OSError as error:
            # Django spools a large body to a temporary file before any middleware runs.
            if response_started or not (outage := diagnose_outage(error)):
                raise
            await self.send_response(convert_error_to_response(ASGIRequest(scope, io.BytesIO()), outage), send)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        if request.method not in ("GET", "HEAD"):
            await self._wait_for_pool_capacity()
        response = await sync_to_async(call_and_release_connection)(self.get_response, request)
        if isinstance(response, PrimedStreamingResponse):
            await response.prime_stream()
        if isinstance(response, FileResponse):
            response.block_size = self.chunk_size
        if isinstance(response, StreamingHttpResponse) and not response.is_async:
            # Django would read the whole file into memory first.
            content: Any = response.streaming_content
            response.streaming_content = _iterate_chunks(iter(content))
        return response

    async def _wait_for_pool_capacity(self) -> None:
        """Backpressure: a burst of writes queues here, since in the pool's queue it would delay reads and time out."""
        async with self.admission_lock:
            await asyncio.sleep(self.last_admitted_at + ADMISSION_INTERVAL_SECONDS - time.monotonic())
            deadline = time.monotonic() + ADMISSION_TIMEOUT_SECONDS
            while is_pool_busy() and time.monotonic() < deadline:
                await asyncio.sleep(ADMISSION_INTERVAL_SECONDS)
            self.last_admitted_at = time.monotonic()


async def _iterate_chunks(content: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await sync_to_async(lambda: next(content, None))()) is not None:
        yield chunk
