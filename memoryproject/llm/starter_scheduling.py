"""Cross-process priority scheduling for the starter model: replies preempt background calls.

Each running reply holds a shared lock on one file. Background calls run one at a time, poll that lock, and
disconnect as soon as it is held. The kernel releases the locks of a process that dies.
"""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from .catalog import Server
from .messages import EventStream, StreamEvent, StreamFinished, TextDelta

POLL_INTERVAL_SECONDS = 0.02


async def stream_in_foreground(server: Server, events: EventStream) -> EventStream:
    async with _hold_lock(server, "replies", fcntl.LOCK_SH), aclosing(events):
        async for event in events:
            yield event


async def stream_in_background(
    server: Server, open_stream: Callable[[str], EventStream], is_resumable: bool
) -> EventStream:
    """Yield the events of `open_stream(prefill)`, reopening the stream after each preemption.

    If `is_resumable`, `prefill` is the text so far. Otherwise the call restarts, so events are buffered until it ends.
    """
    prefill = ""
    async with _hold_lock(server, "background", fcntl.LOCK_EX):
        with _open_lock_file(server, "replies") as reply_lock:
            while True:
                while _is_locked(reply_lock):
                    await asyncio.sleep(POLL_INTERVAL_SECONDS)
                buffered_events = []
                async with aclosing(_stream_until_locked(reply_lock, open_stream(prefill))) as events:
                    async for event in events:
                        buffered_events.append(event)
                        if is_resumable and isinstance(event, TextDelta):
                            prefill += event.text
                        while buffered_events and (is_resumable or isinstance(event, StreamFinished)):
                            yield buffered_events.pop(0)
                        if isinstance(event, StreamFinished):
                            return


async def _stream_until_locked(reply_lock: IO[str], events: EventStream) -> EventStream:
    # A separate task reads `events`, so that it can disconnect while the consumer is still handling an event.
    queue: asyncio.Queue[StreamEvent | None] = asyncio.Queue()

    async def read_events() -> None:
        async with aclosing(events):
            async for event in events:
                queue.put_nowait(event)

    async def cancel_reader_when_locked() -> None:
        while not _is_locked(reply_lock):
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        reader.cancel()

    reader, watcher = asyncio.create_task(read_events()), asyncio.create_task(cancel_reader_when_locked())
    reader.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (event := await queue.get()) is not None:
            yield event
        with suppress(asyncio.CancelledError):
            reader.result()
    finally:
        reader.cancel()
        watcher.cancel()
        await asyncio.gather(reader, watcher, return_exceptions=True)


@asynccontextmanager
async def _hold_lock(server: Server, lock_name: str, mode: int) -> AsyncIterator[None]:
    with _open_lock_file(server, lock_name) as lock_file:
        while not _try_lock(lock_file, mode):
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        yield


def _open_lock_file(server: Server, lock_name: str) -> IO[str]:
    path = Path(f"{server.url}.{lock_name}")
    path.parent.mkdir(mode=0o700, exist_ok=True)
    return path.open("a")


def _try_lock(lock_file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(lock_file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_locked(lock_file: IO[str]) -> bool:
    was_acquired = _try_lock(lock_file, fcntl.LOCK_EX)
    fcntl.flock(lock_file, fcntl.LOCK_UN)
    return not was_acquired
