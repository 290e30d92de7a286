"""Interpreter and garbage collector tuning for the web process."""

import asyncio
import gc
import sys
from typing import Any

from .heap import trim_heap_if_needed

IDLE_SECONDS = 10
MODULES_PER_FREEZE = 100


def tune_interpreter() -> None:
    # A thread releases the GIL at each query, and by default then waits 5 ms for a busy event loop.
    sys.setswitchinterval(0.0005)
    # A full collection pauses every request, and open streams give it many live objects to scan.
    gc.set_threshold(10_000, 5, 80)


class GarbageCollectionMiddleware:
    """ASGI middleware that freezes imported modules, and frees memory after an upload or when idle."""

    def __init__(self, application: Any) -> None:
        self.application = application
        self.frozen_module_count = self.open_request_count = 0
        self.idle_timer: asyncio.TimerHandle | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if self.idle_timer:
            self.idle_timer.cancel()
        if len(sys.modules) > self.frozen_module_count + MODULES_PER_FREEZE:
            # Module objects are never freed, and scanning them would dominate each full collection.
            self.frozen_module_count = len(sys.modules)
            gc.freeze()
        self.open_request_count += 1
        try:
            await self.application(scope, receive, send)
        finally:
            self.open_request_count -= 1
            if dict(scope.get("headers", ())).get(b"content-type", b"").startswith(b"multipart/form-data"):
                trim_heap_if_needed()
            if not self.open_request_count:
                self.idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, trim_heap_if_needed)
