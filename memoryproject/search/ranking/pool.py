"""The candidate passages of one query, as arrays."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from .. import embedder
from ..vectors import SCALE
from .query import Query

# The mean of a few passages is their subject, not their background, so it is shrunk by this many zero vectors.
CENTER_PRIOR_COUNT = 20

# In Postgres's binary format. `thread` is a conversation's id, or the negated id of a document's page.
CANDIDATE_DTYPE = np.dtype(
    [
        *((name, ">i8") for name in ("id", "thread", "created_at")),
        *((name, ">i4") for name in ("position", "start", "passage_count", "traits", "term_count", "token_count")),
        ("cosine", ">f8"),
    ]
)


@dataclass
class Pool:
    """Passages ordered by thread, position and start. Each array has one row per passage unless noted."""

    rows: np.ndarray  # Of CANDIDATE_DTYPE. The cosine is NaN for a passage that has no vector yet.
    centered_cosine: np.ndarray  # The cosine after subtracting the mean of the pool. It may be NaN too.
    term_keys: np.ndarray  # The term keys of all passages, concatenated.
    word_matches: np.ndarray  # For each query word, whether the passage contains it.
    is_speaker_named: np.ndarray  # Whether the query names the passage's speaker.
    token_similarity: np.ndarray  # For each query token, the cosine of the passage's nearest token.
    contextual_similarity: np.ndarray  # The same, with the query tokens' contextual vectors.
    bigram_counts: np.ndarray  # How many pairs of adjacent query tokens are adjacent in the passage too.
    word_weights: np.ndarray  # One per query word. It is 0 for a word that is not in the index.


def build_pool(
    query: Query,
    rows: np.ndarray,
    term_keys: np.ndarray,
    token_ids: np.ndarray,
    vector_values: np.ndarray,
    word_keys: list[list[int]],
    speaker_keys: list[int],
    word_weights: np.ndarray,
) -> Pool:
    """`term_keys`, `token_ids` and `vector_values` are those of `rows`, concatenated. The rest are per word."""
    row_indexes = np.arange(len(rows)).repeat(rows["term_count"])
    matches = np.zeros((len(rows), len(word_keys) + 1), np.float32)
    for column, keys in enumerate([*word_keys, speaker_keys]):
        for key in keys:
            matches[row_indexes[term_keys == key], column] = 1
    token_features = _compare_tokens(query, rows["token_count"], token_ids)
    centered_cosine = _compute_centered_cosine(query, rows["cosine"], vector_values)
    return Pool(rows, centered_cosine, term_keys, matches[:, :-1], matches[:, -1], *token_features, word_weights)


def _compute_centered_cosine(query: Query, cosine: np.ndarray, vector_values: np.ndarray) -> np.ndarray:
    """Discount what all passages share, such as their language and speakers. Only those with a `cosine` have values."""
    centered_cosine = cosine.copy()
    if query.vector is not None and len(vector_values):
        vectors = vector_values.astype(np.float32).reshape(-1, len(query.vector))
        center = vectors.sum(axis=0) / (len(vectors) + CENTER_PRIOR_COUNT)
        vectors -= center
        products = vectors @ embedder.normalize_vectors(query.vector - center / SCALE).astype(np.float32)
        centered_cosine[~np.isnan(cosine)] = products / np.sqrt(np.vecdot(vectors, vectors))
    return centered_cosine


def _compare_tokens(query: Query, counts: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the three token arrays of a `Pool` whose passages have `counts` of the concatenated token `ids`."""
    model = embedder.load_embedder() if len(ids) else None
    if model is None or query.tokens is None:
        return np.zeros((len(counts), 0)), np.zeros((len(counts), 0)), np.zeros(len(counts))
    query_length = len(query.tokens.ids)
    distinct_ids, inverse = np.unique(ids, return_inverse=True)
    cosines = query.tokens.vectors @ model.token_vectors[distinct_ids].astype(np.float32).T / embedder.TOKEN_SCALE
    nearest = np.zeros((len(counts), 2 * query_length), np.float32)
    starts = (counts.cumsum() - counts)[counts > 0]
    # One row at a time stays in the CPU cache, and "wrap" skips the bounds check.
    nearest[counts > 0] = np.transpose([np.maximum.reduceat(row.take(inverse, mode="wrap"), starts) for row in cosines])

    query_index_by_id = np.full(len(model.token_vectors), -2, np.int8)
    query_index_by_id[query.tokens.ids] = np.arange(query_length)
    row_indexes, query_indexes = np.arange(len(counts)).repeat(counts), query_index_by_id[ids]
    is_bigram = (query_indexes[1:] == query_indexes[:-1] + 1) & (row_indexes[1:] == row_indexes[:-1])
    bigram_counts = np.bincount(row_indexes[1:][is_bigram], minlength=len(counts))
    return nearest[:, :query_length], nearest[:, query_length:], bigram_counts


def to_postgres_timestamp(value: datetime) -> int:
    return (value - datetime(2000, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def compute_idf(counts: np.ndarray, total_count: int) -> np.ndarray:
    """Return BM25's inverse document frequency."""
    return np.log1p((np.maximum(total_count - counts, 0) + 0.5) / (counts + 0.5))


def compute_length_weights(lengths: np.ndarray) -> np.ndarray:
    """Return BM25's weight of one occurrence in passages of these `lengths`."""
    return 2.2 / (1.6 + 0.6 * lengths / max(lengths.sum() / len(lengths), 1))
