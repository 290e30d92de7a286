"""Loads the models on a web process's first request, so that loading does not count against a reply's deadline."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from threading import Lock
from typing import Any

from django.core.signals import request_started
from django.dispatch import receiver

from memoryproject.search import embedder
from memoryproject.search.ranking.intent import load_intent_model
from memoryproject.search.ranking.network import load_ranker_weights
from memoryproject.search.text.small_talk import load_small_talk_weights
from usermemory.timeline import intents

WARMUP_TIMEOUT_SECONDS = 20
_start_lock = Lock()


@receiver(request_started)
def warm_up(scope: dict[str, Any] | None = None, **kwargs: Any) -> None:
    """Start loading. A POST, which may request a reply, also waits for it to finish."""
    if not scope or scope["path"] == "/healthz" or not embedder.is_ready():
        return
    with _start_lock:
        future = _start_loading()
    if wait([future], WARMUP_TIMEOUT_SECONDS if scope["method"] == "POST" else 0).done:
        request_started.disconnect(warm_up)


@cache
def _start_loading() -> Future[None]:
    return ThreadPoolExecutor(1, "warmup").submit(_load_models)


def _load_models() -> None:
    load_ranker_weights()
    load_intent_model()
    load_small_talk_weights()
    if model := embedder.load_embedder():
        model.embed("The first run is the slowest.")
        intents.load_weights(model)
