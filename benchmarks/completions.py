"""Measures the time that /v1/chat/completions adds to the first token: python -m benchmarks.completions DATA

Each request resends a history of 200 messages in the large account of `benchmarks.recall.scale`, without a chat id.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import median, quantiles

from django.db import connection

from tests.support.server import Server
from tests.support.standin import StandIn

from .recall.environment import print_metrics, setup_temporary_django
from .recall.sets import History, read_sets

HISTORY_LENGTH, WARMUP_COUNT = 200, 3
# The workers index each turn while the user types the next.
TYPING_SECONDS = 0.5


def time_first_token(client, model: StandIn, messages: list[dict[str, str]]) -> tuple[float, str]:
    """Append the reply to `messages`. Return the added milliseconds and the id of the stored chat."""
    model.default = f"This is reply {time.time_ns()}, which no other chat has."
    body = json.dumps({"model": "memoryproject", "messages": messages, "stream": True})
    model.requests.clear()
    client.connection.close()
    start_time, first_token_time = time.perf_counter(), 0.0
    client.connection.request("POST", "/v1/chat/completions", body, client.headers)
    response = client.connection.getresponse()
    for line in response:
        if not first_token_time and b'"content": "This' in line:
            first_token_time = time.perf_counter()
    if not first_token_time:
        raise SystemExit(f"The completion returned {response.status} and no text.")
    messages.append({"role": "assistant", "content": model.default})
    model_request = next(request for request in model.requests if "stream" in request.body and not request.schema)
    model_seconds = model_request.response_started_at - model_request.received_at
    return 1000 * (first_token_time - start_time - model_seconds), response.headers["X-Memory-Conversation"]


def measure_turns(histories: list[History], server: Server, model: StandIn, turn_count: int) -> dict[str, float]:
    from conversations.models import Version
    from memoryproject.accounts.models import User

    from .everything.chat_timings import disable_garbage_collection
    from .recall.client import Client
    from .recall.large_accounts import generate_chats

    client = Client(server.port, User.objects.get(username="large"))
    chat = next(generate_chats(histories, HISTORY_LENGTH))
    # The suffix keeps a repeated run from continuing the chat of an earlier one.
    messages = [{"role": line["role"], "content": f"{line['content']} ({time.time_ns()})"} for line in chat]
    questions = [question["text"] for history in histories for question in history["questions"]]
    messages.append({"role": "user", "content": questions.pop()})
    first_request_ms, chat_id = time_first_token(client, model, messages)
    client.wait_until_indexed()
    durations: dict[str, list[float]] = {"new_turn": [], "swipe": []}
    with disable_garbage_collection():
        for turn_index in range(WARMUP_COUNT + turn_count):
            messages = [*messages[1 - HISTORY_LENGTH :], {"role": "user", "content": questions.pop()}]
            for kind, kind_durations in durations.items():
                messages = messages[:-1] if kind == "swipe" else messages
                time.sleep(TYPING_SECONDS)
                milliseconds, matched_chat_id = time_first_token(client, model, messages)
                if matched_chat_id != chat_id:
                    raise SystemExit(f"A {kind} was stored in chat {matched_chat_id}, and not in chat {chat_id}.")
                kind_durations += [milliseconds] * (turn_index >= WARMUP_COUNT)
    replies = Version.objects.filter(message__conversation=chat_id, generation__isnull=False)
    metrics = {
        "account_messages": client.owner.messages.count(),
        "memories_a_reply_median": median(len(reply.memories) for reply in replies),
        "replies_with_memory_left_out": sum(bool(reply.skipped_sources) for reply in replies),
        "cold_request_storing_history_ms": first_request_ms,
    }
    for kind, values in durations.items():
        metrics |= {f"{kind}_median_ms": median(values), f"{kind}_p95_ms": quantiles(values, n=20)[-1]}
    return metrics


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a recall data set, whose sentences and questions are used")
    parser.add_argument("--largest", type=int, default=100_000, help="messages in the account")
    parser.add_argument("--turns", type=int, default=60, help="the number of timed turns, each with one swipe")
    parser.add_argument("--keep", type=Path, help="keep the accounts here, or reuse those built here before")
    arguments = parser.parse_args()
    sets = read_sets(arguments.data)
    source_histories = sets.get("locomo") or next(iter(sets.values()))
    with setup_temporary_django(arguments.keep) as data_dir:
        from .recall.large_accounts import ensure_accounts

        ensure_accounts(source_histories, data_dir, arguments.largest)
        connection.close()
        connection.close_pool()  # Its connections were to the Postgres process that built the accounts.
        with StandIn() as standin, Server(data_dir, standin.env | {"MAX_REPLIES_A_MINUTE": 10_000}) as running_server:
            results = measure_turns(source_histories, running_server, standin, arguments.turns)
            print_metrics("Time added to the first token, with a target of 100 ms at p95", results)
