"""Progress reporting and cache locking for downloads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

type ProgressCallback = Callable[[str], None]


@dataclass
class Progress:
    step: str
    total_bytes: int
    on_progress: ProgressCallback
    percent: int = -1

    def update_bytes(self, completed_bytes: int) -> None:
        percent = 100 * completed_bytes // max(self.total_bytes, 1)
        if percent != self.percent:
            self.percent = percent
            self.on_progress(f"{self.step}: {percent}% of {self.total_bytes / 1e6:,.0f} MB")


@contextmanager
def lock_cache_directory(directory: Path, on_progress: ProgressCallback) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, since several servers or test runs may share CACHE_DIR."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{directory}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_progress(f"Waiting for another process that is downloading {directory.name}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
