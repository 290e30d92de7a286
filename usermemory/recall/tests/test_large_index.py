"""An index that is too large to read completely must still yield its newest passages, and rare old ones."""

from datetime import UTC, datetime, timedelta

import numpy as np
from django.db import transaction

from memoryproject.core.bulk import copy_rows
from memoryproject.search import embedder
from memoryproject.search.query_embedding import QueryEmbeddingCache
from memoryproject.search.ranking.postings import select_lexical_seeds
from memoryproject.search.ranking.query import add_embedding, parse_query
from memoryproject.search.vectors import format_signs, scale_vector
from usermemory.recall.index.candidates import select_semantic_seeds
from usermemory.recall.index.postings import SMALL_INDEX_SIZE, load_postings
from usermemory.recall.index.reader import SearchScope, open_index
from usermemory.recall.models import Passage, Vector

from .support import build_draft

START = datetime(2024, 3, 1, tzinfo=UTC)
FILLER_COUNT = SMALL_INDEX_SIZE + 400


def add_history(account, settings, *, first, last):
    """Index the terms of `first`, of filler about a boiler or a garden, and of `last`. Return those two passages."""
    texts = [first, *(f"{['Boiler', 'Garden'][index % 2]} note {index}" for index in range(FILLER_COUNT)), last]
    drafts = [build_draft(text, created_at=START + timedelta(minutes=index)) for index, text in enumerate(texts)]
    model_name, settings.RECALL_EMBEDDER = settings.RECALL_EMBEDDER, ""
    messages = account.add_indexed_chat(*drafts)
    settings.RECALL_EMBEDDER = model_name
    return messages[0].passages.get(), messages[-1].passages.get()


def build_query(text):
    query = parse_query(text, [], START + timedelta(days=100), None, embeddings := QueryEmbeddingCache())
    add_embedding(query, embeddings)
    return query


def test_word_search_finds_newest_passage_and_old_pair_of_common_words(account, settings):
    first, last = "The old boiler went into the garden", "After years of trouble we finally replaced the boiler today"
    oldest, newest = add_history(account, settings, first=first, last=last)

    with transaction.atomic():
        reader, query = open_index(account.user.pk, "messages", SearchScope()), build_query("boiler")
        postings = [*load_postings(reader, query.words).values()]

    assert oldest.pk not in postings[0].ids
    assert newest.pk in select_lexical_seeds(query, postings, 10)
    assert account.search_texts("boiler garden")[0] == first
    assert account.search_texts("boiler replaced")[0] == last


def test_vector_search_finds_newest_of_equal_passages_and_end_of_period(account, settings):
    _, newest = add_history(account, settings, first="Hello", last="Boiler")
    query = build_query("What did I say about the boiler in March 2024?")
    # The stored vectors are noisy copies of the query's. One near the end of the period is an exact copy.
    passages = list(Passage.objects.order_by("created_at"))
    noise = np.random.default_rng(0).normal(0, 0.01, (len(passages), len(query.vector)))
    noise[-50], noise[-1] = 0, noise[-1] * 2
    copy_rows(
        Vector,
        [
            Vector(
                passage_id=passage.pk,
                search_index_id=passage.search_index_id,
                embedder=embedder.get_embedder_key(),
                signs=format_signs(query.vector),
                values=scale_vector(vector),
                tokens=b"",
                **{name: getattr(passage, name) for name in Vector.SCOPE_FIELDS},
            )
            for passage, vector in zip(passages, embedder.normalize_vectors(query.vector + noise), strict=True)
        ],
    )

    with transaction.atomic():
        seeds = select_semantic_seeds(open_index(account.user.pk, "messages", SearchScope()), query, 20)

    assert query.period
    # Each is selected once from the whole index and once from the period.
    assert seeds.count(passages[-50].pk) == 2
    assert seeds.count(newest.pk) == 2
