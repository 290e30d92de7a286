"""Concurrency limits for async code.

Because of the GIL, a hundred busy threads finish no sooner than three would, and every page
waits behind all of them for the GIL and for a database connection.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

# A holder that takes longer is blocked on I/O, such as a lock, and is not competing for the GIL.
SLOT_TIMEOUT_SECONDS = 1.0


class ConcurrencyLimiter:
    """A FIFO semaphore for each event loop, whose slots expire after SLOT_TIMEOUT_SECONDS."""

    def __init__(self, slot_count: int) -> None:
        self.slot_count = slot_count
        self._semaphores: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()

    @asynccontextmanager
    async def hold_slot(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        semaphore = self._semaphores.setdefault(loop, asyncio.Semaphore(self.slot_count))
        await semaphore.acquire()

        def release_once() -> None:
            if not timer.cancelled():
                timer.cancel()
                semaphore.release()

        timer = loop.call_later(SLOT_TIMEOUT_SECONDS, release_once)
        try:
            yield
        finally:
            release_once()
