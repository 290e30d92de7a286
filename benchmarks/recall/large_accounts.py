"""Builds large accounts in about the time that indexing their words takes. Import this module after `django.setup()`.

Embedding 100,000 messages would take half an hour, so each vector is the normalised sum of its text's token vectors.
Such vectors cost the same to search, but say nothing about accuracy.
"""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import batched, islice
from pathlib import Path

import numpy as np
from django.db import connection
from django.test import override_settings

from conversations.witnesses import ASSISTANT_WITNESS
from memoryproject.accounts.models import User
from memoryproject.core.bulk import copy_rows
from memoryproject.embedded.stores import run_stores
from memoryproject.search import embedder
from memoryproject.search.text.passages import split_sentences
from memoryproject.search.vectors import format_signs, scale_vector
from tests.support.cluster import copy_migrated_cluster
from usermemory.facts.index import index_facts
from usermemory.facts.models import Fact
from usermemory.learning.models import Job
from usermemory.profile.actions import replace_fields
from usermemory.recall.actions import add_document
from usermemory.recall.index.texts import load_passage_texts
from usermemory.recall.models import SearchIndex, Vector

from .product import index_account, store_history
from .sets import History

type Chat = list[dict[str, str]]
ACCOUNT_NAMES = ("medium", "large")
MESSAGES_PER_FACT, DOCUMENT_PAGES, MESSAGES_PER_SMALL_ACCOUNT = 20, 50, 1_000


def generate_chats(histories: list[History], length: int) -> Iterator[Chat]:
    """Yield an endless series of chats whose messages each combine three random sentences from `histories`."""
    rng = random.Random(0)
    messages = [message for history in histories for chat in history["conversations"] for message in chat]
    all_sentences = [sentence for message in messages for sentence in split_sentences(message["content"])]
    timestamp = datetime(2022, 1, 1, tzinfo=UTC)
    while True:
        timestamp += timedelta(hours=12)
        yield [
            {
                "key": "",
                "role": ["user", "assistant"][position % 2],
                "name": rng.choice(messages).get("name", ""),
                "content": " ".join(rng.sample(all_sentences, 3)),
                "created_at": (timestamp + timedelta(minutes=position)).isoformat(),
            }
            for position in range(length)
        ]


def ensure_accounts(histories: list[History], data_dir: Path, largest: int) -> None:
    """Create accounts of `largest` and `largest // 10` messages and some of ten, unless `data_dir` has them."""
    if (marker_path := data_dir / "large-accounts").exists():
        return
    print("Building the large accounts", flush=True)
    if not (data_dir / "postgres").exists():
        copy_migrated_cluster(data_dir)
    model = embedder.load_embedder()
    assert model, "this benchmark needs RECALL_EMBEDDER"
    with run_stores(data_dir):
        for chat in islice(generate_chats(histories, 10), largest // MESSAGES_PER_SMALL_ACCOUNT):
            _create_account([chat], model)
        for name, size in zip(ACCOUNT_NAMES, (largest // 10, largest), strict=True):
            owner = _create_account([*islice(generate_chats(histories, 100), size // 100)], model, histories)
            User.objects.filter(pk=owner.pk).update(username=name)
        # Background learning would compete with the timed requests.
        Job.objects.all().delete()
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
    marker_path.touch()


def _create_account(chats: list[Chat], model: embedder.Embedder, histories: list[History] | None = None) -> User:
    """With `histories`, the account also gets facts, a profile and a document that are made of their sentences."""
    owner, keys = store_history({"conversations": chats})
    if histories:
        _populate_memory(owner, histories, len(keys) // MESSAGES_PER_FACT, model)
    with override_settings(RECALL_EMBEDDER=""):
        index_account(owner)
    for search_index in SearchIndex.objects.for_user(owner):
        _add_vectors(search_index, model)
    return owner


def _populate_memory(owner: User, histories: list[History], fact_count: int, model: embedder.Embedder) -> None:
    texts = (message["content"] for chat in generate_chats(histories, 100) for message in chat)
    facts = [Fact(owner=owner, witnesses=[ASSISTANT_WITNESS], content=text[:100]) for text in islice(texts, fact_count)]
    index_facts(facts, embed=False)
    for fact in facts:
        fact.embedding = scale_vector(_sum_token_vectors(model.extract_content_tokens(fact.content), model))
        fact.embedder = embedder.get_embedder_key()
    Fact.objects.bulk_create(facts, batch_size=1000)
    replace_fields(owner, {"memory_content": " ".join(islice(texts, 5))}, "api")
    add_document(owner, "Notes.txt", [" ".join(islice(texts, 20)) for _ in range(DOCUMENT_PAGES)])


def _add_vectors(search_index: SearchIndex, model: embedder.Embedder) -> None:
    rows = search_index.passages.order_by("pk").values("pk", *Vector.SCOPE_FIELDS)
    for batch in batched(rows, 5_000, strict=False):
        scope_fields, vectors = {row.pop("pk"): row for row in batch}, []
        for passage in load_passage_texts(search_index.kind, [*scope_fields]):
            token_ids = model.extract_content_tokens(passage.text)
            vector = _sum_token_vectors(token_ids, model)
            vectors.append(
                Vector(
                    passage_id=passage.passage_id,
                    search_index=search_index,
                    embedder=embedder.get_embedder_key(),
                    signs=format_signs(vector),
                    values=scale_vector(vector),
                    tokens=token_ids.tobytes(),
                    **scope_fields[passage.passage_id],
                )
            )
        copy_rows(Vector, vectors)


def _sum_token_vectors(token_ids: np.ndarray, model: embedder.Embedder) -> np.ndarray:
    # The initial value keeps a text without content tokens from having a zero vector.
    return embedder.normalize_vectors(model.token_vectors[token_ids].sum(axis=0, dtype=np.float32, initial=0.5))
