"""Restarts processes and retries downloads, with exponential backoff."""

import time
from dataclasses import dataclass, field

from memoryproject.embedded.console import Console
from memoryproject.embedded.downloads import Download
from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.process import ManagedProcess

BACKOFF_RESET_SECONDS = 30


@dataclass
class Backoff:
    """Exponential backoff whose first retry is immediate."""

    max_delay_seconds: float = 30
    delay_seconds: float = 0
    due_at: float = 0
    started_at: float = 0

    def is_due(self) -> bool:
        return time.monotonic() >= self.due_at

    def record_start(self) -> None:
        self.started_at = time.monotonic()

    def record_failure(self) -> None:
        now = time.monotonic()
        if now - self.started_at > BACKOFF_RESET_SECONDS:
            self.delay_seconds = 0
        self.due_at = now + self.delay_seconds
        self.delay_seconds = min(max(self.delay_seconds * 2, 1), self.max_delay_seconds)


@dataclass
class SupervisedProcess:
    """A process that is restarted whenever it exits."""

    child: ManagedProcess
    console: Console
    lock_fd: int
    backoff: Backoff = field(default_factory=Backoff)

    def poll_process(self) -> None:
        child = self.child
        if child.is_running:
            child.rotate_log()
        elif child.process:
            exit_code = child.process.returncode
            cause = f"signal {-exit_code}" if exit_code < 0 else f"status {exit_code}"
            self._handle_failure(f"{child.name} ended with {cause}, and is starting again (more in {child.log_path}).")
        elif self.backoff.is_due():
            self.backoff.record_start()
            try:
                child.start(self.lock_fd)
            except (StartupError, OSError) as error:
                self._handle_failure(f"{child.name} cannot start: {error}")

    def _handle_failure(self, message: str) -> None:
        self.child.wait_or_kill()
        self.backoff.record_failure()
        self.console.print_line(message)


@dataclass
class RetryingDownload:
    """A background download that is retried until it succeeds."""

    download: Download
    console: Console
    lock_fd: int
    backoff: Backoff = field(default_factory=lambda: Backoff(max_delay_seconds=120))
    is_done: bool = False
    error_message: str = ""

    def poll_process(self) -> None:
        if self.download.child.process:
            self._poll_download()
        elif not self.is_done and self.backoff.is_due():
            self.backoff.record_start()
            self.download.start(self.lock_fd)

    @property
    def status(self) -> str:
        if self.error_message and not self.download.is_progressing():
            return self.error_message
        return self.download.status_line

    def _poll_download(self) -> None:
        try:
            self.is_done = self.download.poll()
        except StartupError as error:
            self.backoff.record_failure()
            if self.error_message != (error_message := f"{error} The server keeps trying."):
                self.error_message = error_message
                self.console.print_line(error_message)
        else:
            if self.is_done and self.download.status_line:
                self.console.print_line(self.download.status_line)
            elif self.download.has_new_status and (self.download.is_progressing() or not self.error_message):
                self.console.print_progress(self.download.status_line)


def stop_processes(children: list[ManagedProcess]) -> None:
    for child in children:
        child.send_stop_signal()
    for child in children:
        child.wait_or_kill()
