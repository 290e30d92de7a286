"""The embedded Postgres: cluster creation, settings, and dropping privileges when the supervisor is root."""

import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from memoryproject import paths
from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.process import ManagedProcess

SERVER_SETTINGS = {
    # Authentication is `trust`, so the private Unix socket must be the only listener.
    "listen_addresses": "",
    "port": "5432",
    "timezone": "UTC",
    # JIT compilation takes longer than any of our queries.
    "jit": "off",
    "random_page_cost": "1.1",
    # An account's rows are contiguous, and a merge join scans other accounts' rows to reach them.
    "enable_mergejoin": "off",
    "work_mem": "16MB",
    # Nearly all reads hit the page cache, where dispatching them to an I/O worker only adds latency.
    "io_method": "sync",
    # Errors quote statements and values. For this setting LOG ranks above ERROR, so errors are not logged.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}
NON_DURABLE_SETTINGS = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}
# The built-in locale case-folds all of Unicode, and a libc upgrade cannot change its collation under an index.
LOCALE_OPTIONS = ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"}
# Otherwise glibc unmaps a search's working memory after each query, and the page faults cost 3 ms.
ENVIRONMENT |= dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], "4000000")


@contextmanager
def prepare_process(bin_dir: Path, data_dir: Path, durable: bool, lock_fd: int | None) -> Iterator[ManagedProcess]:
    """Yield an unstarted Postgres process for the cluster in `data_dir`, creating the cluster if it is missing."""
    cluster_dir, socket_dir = data_dir / "postgres", paths.get_postgres_socket_directory(data_dir)
    _check_runnable(bin_dir)
    if not cluster_dir.exists():
        _create_cluster(bin_dir, cluster_dir, durable, lock_fd)
    with ExitStack() as stack:
        options = _build_popen_options()
        cluster_path = _grant_directory(cluster_dir, options, stack)
        settings = SERVER_SETTINGS | ({} if durable else NON_DURABLE_SETTINGS)
        settings["unix_socket_directories"] = _grant_directory(socket_dir, options, stack)
        yield ManagedProcess(
            "Postgres",
            [bin_dir / "postgres", "-D", cluster_path, *(f"--{name}={value}" for name, value in settings.items())],
            log_path=data_dir / "logs" / "postgres.log",
            stop_signal=signal.SIGINT,
            grace_seconds=30,
            options=options,
            before_start=lambda: _remove_stale_locks(cluster_dir, socket_dir),
            is_ready=lambda: _ensure_database(socket_dir),
        )


def _build_popen_options() -> dict[str, Any]:
    options: dict[str, Any] = {"env": ENVIRONMENT, "cwd": "/", "pass_fds": []}
    if os.geteuid() == 0:
        try:
            system_user = pwd.getpwnam(paths.APP_NAME)
        except KeyError:
            system_user = pwd.getpwnam("nobody")
        options |= {"user": system_user.pw_uid, "group": system_user.pw_gid, "extra_groups": []}
    return options


def _check_runnable(bin_dir: Path) -> None:
    try:
        subprocess.run([bin_dir / "postgres", "--version"], capture_output=True, **_build_popen_options())
    except PermissionError:
        raise StartupError(
            f"Postgres never runs as root, and its account may not run the programs in {bin_dir}. "
            "Set CACHE_DIR to a directory that every account can access."
        ) from None


def _grant_directory(directory: Path, options: dict[str, Any], stack: ExitStack) -> str:
    """Make the Postgres user the owner of `directory`, and return the path through which it can open it."""
    directory.mkdir(mode=0o700, exist_ok=True)
    if "user" not in options:
        return str(directory)
    if directory.stat().st_uid != options["user"]:
        for path in [*directory.rglob("*"), directory]:
            os.lchown(path, options["user"], options["group"])
    # An inherited descriptor exposes only this directory, so DATA_DIR and its parents can stay private.
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, descriptor)
    options["pass_fds"].append(descriptor)
    return f"/proc/self/fd/{descriptor}"


def _create_cluster(bin_dir: Path, cluster_dir: Path, durable: bool, lock_fd: int | None) -> None:
    # Create under a temporary name and rename, so that an interruption never leaves a partial cluster.
    temporary_dir = cluster_dir.with_suffix(".new")
    shutil.rmtree(temporary_dir, ignore_errors=True)
    with ExitStack() as stack:
        options = _build_popen_options()
        cluster_path = _grant_directory(temporary_dir, options, stack)
        command = [str(bin_dir / "initdb"), "-D", cluster_path, "-U", paths.APP_NAME, "--auth=trust", *LOCALE_OPTIONS]
        log_path = cluster_dir.parent / "logs" / "postgres.log"
        initdb = ManagedProcess("initdb", command if durable else [*command, "--no-sync"], log_path, options=options)
        stack.callback(initdb.stop)
        initdb.start(lock_fd)
        if initdb.process and initdb.process.wait():
            raise StartupError(f"Could not create the database in {cluster_dir}: {initdb.get_last_error_line()}")
    temporary_dir.rename(cluster_dir)


def _remove_stale_locks(cluster_dir: Path, socket_dir: Path) -> None:
    """Stop an orphaned Postgres and delete its lock files, whose PID blocks startup even after it is reused."""
    pid_file = cluster_dir / "postmaster.pid"
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        process = psutil.Process(int(pid_file.read_text().partition("\n")[0]))
        if process.name() == "postgres" and Path(process.cwd()) == cluster_dir.resolve():
            process.send_signal(signal.SIGINT)
            _, still_running = psutil.wait_procs([process], timeout=30)
            if still_running:
                raise StartupError(f"Postgres (process {process.pid}) still uses {cluster_dir}. Stop it first.")
    for path in [pid_file, *socket_dir.iterdir()]:
        path.unlink(missing_ok=True)


def _ensure_database(socket_dir: Path) -> bool:
    """Return whether Postgres accepts connections. If it does, create the database if it is missing."""
    try:
        connection = psycopg.connect(
            host=str(socket_dir), port=5432, user=paths.APP_NAME, dbname="postgres", autocommit=True
        )
    except psycopg.OperationalError:
        return False
    with connection:
        if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [paths.APP_NAME]).rowcount:
            connection.execute(f"CREATE DATABASE {paths.APP_NAME}")
    return True
