"""The inputs of the recall gate, which estimates whether a search's pool holds anything that the query needs.

The ranker's scores cannot tell: they are relative, so even a search with no good match has a best one.
"""

import numpy as np

from .pool import Pool
from .query import Query
from .signals import Signals

MAX_LOG_ODDS = 4


def compute_gate_features(query: Query, pool: Pool, signals: Signals, scores: np.ndarray) -> dict[str, float]:
    cosines, odds = np.sort(signals["meaning: cosine"]), np.exp(scores - scores.max())
    probabilities = odds / odds.sum()
    return {
        "asks about the user": np.clip(query.intent.personal, -MAX_LOG_ODDS, MAX_LOG_ODDS),
        "best cosine": cosines[-1],
        "best cosines": cosines[-5:].mean(),
        "best uncentred cosine": 3 * np.nan_to_num(pool.rows["cosine"], nan=signals["meaning: cosine"] / 3).max(),
        "divergence from uniform": probabilities @ np.log(probabilities * len(scores) + 1e-9) / 2,
        "best cover": compute_absolute_coverage(query, pool, signals["neighbours: cover with previous"]).max(),
        "best tokens": signals["tokens: nearest"].max(),
        "names a speaker": pool.is_speaker_named.max(),
        "length": np.log1p(query.weights.sum()),
    }


def compute_absolute_coverage(query: Query, pool: Pool, coverage: np.ndarray) -> np.ndarray:
    """Convert `coverage` from a share of the query's indexed words to a share of all its words."""
    return coverage * (query.weights @ (pool.word_weights > 0) / max(query.weights.sum(), 1e-9))
