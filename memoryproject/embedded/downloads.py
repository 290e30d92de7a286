"""Runs each download in a subprocess, so that it can be cancelled immediately and its memory is freed on exit.

The subprocess prints its progress. On failure it prints the cause on a line that starts with ERROR_PREFIX.
"""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from memoryproject import paths
from memoryproject.embedded import programs
from memoryproject.embedded.console import Console
from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.process import build_python_process

# The prefix that Django prints for a failed management command.
ERROR_PREFIX = "CommandError: "


class Download:
    def __init__(self, name: str, arguments: Sequence[str], data_dir: Path) -> None:
        self.child = build_python_process(name, arguments, data_dir / "logs" / f"download-{name}.log")
        # Postgres may run as another user, which needs read access to the cache.
        self.child.options["umask"] = 0o022
        self.status_line = self.error_message = ""
        self.has_new_status = False

    def start(self, lock_fd: int | None) -> None:
        self.status_line = self.error_message = ""
        self.child.start(lock_fd)

    def is_progressing(self) -> bool:
        return self.child.is_running and "%" in self.status_line

    def poll(self) -> bool:
        """Read new output, and return whether the download has finished. Raise `StartupError` if it failed."""
        assert self.child.process
        exit_code = self.child.process.poll()
        self.has_new_status = False
        for line in self.child.read_new_log_lines():
            # The error can be printed long before the process exits, and must not be shown as progress.
            if line.startswith(ERROR_PREFIX):
                self.error_message = line.removeprefix(ERROR_PREFIX)
            elif not self.error_message:
                self.status_line, self.has_new_status = line, True
        if exit_code is not None:
            self.child.wait_or_kill()
        if exit_code:
            fallback_message = f"The {self.child.name} download was interrupted (more in {self.child.log_path})."
            raise StartupError(self.error_message or fallback_message)
        return exit_code == 0


def install_stores(data_dir: Path, console: Console, lock_fd: int | None) -> Path:
    """Install Postgres and Valkey if they are missing, and return their bin directory."""
    if not programs.STORES_BUNDLE.is_installed(paths.get_cache_directory()):
        download = Download("stores", [__name__, "stores"], data_dir)
        try:
            download.start(lock_fd)
            while not download.poll():
                if download.has_new_status:
                    console.print_progress(download.status_line)
                time.sleep(0.1)
        finally:
            download.child.stop()
        console.print_line(f"Installed {programs.STORES_BUNDLE.title} in {paths.get_cache_directory()}")
    return programs.STORES_BUNDLE.prefix(paths.get_cache_directory()) / "bin"


def _print_line(line: str) -> None:
    print(line, flush=True)


def _download_bundle(bundle_name: str, repository: str = "") -> None:
    cache_dir = paths.get_cache_directory()
    bundle = programs.STORES_BUNDLE if bundle_name == "stores" else programs.LLAMA_BUNDLE
    try:
        programs.install_bundle(bundle, cache_dir, _print_line)
        if repository:
            from memoryproject.embedded.starter import hub

            hub.download_model(repository, cache_dir, _print_line)
    except OSError as error:
        raise StartupError(
            f"Cannot write to {cache_dir} ({error.strerror or error}). Free some space there, or set CACHE_DIR."
        ) from error


if __name__ == "__main__":
    exit_code = 0
    try:
        _download_bundle(*sys.argv[1:])
    except StartupError as error:
        _print_line(f"{ERROR_PREFIX}{error}\n{error.__cause__ or ''}")
        exit_code = 1
    # rattler's threads may still be calling into Python, which crashes interpreter finalization.
    os._exit(exit_code)
