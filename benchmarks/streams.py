"""Run many concurrent reply streams on one web process, and time other pages during them.

python -m benchmarks.streams [--streams 500] [--rate 10] [--seconds 30]

All requests start together. The model streams slowly until every stream is open and then at the full rate, so the
streams overlap even on a slow machine.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

import psutil

from tests.support.server import Server, wait_until
from tests.support.standin import StandIn

MAX_PAGE_MS = 200
SLOW_EVENT_INTERVAL_SECONDS = 2
CSRF_TOKEN = "a" * 32
CREATE_ACCOUNTS_SCRIPT = """
import json
from django.test import Client
from conversations.actions.chats import create_conversation
from conversations.actions.history import MessageDraft
from conversations.models import Version
from memoryproject.accounts.actions import issue_token
from memoryproject.accounts.models import User
for number in range({count}):
    user, browser = User.objects.create(username=f"user{{number}}"), Client()
    browser.force_login(user, "django.contrib.auth.backends.ModelBackend")
    for title, count in [("Earlier", 2), ("Now", 0 if number else 20)]:
        versions = [Version(content=f"I counted **{{n + 2}} sacks** at the mill.") for n in range(count)]
        drafts = [MessageDraft(role, [text]) for role, text in zip(["user", "assistant"] * count, versions)]
        chat, _ = create_conversation(user, drafts=drafts, title=title)
    session = browser.cookies["memoryproject_session"].value
    print(json.dumps({{"token": issue_token(user, "Load")[1], "session": session, "chat": chat.pk}}))
"""


@dataclass
class Stream:
    start_time: float
    first_token_time: float = 0
    end_time: float = 0
    max_gap_seconds: float = 0
    error: str = ""


def build_reply(word_count: int) -> str:
    sentence = "*She* counted the sacks again, and the mill wheel turned.".split()  # noqa: SIM905
    return " ".join(sentence[n % 10] + "\n\n" * (n % 50 == 49) for n in range(word_count - 1)) + " Finis."


def run_model(word_count: int, pipe: Any) -> None:
    """Run the stand-in. It needs its own process, so that its threads do not distort the clients' timings."""
    with StandIn() as model:
        model.default = build_reply(word_count)
        model.queue_reply("Ready.", prompt_contains="Warm up")
        pipe.send(model.env)
        while True:
            model.delay = pipe.recv()


def build_headers(account: dict[str, Any], as_page: bool) -> dict[str, str]:
    if not as_page:
        return {"Authorization": f"Bearer {account['token']}", "Content-Type": "application/json"}
    cookie = f"memoryproject_session={account['session']}; memoryproject_csrf={CSRF_TOKEN}"
    return {"Cookie": cookie, "X-CSRFToken": CSRF_TOKEN, "Content-Type": "application/x-www-form-urlencoded"}


async def consume_stream(port: int, account: dict[str, Any], as_page: bool, text: str, stream: Stream) -> None:
    if as_page:
        path, body = f"/chats/{account['chat']}/send", urlencode({"content": text, "remembers": "on"})
    else:
        path, body = f"/api/conversations/{account['chat']}/messages", json.dumps({"content": text, "stream": True})
    # HTTP/1.0 has no chunks, so the client needs no parser and leaves the cores to the server.
    headers = build_headers(account, as_page) | {"Host": "127.0.0.1", "Content-Length": str(len(body))}
    lines = [f"POST {path} HTTP/1.0", *(f"{name}: {value}" for name, value in headers.items()), "", body]
    received, last_data_time = bytearray(), 0.0
    try:
        async with asyncio.timeout(600):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with closing(writer):
                writer.write("\r\n".join(lines).encode())
                while data := await reader.read(2**20):
                    received += data
                    now = time.monotonic()
                    stream.max_gap_seconds = max(stream.max_gap_seconds, now - last_data_time)
                    if not stream.first_token_time and (b"event: delta" in received or b"event: rendered" in received):
                        stream.first_token_time = now
                    last_data_time = now
    except OSError as error:
        stream.error = repr(error)
    stream.end_time = time.monotonic()
    last_event = received.rpartition(b"event: ")[2]
    if not (last_event.startswith((b"done", b"ended")) and b"Finis." in last_event):
        stream.error = stream.error or f"{received[:12].decode()} … {received[-200:].decode()}"


def time_pages(
    port: int, account: dict[str, Any], stop_event: threading.Event, timings: list[tuple[float, float]]
) -> None:
    paths = [f"/chats/{account['chat']}", "/chats", "/characters", "/api/conversations", "/api/memory/search?q=mill"]
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        while True:
            for path in paths:
                start_time = time.monotonic()
                connection.request("GET", path, headers=build_headers(account, not path.startswith("/api/")))
                response = connection.getresponse()
                response.read()
                timings.append(
                    (start_time, (time.monotonic() - start_time) * 1000 if response.status == 200 else float("inf"))
                )
                time.sleep(0.1)
            if stop_event.is_set():
                return


async def measure_streams(
    server: Server, accounts: list[dict[str, Any]], set_event_interval: Callable[[float], None], rate: float
) -> bool:
    reader, *writers = accounts
    web_process, stop_event, timings = server.find_child("granian").children()[-1], threading.Event(), []
    pages_task = asyncio.create_task(asyncio.to_thread(time_pages, server.port, reader, stop_event, timings))
    set_event_interval(SLOW_EVENT_INTERVAL_SECONDS)
    await asyncio.sleep(3)
    streams, question = [Stream(time.monotonic()) for _ in writers], "How many sacks did I count at the mill?"
    streams_future = asyncio.gather(
        *(consume_stream(server.port, account, n % 2 == 0, question, streams[n]) for n, account in enumerate(writers))
    )
    await poll_until(lambda: all(stream.first_token_time or stream.end_time for stream in streams))
    set_event_interval(1 / rate)
    await asyncio.sleep(SLOW_EVENT_INTERVAL_SECONDS)
    for stream in streams:
        stream.max_gap_seconds = 0
    print(f"All are open on process {web_process.pid}", flush=True)
    web_process.cpu_percent()
    await poll_until(lambda: any(stream.end_time for stream in streams))
    cpu_percent, megabytes = web_process.cpu_percent(), web_process.memory_info().rss / 1e6
    print(f"Web process while streaming: {cpu_percent:.0f}% of a core, {megabytes:.0f} MB")
    gaps_ms = [1000 * stream.max_gap_seconds for stream in streams]
    print(f"Longest gap between a stream's events, ms: {format_distribution(gaps_ms)}")
    await streams_future
    stop_event.set()
    await pages_task
    return print_report(streams, timings)


async def poll_until(condition: Callable[[], bool]) -> None:
    while not condition():
        await asyncio.sleep(0.1)


def prepare_accounts(server: Server, count: int) -> list[dict[str, Any]]:
    assert server.manage("fetch_embedder").returncode == 0
    result = server.manage("shell", "-v0", "-c", CREATE_ACCOUNTS_SCRIPT.format(count=count + 1))
    assert result.returncode == 0, result.stderr
    accounts = [json.loads(line) for line in result.stdout.splitlines()]
    wait_until(lambda: not server.query("SELECT 1 FROM recall_indexjob LIMIT 1"), 600)
    asyncio.run(consume_stream(server.port, accounts[0], True, "Warm up, and tell me about the mill.", Stream(0)))
    stop_event = threading.Event()
    stop_event.set()
    time_pages(server.port, accounts[0], stop_event, [])
    return accounts


def format_distribution(values: list[float]) -> str:
    sorted_values = sorted(values) or [0]
    p95 = sorted_values[int(len(sorted_values) * 0.95)]
    return f"median {statistics.median(sorted_values):.0f}, p95 {p95:.0f}, worst {sorted_values[-1]:.0f}"


def print_report(streams: list[Stream], timings: list[tuple[float, float]]) -> bool:
    errors = [stream.error for stream in streams if stream.error]
    start_time = min(stream.start_time for stream in streams)
    all_open_time = max(stream.first_token_time for stream in streams)
    # The model finishes all streams together, shortly before the first one is reported as done.
    first_end_time = min(stream.end_time for stream in streams) - 2
    print(f"{len(streams)} streams, {len(errors)} errors, all open together for {first_end_time - all_open_time:.0f} s")
    print(*errors[:3], sep="\n", end="\n" if errors else "")
    latencies = [stream.first_token_time - stream.start_time for stream in streams if stream.first_token_time]
    print(f"First token, ms: {format_distribution([1000 * latency for latency in latencies])}")
    print(f"The last ended {max(stream.end_time for stream in streams) - all_open_time:.0f} s after all were open")
    phases = {
        "before": (0, start_time - 1),
        "while they open": (start_time, all_open_time),
        "while all are open": (all_open_time, first_end_time),
    }
    for name, (start, stop) in (phases | {"while they end": (first_end_time, float("inf"))}).items():
        durations = [ms for request_time, ms in timings if start <= request_time < stop]
        print(f"{len(durations)} other pages {name}, ms: {format_distribution(durations)}")
    open_phase_durations = [ms for request_time, ms in timings if all_open_time <= request_time < first_end_time]
    return not errors and bool(open_phase_durations) and max(open_phase_durations) < MAX_PAGE_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=500, help="half through the chat page, half through the API")
    parser.add_argument("--rate", type=float, default=10, help="events a second that the model sends on each")
    parser.add_argument("--seconds", type=float, default=30, help="how long it writes at that rate")
    options = parser.parse_args()
    pipe, child_pipe = multiprocessing.Pipe()
    word_count = int(options.rate * options.seconds)
    multiprocessing.Process(target=run_model, args=(word_count, child_pipe), daemon=True).start()
    with tempfile.TemporaryDirectory() as directory, Server(directory, pipe.recv()) as server:
        accounts = prepare_accounts(server, options.streams)
        passed = asyncio.run(measure_streams(server, accounts, pipe.send, options.rate))
        [(complete_count, degraded_count)] = server.query("""
            SELECT count(*) FILTER (WHERE content LIKE '%Finis.' AND status = 'complete'),
                count(*) FILTER (WHERE generation->'left_out' <> '[]')
            FROM conversations_version
        """)
        print(f"Stored whole: {complete_count}. Written without some memory: {degraded_count}.")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores")
    sys.exit(not passed or complete_count != options.streams)


if __name__ == "__main__":
    main()
