"""Measure storage, latency and memory as an account grows. Import this module after `django.setup()`."""

import random
import time
from itertools import chain, islice
from statistics import median, quantiles
from typing import Any

from django.conf import settings
from django.db import connection
from django.test import override_settings

from conversations import memory
from conversations.actions.chats import create_conversation
from conversations.prompt.retrieval import compute_slot_budgets, retrieve_memories
from memoryproject.accounts.models import User
from memoryproject.core.interpreter import tune_interpreter
from tests.support.server import Server

from .client import Client
from .comparison import Metrics, time_calls
from .large_accounts import Chat, generate_chats
from .sets import History

QUESTION_COUNT, LONG_MESSAGE_COUNT, REPLY_COUNT = 200, 60, 40
IDLE_SECONDS = 20


def measure_storage(histories: list[History], port: int) -> Metrics:
    """Measure the size of 1,000 messages in an empty database, including the dead rows of finished jobs."""
    initial_sizes, client = _query_table_sizes(), Client(port)
    for chat in islice(generate_chats(histories, 50), 20):
        client.store_conversation(chat)
    client.wait_until_indexed()
    index_bytes, total_bytes = (
        size - initial_size for size, initial_size in zip(_query_table_sizes(), initial_sizes, strict=True)
    )
    return {"index_mb_for_1000": index_bytes / 1e6, "all_tables_mb_for_1000": total_bytes / 1e6}


def _query_table_sizes() -> tuple[int, int]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT sum(size) FILTER (WHERE relname LIKE 'recall%')::bigint, sum(size)::bigint"
            " FROM pg_stat_user_tables, pg_total_relation_size(relid) size"
        )
        return cursor.fetchone()


def measure_account(name: str, histories: list[History], port: int) -> tuple[str, Metrics]:
    """Return a title and the latency metrics of the account `name` from `large_accounts`."""
    questions = [question["text"] for history in histories for question in history["questions"]]
    questions = random.Random(0).sample(questions, min(QUESTION_COUNT, len(questions)))
    long_messages = [
        *map(_build_long_message, questions[:LONG_MESSAGE_COUNT], generate_chats(histories, 6), strict=False)
    ]
    client = Client(port, User.objects.get(username=name))
    metrics = _summarize_durations("search", time_calls(client.search, questions)[1])
    metrics |= _summarize_durations("memory", _time_retrieval(client.owner, questions))
    metrics |= _summarize_durations("memory_long_message", _time_retrieval(client.owner, long_messages))
    return f"{client.owner.messages.count():,} messages, beside {User.objects.count() - 1:,} other accounts", metrics


def _build_long_message(question: str, chat: Chat) -> str:
    """Return a message of about 1,000 characters with `question` in the middle."""
    texts = [message["content"] for message in chat]
    return " ".join([*texts[:3], question, *texts[3:]])


def measure_idle_memory(name: str, histories: list[History], server: Server) -> Metrics:
    """Chat in the account `name`, which uses the embedder in every process, and then measure the server's PSS."""
    client = Client(server.port, User.objects.get(username=name))
    path = f"/api/conversations/{client.call('POST', '/api/conversations', {'title': 'Benchmark'})['id']}"
    for message in next(generate_chats(histories, REPLY_COUNT)):
        client.call("POST", f"{path}/messages", {"content": message["content"]})
    client.wait_until_indexed()
    time.sleep(IDLE_SECONDS)
    metrics = {"idle_memory_mb": server.measure_memory_mb()}
    Client(server.port, client.owner).call("DELETE", path)
    return metrics


# With the usual deadline, a slow source would be cut off and not measured.
@override_settings(MEMORY_DEADLINE_SECONDS=60)
def _time_retrieval(owner: User, queries: list[str]) -> list[float]:
    """Time retrieval from all memory sources for each query, as for a reply but without the prefetch."""
    tune_interpreter()
    sources = memory.get_memory_sources()
    chat, token_budgets = create_conversation(owner)[0], compute_slot_budgets(sources, settings.CHAT_CONTEXT_TOKENS)

    def retrieve_for(text: str) -> Any:
        turn = memory.RetrievalContext(owner, chat, None, [text], 0, 1, settings.MEMORY_MAX_RESULTS)
        return retrieve_memories(sources, turn, token_budgets)

    retrieve_for(queries[-1])  # The first call loads the models, as a server does before its first reply.
    results_by_query, durations = time_calls(retrieve_for, queries)
    results = chain.from_iterable(results_by_query)
    if errors := {(result.source.name, result.failure) for result in results if result.failure}:
        raise SystemExit(f"Memory was left out of a reply: {errors}")
    return durations


def _summarize_durations(name: str, durations: list[float]) -> Metrics:
    return {f"{name}_median_ms": 1000 * median(durations), f"{name}_p95_ms": 1000 * quantiles(durations, n=20)[-1]}
