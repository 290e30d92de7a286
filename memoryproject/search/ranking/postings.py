"""Posting lists, and the BM25 scoring that selects seed passages from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .pool import compute_length_weights, to_postgres_timestamp
from .query import REPORTING_DELAY, Query

POSTING_DTYPE = np.dtype([("id", ">i8"), ("created_at", ">i8"), ("term_count", ">i4")])
NEWEST_SEED_COUNT = 5
# Two passages match equally well if their word weights are within this ratio.
MIN_EQUAL_MATCH_RATIO = 0.9


class Postings(NamedTuple):
    """The passages that contain one word."""

    packed: bytes  # Records of POSTING_DTYPE.
    idf: float  # The word's inverse document frequency, or 0 if no passage contains it.

    @property
    def ids(self) -> np.ndarray:
        return np.frombuffer(self.packed, POSTING_DTYPE)["id"]


def compute_word_weights(query: Query, postings: Sequence[Postings]) -> np.ndarray:
    return np.array([word_postings.idf for word_postings in postings]) * query.weights


def select_lexical_seeds(query: Query, postings: Sequence[Postings], max_count: int) -> list[int]:
    """Return the ids of the `max_count` best passages by BM25 in order, then the newest that match as many words.

    `postings` has one item for each word of `query`.
    """
    records = np.frombuffer(b"".join(word_postings.packed for word_postings in postings), POSTING_DTYPE)
    if not len(records):
        return []
    record_counts = [len(word_postings.ids) for word_postings in postings]
    weights = compute_word_weights(query, postings).repeat(record_counts)
    if period := query.period:
        start, end = to_postgres_timestamp(period.start), to_postgres_timestamp(period.end + REPORTING_DELAY)
        weights *= 1 + ((records["created_at"] >= start) & (records["created_at"] < end))
    ids, first_indexes, id_indexes = np.unique(records["id"].astype(np.int64), return_index=True, return_inverse=True)
    coverage = np.bincount(id_indexes, weights)
    scores = coverage * compute_length_weights(records["term_count"])[first_indexes]
    timestamps = records["created_at"][first_indexes]
    best_indexes = np.lexsort((timestamps, scores))[-max_count:]
    # Otherwise many shorter passages with the same words would crowd out the latest.
    equal_indexes = (coverage >= MIN_EQUAL_MATCH_RATIO * np.median(coverage[best_indexes])).nonzero()[0]
    newest_indexes = equal_indexes[timestamps[equal_indexes].argsort(kind="stable")[-NEWEST_SEED_COUNT:]]
    return [*dict.fromkeys(ids[np.concatenate([best_indexes[::-1], newest_indexes])].tolist())]
