"""Time the most frequent chat operations in each account's longest conversations."""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from django.conf import settings

from tests.support.server import Server
from tests.support.standin import StandIn

from .accounts import generate_text
from .timed_client import RUN_COUNT, TimedClient

_PREWARM_SQL = """
    SELECT pg_prewarm(oid, 'read') FROM pg_class
    WHERE relkind IN ('r', 'i') AND relname ~ '^(recall_|passage_|vector_|facts?_)' ORDER BY pg_relation_size(oid) DESC
"""


@contextmanager
def disable_garbage_collection() -> Iterator[None]:
    """Exclude this process's full collections (100 ms each) from the timings: it runs the client and the model."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def warm_indexes(server: Server) -> None:
    """Load the search tables and indexes into the page cache, as for an account in active use."""
    with server.connect() as database:
        database.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        database.execute(_PREWARM_SQL)
        database.execute("DROP EXTENSION pg_prewarm")


def evict_database_files(server: Server) -> None:
    """Evict the database files from the page cache, where copying may have left them."""
    os.sync()
    for path in (server.data_dir / "postgres" / "base").glob("*/*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@disable_garbage_collection()
def time_first_tokens(client: TimedClient, model: StandIn, cold: bool) -> None:
    client.get("/")
    csrf_headers = {"X-CSRFToken": client.cookies[settings.CSRF_COOKIE_NAME]}
    for kind, pk in [("group", client.ids["chats"]), ("assistant", client.ids["assistant"])]:
        for interface in ["API", "page"]:
            (evict_database_files if cold else warm_indexes)(client.server)
            durations = client.durations[f"first token: {kind} chat, {interface}"]
            for turn in range(RUN_COUNT + 2):
                body = {
                    "content": f"What did we decide about the {generate_text(6).lower()[:-1]}?",
                    "stream": True,
                    "remembers": "on",
                }
                request = {"json": body} if interface == "API" else {"data": body, "headers": csrf_headers}
                url = f"/api/conversations/{pk}/messages" if interface == "API" else f"/chats/{pk}/send"
                start_time, first_token_time = time.perf_counter(), 0.0
                with client.stream("POST", url, **request) as events:
                    for line in events.raise_for_status().iter_lines():
                        first_token_time = first_token_time or (
                            line in ("event: delta", "event: rendered") and time.perf_counter()
                        )
                model_request = next(
                    recorded
                    for recorded in model.requests
                    if recorded.received_at > start_time and not recorded.schema_name
                )
                if turn > 1:
                    durations.append(
                        first_token_time - start_time - (model_request.response_started_at - model_request.received_at)
                    )
                time.sleep(0.5)  # Simulate typing time, during which the workers catch up.


def time_message_changes(client: TimedClient) -> None:
    old_messages = iter(client.call("GET", f"/api/conversations/{client.ids['chats']}/messages?limit=1000")["results"])
    message_url, version_numbers = f"/api/messages/{next(old_messages)['id']}", cycle([0, 1])
    client.time_repeatedly(
        "one message: edit", lambda: client.call("PATCH", message_url, json={"content": generate_text(20)})
    )
    client.time_repeatedly(
        "one message: swipe", lambda: client.call("PATCH", message_url, json={"version": next(version_numbers)})
    )
    client.time_repeatedly(
        "one message: delete", lambda: client.call("DELETE", f"/api/messages/{next(old_messages)['id']}")
    )


def time_fork_and_delete(client: TimedClient) -> None:
    # A new conversation, because the other timings need the longest one.
    history = [{"role": "user", "content": f"The mill, on day {day}"} for day in range(client.ids["length"])]
    conversation = client.call("POST", "/api/conversations", json={"messages": history})
    client.wait_until_indexed()
    last_message_url = f"/api/messages/{conversation['messages'][-1]['id']}"
    fork = client.time_once("whole chat: fork", lambda: client.call("POST", f"{last_message_url}/fork"))
    client.wait_until_indexed()
    client.time_once("whole chat: delete", lambda: client.call("DELETE", f"/api/conversations/{conversation['id']}"))
    client.call("DELETE", f"/api/conversations/{fork['id']}")
