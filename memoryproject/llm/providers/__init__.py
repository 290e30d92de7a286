"""Lazy loading of the provider modules. Importing `claude` or `compatible` imports its SDK, which takes seconds."""

import asyncio
import threading
from importlib import import_module
from typing import Any

from ..catalog import Server, ServerKind
from .base import Provider

_loaded_modules: dict[str, Any] = {}
_preloaded_names: set[str] = set()


def load_provider(server: Server) -> Provider:
    module_name = _get_module_name(server)
    if module_name not in _loaded_modules:
        _loaded_modules[module_name] = import_module(f"{__name__}.{module_name}")
    return _loaded_modules[module_name]


async def aload_provider(server: Server) -> Provider:
    return _loaded_modules.get(_get_module_name(server)) or await asyncio.to_thread(load_provider, server)


def preload_provider(server: Server) -> None:
    """Import the SDK for `server` in a background thread, so that the first reply does not wait for the import."""
    if (module_name := _get_module_name(server)) not in _preloaded_names:
        _preloaded_names.add(module_name)
        threading.Thread(target=load_provider, args=[server], name="preload-provider").start()


def _get_module_name(server: Server) -> str:
    return "claude" if server.kind == ServerKind.CLAUDE else "compatible"
