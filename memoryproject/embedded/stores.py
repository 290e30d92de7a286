"""Postgres and Valkey for one DATA_DIR."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connection

from memoryproject import paths
from memoryproject.embedded import downloads, locks, postgres
from memoryproject.embedded.console import Console
from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.process import ManagedProcess


@contextmanager
def run_stores(
    data_dir: Path, durable: bool = False, *, database: bool = True, broker: bool = True, lock_fd: int | None = None
) -> Iterator[list[ManagedProcess]]:
    """Run Postgres and Valkey until the block exits. Without `durable`, a power failure may corrupt the database."""
    paths.create_directories(data_dir)
    children = []
    with ExitStack() as stack:
        if database or broker:
            bin_dir = downloads.install_stores(data_dir, Console(), lock_fd)
        if database:
            children.append(stack.enter_context(postgres.prepare_process(bin_dir, data_dir, durable, lock_fd)))
        if broker:
            children.append(_build_valkey(bin_dir, data_dir))
        for child in children:
            stack.callback(child.stop)
            child.start(lock_fd)
        for child in children:
            child.wait_until_ready()
        yield children


@contextmanager
def ensure_database_running() -> Iterator[None]:
    """Use the running database, or start the embedded one until the block exits."""
    data_dir = settings.DATA_DIR
    if settings.DATABASE_URL or _is_listening(paths.get_postgres_socket_directory(data_dir) / ".s.PGSQL.5432"):
        yield
        return
    if not (data_dir / "postgres").exists():
        raise StartupError(f"There is no database in {data_dir}. Check DATA_DIR and DATABASE_URL.")
    with locks.lock_data_directory(data_dir), run_locked_database():
        yield


@contextmanager
def run_locked_database() -> Iterator[None]:
    """Run the embedded database, if any, creating it if it is missing. The caller must hold the DATA_DIR lock."""
    data_dir, is_embedded = settings.DATA_DIR, not settings.DATABASE_URL
    with (
        locks.lock_child_processes(data_dir) as lock_fd,
        run_stores(data_dir, durable=True, database=is_embedded, broker=False, lock_fd=lock_fd),
    ):
        try:
            yield
        finally:
            connection.close()
            connection.close_pool()  # type: ignore[attr-defined]


def _build_valkey(bin_dir: Path, data_dir: Path) -> ManagedProcess:
    socket_path = paths.get_valkey_socket(data_dir)
    # Persistence is off: job state is in Postgres, and the periodic poll re-enqueues lost tasks.
    arguments = ["--port", "0", "--unixsocket", str(socket_path), "--unixsocketperm", "600", "--save", ""]
    return ManagedProcess(
        "Valkey",
        [bin_dir / "valkey-server", *arguments],
        log_path=data_dir / "logs" / "valkey.log",
        options={"cwd": socket_path.parent},
        is_ready=lambda: _is_listening(socket_path),
    )


def _is_listening(socket_path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(socket_path)) == 0
