"""The ranker's entry point, and the types that carry a search through it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..text.terms import Word
from .network import Network
from .pool import Pool
from .postings import Postings
from .query import Query
from .signals import Signals, compute_signals

DEFAULT_SEED_COUNT = 45


class CandidateLimits(NamedTuple):
    """How many seed passages a search takes from the term index and from the vector index."""

    lexical_count: int = DEFAULT_SEED_COUNT
    semantic_count: int = DEFAULT_SEED_COUNT
    expanded_count: int = DEFAULT_SEED_COUNT  # The best seeds of each kind that bring their adjacent messages.


# A prompt holds several times the results of a search, and an answer that shares no word may rank low by cosine.
PROMPT_LIMITS = CandidateLimits(70, 150, 35)


class SearchRequest(NamedTuple):
    text: str
    context_turns: tuple[str, ...] = ()  # The earlier turns that `text` refers to.
    limits: CandidateLimits = CandidateLimits()


class ScoredPool(NamedTuple):
    query: Query
    pool: Pool
    signals: Signals
    scores: np.ndarray


@dataclass
class SearchCache:
    """Intermediate results of searches. They hold only ids: each passage is re-read and checked against the scope."""

    postings: dict[Word, Postings] = field(default_factory=dict)
    scored_pools: dict[SearchRequest, ScoredPool | None] = field(default_factory=dict)


def score_pool(query: Query, pool: Pool, network: Network) -> ScoredPool:
    signals = compute_signals(query, pool)
    return ScoredPool(query, pool, signals, network.compute_scores(signals))
