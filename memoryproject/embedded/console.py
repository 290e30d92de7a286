"""The supervisor's output on stdout."""

import shutil
import sys
import time
from contextlib import suppress

PROGRESS_INTERVAL_SECONDS = 3


class Console:
    def __init__(self) -> None:
        self.is_terminal = sys.stdout.isatty()
        self.last_printed_at: dict[str, float] = {}

    def print_line(self, line: str) -> None:
        self._write_text(f"{line}\n")

    def print_progress(self, line: str) -> None:
        """Show a "step: detail" line. It is redrawn on a terminal, and otherwise rate-limited per step."""
        step, now = line.partition(":")[0], time.monotonic()
        if self.is_terminal:
            self._write_text(line[: shutil.get_terminal_size().columns - 1])
        elif step not in self.last_printed_at or now - self.last_printed_at[step] >= PROGRESS_INTERVAL_SECONDS:
            self.last_printed_at[step] = now
            self.print_line(line)

    def _write_text(self, text: str) -> None:
        # A closed terminal or pipe must not interrupt serving or a graceful shutdown.
        with suppress(OSError):
            print(f"\r\033[K{text}" if self.is_terminal else text, end="", flush=True)
