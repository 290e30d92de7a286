"""Run the product and mem0 on the same data sets. Import this module after `django.setup()`."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import mean, median
from typing import Any

from django.conf import settings

from memoryproject.search import embedder
from usermemory.service import MemoryService

from .client import RESULT_LIMIT, Client
from .sets import History, compute_recall

Metrics = dict[str, float]


def time_calls(function: Callable[[str], Any], texts: Iterable[str]) -> tuple[list[Any], list[float]]:
    results, durations = [], []
    for text in texts:
        start_time = time.perf_counter()
        results.append(function(text))
        durations.append(time.perf_counter() - start_time)
    return results, durations


def run_product(histories: list[History], port: int) -> Metrics:
    runs = [_run_history(history, Client(port)) for history in histories]
    return _compute_metrics(histories, runs) | {
        "search_in_process_ms": 1000 * median(seconds for run in runs for seconds in run["in_process"]),
    }


def _run_history(history: History, client: Client) -> dict[str, Any]:
    keys, start_time = {}, time.perf_counter()
    for messages in history["conversations"]:
        keys.update(zip(client.store_conversation(messages), (message["key"] for message in messages), strict=True))
    client.wait_until_indexed()
    index_seconds = time.perf_counter() - start_time
    texts = [question["text"] for question in history["questions"]]
    result_ids, durations = time_calls(client.search, texts)
    _, in_process_durations = time_calls(
        lambda text: MemoryService(client.owner).search_messages(text, RESULT_LIMIT), texts
    )
    return {
        "index_seconds": index_seconds,
        "found": [[keys[pk] for pk in ids] for ids in result_ids],
        "seconds": durations,
        "in_process": in_process_durations,
    }


def run_peer(histories: list[History], python: Path) -> Metrics:
    file = settings.DATA_DIR / "set.json"
    file.write_text(json.dumps(histories))
    command = [python, "-P", Path(__file__).with_name("peer.py"), file, embedder.get_model_directory()]
    environment = os.environ | {"MEM0_DIR": str(settings.DATA_DIR / "mem0")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode:
        raise SystemExit(f"mem0 failed:\n{result.stderr[-2000:]}")
    return _compute_metrics(histories, json.loads(result.stdout.splitlines()[-1]))


def _compute_metrics(histories: list[History], runs: list[dict[str, Any]]) -> Metrics:
    rankings = [
        (result_keys, question["evidence"])
        for history, run in zip(histories, runs, strict=True)
        for result_keys, question in zip(run["found"], history["questions"], strict=True)
    ]
    message_count = sum(len(messages) for history in histories for messages in history["conversations"])
    return {
        **{f"recall@{depth}": mean(compute_recall(depth, *ranking) for ranking in rankings) for depth in (3, 10)},
        "search_ms": 1000 * median(seconds for run in runs for seconds in run["seconds"]),
        "indexed_a_second": message_count / sum(run["index_seconds"] for run in runs),
    }
