"""A cache of SDK clients, one for each event loop and server, so that HTTP connections are reused."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any

import httpx2
from django.conf import settings

from ..catalog import Server, ServerKind
from ..errors import ModelError

LIST_MODELS_TIMEOUT_SECONDS = 20
# Created at import time, which is outside the event loop.
_SSL_CONTEXT = httpx2.create_ssl_context()
_KEEPALIVE_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=60)
# llama.cpp closes the connection after each stream without notice, and reconnecting to a local server is cheap.
_NO_KEEPALIVE_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
_clients: dict[tuple[asyncio.AbstractEventLoop, Server], tuple[Any, AsyncGenerator[None]]] = {}


async def get_client[Client](server: Server, client_class: Callable[..., Client]) -> Client:
    if server.key is None:
        raise ModelError(
            f"The key for {server.host} was stored under another SECRET_KEY. "
            "Staff can enter it again under Settings, Models.",
            code="model_key_unreadable",
        )
    cache_key = (asyncio.get_running_loop(), server)
    if cache_key not in _clients:
        http_client = _build_http_client(server)
        client = client_class(
            # With an empty `api_key`, an SDK would send the key from the environment.
            api_key=server.key or "none",
            base_url="http://localhost/v1" if server.is_starter else server.url,
            http_client=http_client,
            # ModelCall retries instead, because the SDKs obey Retry-After without an upper bound.
            max_retries=0,
        )
        finalizer = _close_on_loop_shutdown(cache_key, http_client)
        _clients[cache_key] = client, finalizer
        await anext(finalizer)
    return _clients[cache_key][0]


def _build_http_client(server: Server) -> httpx2.AsyncClient:
    is_remote = server.kind in (ServerKind.CLAUDE, ServerKind.OPENROUTER) or server.url.startswith("https:")
    limits = _KEEPALIVE_LIMITS if is_remote else _NO_KEEPALIVE_LIMITS
    transport = None
    if server.is_starter:
        transport = httpx2.AsyncHTTPTransport(uds=server.url, verify=_SSL_CONTEXT, limits=limits)
    # Following a redirect would send the key and the prompt to a host that staff did not configure.
    return httpx2.AsyncClient(follow_redirects=False, verify=_SSL_CONTEXT, limits=limits, transport=transport)


def build_timeout(seconds: float | None = None) -> httpx2.Timeout:
    return httpx2.Timeout(seconds or settings.MODEL_READ_TIMEOUT_SECONDS, connect=10)


async def _close_on_loop_shutdown(cache_key: Any, http_client: httpx2.AsyncClient) -> AsyncGenerator[None]:
    # An event loop has no shutdown hook, but it closes its suspended async generators when it shuts down.
    try:
        yield
    finally:
        del _clients[cache_key]
        await http_client.aclose()
