"""Turns scores into results: one per message, with the newer of two near-duplicates first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..text.traits import Trait
from .gate import compute_absolute_coverage
from .pool import Pool
from .query import Query
from .signals import Signals

# The training sets name dates only to distinguish events. Users also ask what was said at a time, so it counts more.
PERIOD_BONUS = 2.5
# Their questions seldom use exactly the words of the answer, as a short search does.
COVERAGE_BONUS, MAX_SHORT_QUERY_WEIGHT = 4, 2.5
# Two passages are near-duplicates if they share this fraction of their terms and their scores are this close.
MIN_SHARED_TERMS, MAX_SCORE_GAP = 0.45, 3.0
REORDERED_COUNT, NEWEST_COUNT = 6, 3
MIN_RELEVANCE, COVERAGE_WEIGHT, MIN_COVERAGE = 0.3, 0.25, 0.12


class RankedPassage(NamedTuple):
    passage_id: int
    score: float
    is_relevant: bool  # The score is relative, so even a search with no good match has a best one.
    term_count: int


def rank_passages(query: Query, pool: Pool, signals: Signals, scores: np.ndarray) -> Iterator[RankedPassage]:
    """Yield the best passage of each message, best first."""
    coverage = compute_absolute_coverage(query, pool, signals["words: cover"])
    coverage *= query.weights.sum() < MAX_SHORT_QUERY_WEIGHT
    scores = scores + PERIOD_BONUS * signals["time: in the period"] + COVERAGE_BONUS * coverage**2
    indexes = [*_keep_first_per_message(pool.rows, np.lexsort((pool.rows["created_at"], scores))[::-1])]
    reordered = indexes if query.period else _move_corrections_first(indexes, pool, scores)
    ids, term_counts = pool.rows["id"].tolist(), pool.rows["term_count"].tolist()
    is_relevant = _compute_relevance(query, pool, signals).tolist()
    # A passage that moves up takes the score of its new rank, so that the scores stay in descending order.
    for index, score in zip(reordered, scores[indexes].tolist(), strict=True):
        yield RankedPassage(ids[index], score, is_relevant[index], term_counts[index])


def _compute_relevance(query: Query, pool: Pool, signals: Signals) -> np.ndarray:
    """Return whether each passage is close enough by cosine and word coverage, or lies in the query's period."""
    cosine, coverage = (
        pool.rows["cosine"],
        compute_absolute_coverage(query, pool, signals["neighbours: cover with previous"]),
    )
    is_similar = np.nan_to_num(cosine) + COVERAGE_WEIGHT * coverage >= MIN_RELEVANCE
    is_lexical_match = np.isnan(cosine) & (coverage >= MIN_COVERAGE)
    return is_similar | is_lexical_match | signals["time: in the period"]


def _keep_first_per_message(rows: np.ndarray, indexes: np.ndarray) -> Iterator[int]:
    seen_messages, threads, positions = set(), rows["thread"], rows["position"]
    for index in indexes.tolist():
        if (message := (threads.item(index), positions.item(index))) not in seen_messages:
            seen_messages.add(message)
            yield index


def _move_corrections_first(indexes: list[int], pool: Pool, scores: np.ndarray) -> list[int]:
    """Put the newer of two near-duplicates by the same role first, because it is probably a correction."""
    rows, ends = pool.rows, pool.rows["term_count"].cumsum()
    top_indexes, other_indexes = indexes[:REORDERED_COUNT], np.array(indexes[REORDERED_COUNT:], int)
    # When many passages say nearly the same, the newest may rank anywhere among them.
    is_equal_match = (pool.word_matches[other_indexes] >= pool.word_matches[indexes[0]]).all(axis=1)
    equal_indexes = other_indexes[is_equal_match & (scores[indexes[0]] - scores[other_indexes] < MAX_SCORE_GAP)]
    newest_indexes = equal_indexes[rows["created_at"][equal_indexes].argsort(kind="stable")[-NEWEST_COUNT:]].tolist()
    keys = {
        index: set(pool.term_keys[ends[index] - rows["term_count"][index] : ends[index]].tolist())
        for index in top_indexes + newest_indexes
    }

    def is_correction(new: int, old: int) -> bool:
        return bool(
            len(keys[new] & keys[old]) >= MIN_SHARED_TERMS * min(len(keys[new]), len(keys[old]))
            and scores[old] - scores[new] < MAX_SCORE_GAP
            and (rows["created_at"][new], rows["id"][new]) > (rows["created_at"][old], rows["id"][old])
            and not (rows["traits"][new] ^ rows["traits"][old]) & (Trait.BY_USER | Trait.HAS_QUESTION)
            and pool.word_matches[old].any()
            and (pool.word_matches[new] >= pool.word_matches[old]).all()
        )

    top_indexes += [index for index in newest_indexes if is_correction(index, indexes[0])][-1:]
    reordered: list[int] = []
    for index in top_indexes:
        corrected_ranks = (rank for rank, other in enumerate(reordered) if is_correction(index, other))
        reordered.insert(next(corrected_ranks, len(reordered)), index)
    return reordered + [index for index in other_indexes.tolist() if index != top_indexes[-1]]
