"""The supervisor behind `manage.py serve`: locks DATA_DIR, starts the services, polls them and stops them."""

import io
import os
import signal
import time
from contextlib import ExitStack, suppress
from typing import Any

import psutil
from django.conf import settings
from django.core.management import call_command
from django.db import Error, connection

from memoryproject.embedded import application, locks
from memoryproject.embedded.banner import build_banner
from memoryproject.embedded.console import Console
from memoryproject.embedded.downloads import Download
from memoryproject.embedded.errors import StartupError, exit_on_error
from memoryproject.embedded.starter.service import StarterModelService
from memoryproject.embedded.stores import run_stores
from memoryproject.embedded.supervision import RetryingDownload, SupervisedProcess, stop_processes

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]

SupervisedTask = SupervisedProcess | RetryingDownload | StarterModelService


@exit_on_error("run", "Check DATA_DIR and CACHE_DIR.")
def run_server(only_models: bool) -> None:
    start_tasks = _start_models if only_models else _start_all_services
    console = Console()
    # A pool would block on a dead Postgres, and this process is the one that must restart it.
    del connection.settings_dict["OPTIONS"]["pool"]
    for signal_number in STOP_SIGNALS:
        # Under nohup, SIGHUP stays ignored.
        if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _handle_stop_signal)
    # make forwards SIGTERM but not SIGKILL, which would leave this process orphaned.
    parent_pid = os.getppid()
    is_parent_make = _is_make(parent_pid)
    # The DATA_DIR lock is released first, so a server started during shutdown waits instead of failing.
    with suppress(KeyboardInterrupt), ExitStack() as stack, locks.lock_data_directory(settings.DATA_DIR):
        tasks = start_tasks(stack, console, stack.enter_context(locks.lock_child_processes(settings.DATA_DIR)))
        console.print_line(build_banner())
        while not is_parent_make or os.getppid() == parent_pid:
            for task in tasks:
                task.poll_process()
            time.sleep(0.2)
    console.print_line("Stopped.")


def _is_make(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).name() in {"make", "gmake", "gnumake"}
    return False


def _handle_stop_signal(*_: Any) -> None:
    # Under make, one Ctrl-C can be delivered twice, and the second must not abort the graceful shutdown.
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: None)
    raise KeyboardInterrupt


def _start_all_services(stack: ExitStack, console: Console, lock_fd: int) -> list[SupervisedTask]:
    data_dir = settings.DATA_DIR
    locks.check_port(settings.BIND, settings.PORT)
    _check_broker()
    database, broker = not settings.DATABASE_URL, not settings.REDIS_URL
    stores = run_stores(data_dir, durable=True, database=database, broker=broker, lock_fd=lock_fd)
    store_processes = stack.enter_context(stores)
    stack.callback(connection.close)
    _apply_migrations()

    web_server = application.build_web_server(settings.BIND, settings.PORT, data_dir / "logs")
    workers = application.build_workers(data_dir / "logs", settings.BACKGROUND_MODEL_CALLS)
    model_tasks = _start_models(stack, console, lock_fd)
    stack.callback(stop_processes, [web_server, *workers])
    web_server.start(lock_fd)
    # Workers start on the first poll, so that they do not slow down the start of the web server.
    web_server.wait_until_ready()
    children = [*store_processes, web_server, *workers]
    return [*(SupervisedProcess(child, console, lock_fd) for child in children), *model_tasks]


def _start_models(stack: ExitStack, console: Console, lock_fd: int) -> list[SupervisedTask]:
    embedder = Download("embedder", ["memoryproject", "fetch_embedder"], settings.DATA_DIR)
    starter = StarterModelService(console, lock_fd)
    stack.callback(embedder.child.stop)
    stack.callback(starter.stop)
    # Poll immediately, so that the first page can already show the model's status.
    starter.poll_process()
    return [RetryingDownload(embedder, console, lock_fd), starter]


def _check_broker() -> None:
    if settings.REDIS_URL:
        from kombu import Connection
        from kombu.exceptions import OperationalError

        try:
            with Connection(settings.REDIS_URL, transport_options={"socket_connect_timeout": 5}) as broker:
                broker.ensure_connection(max_retries=0)
        except (OperationalError, KeyError, ValueError) as error:
            raise StartupError(f"Cannot reach the Redis that REDIS_URL names: {error}") from error


def _apply_migrations() -> None:
    connection.ensure_connection()
    try:
        call_command("migrate", interactive=False, skip_checks=True, stdout=io.StringIO())
    except Error as error:
        raise StartupError(f"Cannot migrate the database: {' '.join(str(error).split())}") from error
