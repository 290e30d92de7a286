"""Runs the steps of a search: parse the query, select seeds, load the pool, rank it and load the texts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.db import transaction

from memoryproject.accounts.models import User
from memoryproject.search.query_embedding import QueryEmbeddingCache, truncate_middle
from memoryproject.search.ranking.allusions import select_allusions
from memoryproject.search.ranking.network import Network, load_ranker_weights
from memoryproject.search.ranking.order import RankedPassage, rank_passages
from memoryproject.search.ranking.postings import Postings, select_lexical_seeds
from memoryproject.search.ranking.query import add_embedding, parse_query
from memoryproject.search.ranking.ranker import (
    DEFAULT_SEED_COUNT,
    CandidateLimits,
    ScoredPool,
    SearchCache,
    SearchRequest,
    score_pool,
)
from memoryproject.search.text.passages import split_sentences
from memoryproject.search.text.terms import Word

from .index.candidates import load_pool, select_semantic_seeds
from .index.postings import load_postings
from .index.reader import IndexReader, SearchScope, open_index
from .index.texts import PassageText, load_passage_texts
from .models import SearchIndex

MAX_SENTENCES = 24


class SearchHit(NamedTuple):
    passage: PassageText
    rank: RankedPassage


@dataclass
class Retriever:
    reader: IndexReader
    kind: str
    time_zone: str
    embeddings: QueryEmbeddingCache = field(default_factory=QueryEmbeddingCache)
    cache: SearchCache = field(default_factory=SearchCache)
    network: Network = field(default_factory=load_ranker_weights)

    def get_scored_pool(self, request: SearchRequest) -> ScoredPool | None:
        if request not in self.cache.scored_pools:
            now = datetime.now(ZoneInfo(self.time_zone))
            query = parse_query(request.text, request.context_turns, now, self.reader.latest, self.embeddings)
            self.embeddings.start_embedding(query.subject)
            postings = self.get_postings(query.words)
            lexical_count, semantic_count, expanded_count = request.limits
            lexical_seeds = select_lexical_seeds(query, postings, lexical_count)
            add_embedding(query, self.embeddings)
            semantic_seeds = select_semantic_seeds(self.reader, query, semantic_count)
            expanded_seeds = {*lexical_seeds[:expanded_count], *semantic_seeds[:expanded_count]}
            seeds = [*expanded_seeds, *{*lexical_seeds, *semantic_seeds} - expanded_seeds]
            pool = load_pool(self.reader, seeds, len(expanded_seeds), query, postings)
            self.cache.scored_pools[request] = score_pool(query, pool, self.network) if pool else None
        return self.cache.scored_pools[request]

    def iterate_hits(self, request: SearchRequest, batch_size: int) -> Iterator[SearchHit]:
        """Yield hits best first, loading `batch_size` texts at a time. Fork copies of a message count as one."""
        if not (scored_pool := self.get_scored_pool(request)):
            return
        ranks = rank_passages(*scored_pool)
        seen_origins = set()
        while batch := {rank.passage_id: rank for rank in islice(ranks, batch_size)}:
            for passage in load_passage_texts(self.kind, [*batch], self.reader):
                if passage.text and (passage.origin is None or passage.origin not in seen_origins):
                    seen_origins.add(passage.origin)
                    yield SearchHit(passage, batch[passage.passage_id])

    def get_postings(self, words: Sequence[Word]) -> list[Postings]:
        postings = self.cache.postings
        postings |= load_postings(self.reader, [word for word in dict.fromkeys(words) if word not in postings])
        return [postings[word] for word in words]

    def find_allusions(self, text: str, max_count: int) -> list[str]:
        """Return the sentences of a long `text` that most likely refer to something in the index."""
        candidates = truncate_middle([sentence.strip(' *"“”') for sentence in split_sentences(text)], MAX_SENTENCES)
        words_by_sentence = {sentence: self.embeddings.get_words(sentence) for sentence in candidates}
        # Fills the cache with one query.
        self.get_postings([word for words in words_by_sentence.values() for word in words])
        postings = {sentence: self.get_postings(words) for sentence, words in words_by_sentence.items()}
        return select_allusions(postings, max_count)


@contextmanager
def open_retriever(owner: User, kind: SearchIndex.Kind, scope: SearchScope) -> Iterator[Retriever | None]:
    """Yield a retriever for the passages in `scope`, or None if there are none."""
    with transaction.atomic():
        reader = open_index(owner.pk, kind, scope)
        yield Retriever(reader, kind, owner.time_zone) if reader else None


def search_passages(owner: User, text: str, limit: int, kind: SearchIndex.Kind, scope: SearchScope) -> list[SearchHit]:
    """Return the `limit` best passages, with at most one for each message."""
    if not text.strip():
        return []
    seed_count = max(DEFAULT_SEED_COUNT, limit)
    request = SearchRequest(text, limits=CandidateLimits(seed_count, seed_count))
    with open_retriever(owner, kind, scope) as retriever:
        return [*islice(retriever.iterate_hits(request, limit), limit)] if retriever else []
