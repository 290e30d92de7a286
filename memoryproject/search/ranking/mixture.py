"""Combines the searches for one turn into a probability for each hit, and a share of the token budget for all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..text.dates import Period
from ..text.traits import Trait
from .gate import compute_gate_features
from .network import Network
from .order import rank_passages
from .ranker import ScoredPool

# The share of the budget grows from 0 to 1 between these probabilities of the gate.
GATE_RANGE = (0.15, 0.5)
# A turn that asks nothing needs reminders, not a survey.
STATEMENT_SHARE = 0.15
# Below that range, a search still supplies its closest matches, unless the gate is below MIN_GATE too.
CLOSE_MATCH_COUNT, MIN_GATE = 3, 0.1
MIN_FITTED_POOL_SIZE = 100
# From these log odds on, a question about the user probably needs memory even if nothing matches it well.
PERSONAL_LOG_ODDS = 2


class WeightedHit(NamedTuple):
    passage_id: int
    probability: float  # That it is the passage which the turn needs, given that the turn needs one.
    is_close_match: bool  # It is among the best of a search, and similar enough to be quoted though the gate is low.
    term_count: int


class Mixture(NamedTuple):
    hits: list[WeightedHit]  # The most probable first.
    budget_share: float
    asks_to_repeat: bool
    period: Period | None
    mean_term_count: float
    weight_by_stem: dict[str, float]


def estimate_need(scored_pool: ScoredPool, network: Network) -> float:
    """Return the probability that the query of `scored_pool` needs memory."""
    gate = network.compute_gate_probability(compute_gate_features(*scored_pool))
    return max(gate, float(1 / (1 + np.exp(PERSONAL_LOG_ODDS - scored_pool.query.intent.personal))))


def mix_searches(scored_pools: Sequence[ScoredPool], network: Network) -> Mixture:
    """Weight each search by its gate probability."""
    gates = [estimate_need(scored_pool, network) for scored_pool in scored_pools]
    hits: dict[int, WeightedHit] = {}
    budget_share = 0.0
    for scored_pool, gate in zip(scored_pools, gates, strict=True):
        query, ranks = scored_pool.query, [*rank_passages(*scored_pool)]
        odds = np.exp(np.array([rank.score for rank in ranks]) - ranks[0].score)
        probabilities = (odds / odds.sum() * (gate + 1e-9) / (sum(gates) + 1e-9 * len(gates))).tolist()
        # The gate is fitted on large pools with vectors, and is too low for others.
        cosines = scored_pool.pool.rows["cosine"]
        allows_close_match = gate >= MIN_GATE or len(cosines) < MIN_FITTED_POOL_SIZE or bool(np.isnan(cosines).any())
        for index, (rank, probability) in enumerate(zip(ranks, probabilities, strict=True)):
            is_close_match = bool(index < CLOSE_MATCH_COUNT and rank.is_relevant and allows_close_match)
            if known := hits.get(rank.passage_id):
                probability, is_close_match = probability + known.probability, is_close_match or known.is_close_match
            hits[rank.passage_id] = WeightedHit(rank.passage_id, probability, is_close_match, rank.term_count)
        is_request = Trait.HAS_QUESTION in query.traits or query.intent.personal > 0
        share = float(np.interp(gate, GATE_RANGE, (0, 1 if is_request else STATEMENT_SHARE)))
        budget_share = max(budget_share, share)
    queries = [scored_pool.query for scored_pool in scored_pools]
    return Mixture(
        sorted(hits.values(), key=lambda hit: -hit.probability),
        budget_share,
        asks_to_repeat=any(query.intent.repeat > 0 for query in queries),
        period=next((query.period for query in queries if query.period), None),
        mean_term_count=sum(hit.term_count for hit in hits.values()) / max(len(hits), 1),
        weight_by_stem={
            word[0]: weight
            for query, pool, *_ in scored_pools
            for word, weight in zip(query.words, pool.word_weights.tolist(), strict=True)
            if weight
        },
    )
