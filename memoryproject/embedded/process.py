"""A child process in its own process group, which is terminated when the supervisor exits."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memoryproject import paths
from memoryproject.embedded.errors import StartupError

# The watchdog leads the process group and blocks on a pipe whose only writer is the supervisor, so it sees EOF even
# after SIGKILL. It signals its own group, never a stored PID that an unrelated process may have reused.
WATCHDOG_SCRIPT = """
trap '' INT TERM HUP
read -r child_pid
read -r _
kill -s "$1" 0
for _ in $(seq 30); do kill -0 "$child_pid" || break; sleep 0.1; done
kill -s KILL 0
"""
MAX_LOG_BYTES = 5_000_000


@dataclass(eq=False)
class ManagedProcess:
    name: str
    command: Sequence[str | Path]
    log_path: Path
    stop_signal: signal.Signals = signal.SIGTERM
    grace_seconds: float = 5
    options: dict[str, Any] = field(default_factory=dict)
    before_start: Callable[[], object] = lambda: None
    is_ready: Callable[[], bool] = lambda: True
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    watchdog: subprocess.Popen[bytes] | None = field(default=None, init=False)
    log_offset: int = field(default=0, init=False)

    def start(self, lock_fd: int | None = None) -> None:
        """Start the process. The watchdog holds the lock descriptor `lock_fd` until the process group exits."""
        self.before_start()
        self.watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG_SCRIPT, "watchdog", self.stop_signal.name.removeprefix("SIG")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env={"PATH": os.defpath},
            process_group=0,
            pass_fds=() if lock_fd is None else (lock_fd,),
        )
        self.log_path.parent.mkdir(mode=0o700, exist_ok=True)
        with self.log_path.open("ab") as log:
            self.log_offset = log.tell()
            options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "umask": 0o077}
            self.process = subprocess.Popen(self.command, process_group=self.watchdog.pid, **options | self.options)
        assert self.watchdog.stdin
        self.watchdog.stdin.write(b"%d\n" % self.process.pid)

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def wait_until_ready(self, timeout_seconds: float = 300) -> None:
        deadline = time.monotonic() + timeout_seconds
        while not self.is_ready():
            if not self.is_running or time.monotonic() > deadline:
                raise StartupError(f"{self.name} did not start: {self.get_last_error_line()} (more in {self.log_path})")
            time.sleep(0.02)

    def read_new_log_lines(self) -> list[str]:
        """Return the complete log lines written since the process started, or since the previous call."""
        with suppress(FileNotFoundError), self.log_path.open("rb") as log:
            log.seek(self.log_offset)
            unread_bytes = log.read()
            complete_lines = unread_bytes[: max(unread_bytes.rfind(b"\n"), unread_bytes.rfind(b"\r")) + 1]
            self.log_offset += len(complete_lines)
            return [line.strip() for line in complete_lines.decode(errors="replace").splitlines() if line.strip()]
        return []

    def get_last_error_line(self) -> str:
        lines = self.read_new_log_lines()
        error_lines = [line for line in lines if "fatal" in line.lower() or "error" in line.lower()]
        return (error_lines or lines or ["its log is empty"])[-1]

    def rotate_log(self) -> None:
        with suppress(OSError):
            if self.log_path.stat().st_size > MAX_LOG_BYTES:
                # The process holds the file open in append mode, so truncate it instead of renaming it.
                shutil.copyfile(self.log_path, f"{self.log_path}.1")
                os.truncate(self.log_path, 0)
                self.log_offset = 0

    def send_stop_signal(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)

    def wait_or_kill(self) -> None:
        """Wait up to `grace_seconds` for the process to exit, then kill its process group."""
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(self.grace_seconds)
            self.process.kill()
            self.process.wait()
        if self.watchdog and self.watchdog.returncode is None:
            # The watchdog has not been reaped, so its process group ID cannot have been reused.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.watchdog.pid, signal.SIGKILL)
            self.watchdog.communicate()
        self.process = self.watchdog = None

    def stop(self) -> None:
        self.send_stop_signal()
        self.wait_or_kill()


def build_python_process(
    name: str, arguments: Sequence[str], log_path: Path, niceness: int = 0, **fields: Any
) -> ManagedProcess:
    """Return a process for `python -m *arguments`, with the supervisor's source root, DATA_DIR and CACHE_DIR."""
    directories = {"DATA_DIR": str(paths.get_data_directory()), "CACHE_DIR": str(paths.get_cache_directory())}
    # numpy's idle BLAS threads busy-wait, which takes CPU time from requests and the model.
    default_environment = {"OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", "CELERY_SKIP_CHECKS": "1"}
    # With one malloc arena per thread, each thread would retain its own peak allocation.
    default_environment["MALLOC_ARENA_MAX"] = "1"
    options = {"cwd": paths.SOURCE_ROOT, "env": default_environment | dict(os.environ) | directories}
    nice_command = ["nice", "-n", str(niceness)] if niceness else []
    return ManagedProcess(name, [*nice_command, sys.executable, "-m", *arguments], log_path, options=options, **fields)
