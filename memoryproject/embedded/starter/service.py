"""Runs the starter model while any role has no connection, and downloads it on first use."""

import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import Error, connection

from memoryproject import paths
from memoryproject.embedded import downloads
from memoryproject.embedded.banner import describe_model_hosts
from memoryproject.embedded.console import Console
from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.process import ManagedProcess
from memoryproject.embedded.programs import LLAMA_BUNDLE
from memoryproject.embedded.starter import llama, source
from memoryproject.embedded.supervision import Backoff, RetryingDownload, SupervisedProcess
from memoryproject.llm.routing import load_routes

ROUTING_CHECK_INTERVAL_SECONDS = 2
LOADING_STATUS = "Loading the model"


class StarterModelService:
    def __init__(self, console: Console, lock_fd: int) -> None:
        self.console, self.lock_fd = console, lock_fd
        self.is_needed: bool | None = None
        self.next_routing_check_at = 0.0
        self.downloader: RetryingDownload | None = None
        self.server: ManagedProcess | None = None
        self.background_server: SupervisedProcess | None = None
        self.is_ready = False
        self.quantize_keys = True
        self.backoff = Backoff()
        self.error_message = ""
        self.status: str | None = None

    def poll_process(self) -> None:
        self._check_routing()
        if not self.is_needed:
            self.stop()
            return
        try:
            self._publish_status(self._advance_startup())
        except (StartupError, OSError) as error:
            self.backoff.record_failure()
            if self.error_message != str(error):
                self.error_message = str(error)
                self.console.print_line(self.error_message)
            self._publish_status(self.error_message)

    def stop(self) -> None:
        if self.downloader:
            self.downloader.download.child.stop()
        if self.server:
            self.server.stop()
        self._stop_background_server()
        self.downloader = self.server = None
        self.is_ready, self.error_message, self.backoff = False, "", Backoff()
        self._publish_status("")

    def _stop_background_server(self) -> None:
        if self.background_server:
            self.background_server.child.stop()
            paths.get_background_socket(settings.DATA_DIR).unlink(missing_ok=True)
        self.background_server = None

    def _check_routing(self) -> None:
        if time.monotonic() < self.next_routing_check_at:
            return
        self.next_routing_check_at = time.monotonic() + ROUTING_CHECK_INTERVAL_SECONDS
        try:
            was_needed, self.is_needed = self.is_needed, load_routes().uses_starter
            if was_needed not in (None, self.is_needed):
                self.console.print_line(describe_model_hosts())
        except Error:
            connection.close()

    def _advance_startup(self) -> str:
        """Advance the download or startup by one step. Return a status line, which is empty once the model is ready."""
        if self.server:
            return self._poll_server(self.server)
        if self.downloader:
            self.downloader.poll_process()
            if not self.downloader.is_done:
                return self.downloader.status or "Downloading the model"
            self.downloader = None
        if self.backoff.is_due():
            self._start_server_or_download()
        return self.error_message or LOADING_STATUS

    def _start_server_or_download(self) -> None:
        self.backoff.record_start()
        origin = source.parse_local_model(settings.LOCAL_MODEL)
        model_path = origin if isinstance(origin, Path) else source.find_cached_model(origin, settings.CACHE_DIR)
        if model_path is None or not LLAMA_BUNDLE.is_installed(settings.CACHE_DIR):
            arguments = [downloads.__name__, "starter", "" if model_path else str(origin)]
            download = downloads.Download("starter", arguments, settings.DATA_DIR)
            self.downloader = RetryingDownload(download, self.console, self.lock_fd)
            return
        self.server = llama.build_reply_server(model_path, self.quantize_keys)
        background_process = llama.build_background_server(model_path, self.quantize_keys)
        self.background_server = SupervisedProcess(background_process, self.console, self.lock_fd)
        self.server.start(self.lock_fd)

    def _poll_server(self, server: ManagedProcess) -> str:
        if not server.is_running:
            server.wait_or_kill()
            self._stop_background_server()
            was_ready, self.is_ready, self.server = self.is_ready, False, None
            if was_ready:
                raise StartupError("llama.cpp ended, and is starting again.")
            if self.quantize_keys:
                # An 8-bit key cache needs a head size divisible by 32, which some models do not have.
                self.quantize_keys = False
                return LOADING_STATUS
            raise StartupError(
                "llama.cpp cannot load the model: it may be damaged, too new, or too large for the memory. "
                f"Set LOCAL_MODEL to another, or see why with: {' '.join(map(str, server.command[:3]))}"
            )
        if not self.is_ready and server.is_ready():
            self.is_ready, self.error_message = True, ""
            self.console.print_line("The local model is ready.")
        if self.is_ready and self.background_server:
            self.background_server.poll_process()
        return "" if self.is_ready else self.error_message or LOADING_STATUS

    def _publish_status(self, status: str) -> None:
        if status == self.status:
            return
        path = paths.get_starter_status_path(settings.DATA_DIR)
        # A full disk must not crash the supervisor.
        with suppress(OSError):
            if status:
                temporary_path = path.with_suffix(".new")
                temporary_path.write_text(f"{status}\n", "utf-8")
                temporary_path.replace(path)
            else:
                path.unlink(missing_ok=True)
            self.status = status
