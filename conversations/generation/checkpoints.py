"""Periodically saves the partial text of every reply that this process is generating, in one statement."""

import asyncio
import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from django.db import Error as DatabaseError

from memoryproject.core.database import call_and_release_connection

from ..actions.replies import ReplyProgress, save_progress

CHECKPOINT_INTERVAL_SECONDS = 1.0
# Shared by all replies of a process. Under load, each delta therefore carries several tokens.
MAX_EVENTS_PER_SECOND = 1000
MIN_THROTTLE_SECONDS = 0.02


class _TrackedReply(NamedTuple):
    get_progress: Callable[[], ReplyProgress]
    cancel: Callable[[], object]


class _Checkpointer:
    def __init__(self) -> None:
        self.replies: dict[int, _TrackedReply] = {}  # By version id.
        # The task gets an empty context, because it outlives the request that starts it.
        self.task = asyncio.create_task(self._save_periodically(), context=contextvars.Context())

    async def _save_periodically(self) -> None:
        while True:
            await asyncio.sleep(CHECKPOINT_INTERVAL_SECONDS)
            progress_by_id = {version_id: reply.get_progress() for version_id, reply in self.replies.items()}
            # The text is still in memory, and the database may recover before the reply ends.
            with suppress(DatabaseError):
                streaming_ids = await asyncio.to_thread(call_and_release_connection, save_progress, progress_by_id)
                for version_id in (progress_by_id.keys() - streaming_ids) & self.replies.keys():
                    self.replies[version_id].cancel()


_checkpointers: dict[asyncio.AbstractEventLoop, _Checkpointer] = {}


@contextmanager
def track_reply_progress(
    version_id: int, get_progress: Callable[[], ReplyProgress], cancel: Callable[[], object]
) -> Iterator[None]:
    """Checkpoint the version while the block runs. Call `cancel` if another request stops or deletes it."""
    loop = asyncio.get_running_loop()
    checkpointer = _checkpointers[loop] = _checkpointers.get(loop) or _Checkpointer()
    checkpointer.replies[version_id] = _TrackedReply(get_progress, cancel)
    try:
        yield
    finally:
        del checkpointer.replies[version_id]
        if not checkpointer.replies:
            _checkpointers.pop(loop).task.cancel()


def compute_throttle_delay() -> float:
    """Return the seconds between two events of one reply, which is 0 unless many replies are being generated."""
    delay = count_active_replies() / MAX_EVENTS_PER_SECOND
    return delay if delay >= MIN_THROTTLE_SECONDS else 0


def count_active_replies() -> int:
    checkpointer = _checkpointers.get(asyncio.get_running_loop())
    return len(checkpointer.replies) if checkpointer else 0
