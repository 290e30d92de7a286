"""Mutual exclusion between servers: locks on DATA_DIR, and a check that the port is free."""

import errno
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memoryproject import paths
from memoryproject.embedded.errors import StartupError


@contextmanager
def lock_data_directory(data_dir: Path) -> Iterator[None]:
    """Hold an exclusive lock on `data_dir`. The kernel releases it when the process exits, so it cannot be stale."""
    paths.create_directories(data_dir)
    with (data_dir / "serve.lock").open("a+") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock_file.seek(0)
            raise StartupError(
                f"A server (process {lock_file.read().strip()}) is already running on {data_dir}. "
                "Stop it, or set another DATA_DIR."
            ) from None
        lock_file.truncate(0)
        print(os.getpid(), file=lock_file, flush=True)
        yield


def is_in_use(data_dir: Path) -> bool:
    try:
        with (data_dir / "serve.lock").open() as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def lock_child_processes(data_dir: Path) -> Iterator[int]:
    """Yield a locked descriptor for watchdogs to inherit. Blocks until the previous server's children have exited."""
    with (data_dir / "children.lock").open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield lock_file.fileno()


def check_port(bind: str, port: int) -> None:
    """Raise `StartupError` if `port` cannot be bound. With SO_REUSEPORT, granian would silently share it."""
    try:
        socket.create_server((bind, port), family=socket.AF_INET6 if ":" in bind else socket.AF_INET).close()
    except OSError as error:
        port_suggestion = f"PORT={8000 if error.errno == errno.EACCES else port % 65535 + 1}"
        if error.errno == errno.EADDRINUSE:
            raise StartupError(f"Port {port} is taken. Stop what uses it, or set {port_suggestion}") from None
        if error.errno == errno.EACCES:
            raise StartupError(f"This account may not use port {port}. Set {port_suggestion}") from None
        raise StartupError(f"BIND={bind} is not an address of this machine. Try 127.0.0.1 or 0.0.0.0.") from None
