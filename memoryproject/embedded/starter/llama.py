"""Command lines and the health check of llama-server."""

import http.client
import os
import socket
from pathlib import Path

import psutil
from django.conf import settings

from memoryproject import paths
from memoryproject.embedded.application import get_health_status
from memoryproject.embedded.process import ManagedProcess
from memoryproject.embedded.programs import LLAMA_BUNDLE


def build_reply_server(model_path: Path, quantize_keys: bool) -> ManagedProcess:
    # An evicted chat's KV cache is kept in --cache-ram. With a similarity above 0, that cache is bypassed
    # whenever the previous prompt shares a prefix with the new one.
    cache_options = ["--cache-ram", "512", "--slot-prompt-similarity", "0"]
    return _build_server("llama.cpp", model_path, settings.STARTER_SOCKET, quantize_keys, cache_options)


def build_background_server(model_path: Path, quantize_keys: bool) -> ManagedProcess:
    """Return a second server for background calls. On a shared server, a reply would wait for the current batch.

    Both servers map the same model file, and this one frees its memory when idle.
    """
    memory_options = ["--cache-ram", "0", "--no-repack", "--no-warmup", "--sleep-idle-seconds", "15"]
    socket_path = paths.get_background_socket(settings.DATA_DIR)
    child = _build_server("llama.cpp for background work", model_path, socket_path, quantize_keys, memory_options)
    child.command = ["nice", "-n", "5", *child.command]
    return child


def _build_server(
    name: str, model_path: Path, socket_path: Path, quantize_keys: bool, extra_flags: list[str]
) -> ManagedProcess:
    options = {
        "--model": model_path,
        "--host": socket_path,
        "--ctx-size": settings.STARTER_CONTEXT_TOKENS,
        "--threads": settings.STARTER_THREADS or _choose_thread_count(),
        "--parallel": 1,
        # A cancelled request stops only between batches, and smaller batches process prompts much more slowly.
        "--batch-size": 64,
        # conda-forge's build has no float16 instructions. Avoiding float16 triples the generation speed.
        "--flash-attn": "off",
        "--cache-type-k": "q8_0" if quantize_keys else "f32",
        "--cache-type-v": "f32",
        # On a CPU, reasoning would delay the first token by minutes.
        "--reasoning": "off",
    }
    # llama-server's errors quote prompts and completions, so logging is disabled.
    flags = ["--log-disable", "--no-slots", "--no-ui", "--offline", *extra_flags]
    program = LLAMA_BUNDLE.prefix(settings.CACHE_DIR) / "bin" / "llama-server"
    return ManagedProcess(
        name,
        [program, *(str(argument) for option in options.items() for argument in option), *flags],
        settings.DATA_DIR / "logs" / "llama.log",
        grace_seconds=1,
        # LLAMA_* variables meant for the operator's own llama.cpp could set an API key or open a network port.
        options={"env": {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}},
        before_start=lambda: socket_path.unlink(missing_ok=True),
        is_ready=lambda: _is_healthy(socket_path),
    )


def _choose_thread_count() -> int:
    # The threads synchronize at every step, so one that shares a core slows down all of them.
    available_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    physical_count = psutil.cpu_count(logical=False) or available_count
    return max(1, min(8, physical_count - 1, available_count - 1))


def _is_healthy(socket_path: Path) -> bool:
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.settimeout(1)
        return connection.sock.connect_ex(str(socket_path)) == 0 and get_health_status(connection, "/health") == 200
