"""The ranker's input features. `benchmarks.recall.fit --signals` prints what each group contributes."""

import numpy as np

from ..text.traits import Trait
from .pool import Pool, compute_idf, compute_length_weights, to_postgres_timestamp
from .query import REPORTING_DELAY, Query

# The keys, "group: detail", are also the keys of weights.json.
type Signals = dict[str, np.ndarray]

_NEIGHBOUR_OFFSETS = (-2, -1, 1, 2)
_RADIUS = 5
_PASSAGE_TRAITS = [trait for trait in Trait if trait is not Trait.ASKS_WHEN]


class PoolLayout:
    """Maps each passage to its thread, and to the messages within `_RADIUS` positions of its own."""

    def __init__(self, rows: np.ndarray) -> None:
        keys = rows["thread"] * 2**24 + rows["position"]
        self.message_starts, _ = _find_runs(keys)
        self.thread_starts, self.thread_indexes = _find_runs(rows["thread"])
        message_keys = keys[self.message_starts]
        window_keys = keys + np.arange(-_RADIUS, _RADIUS + 1)[:, None]
        indexes = message_keys.searchsorted(window_keys)
        is_in_pool = message_keys.take(indexes, mode="clip") == window_keys
        self._window_indexes = np.where(is_in_pool, indexes, len(message_keys))

    def gather_window(self, values: np.ndarray) -> np.ndarray:
        """Return, by offset and passage, the maximum `values` of the message at that offset, or 0 if there is none."""
        maxima = np.zeros((len(self.message_starts) + 1, values.shape[1]), np.float32)
        is_one_per_message = len(self.message_starts) == len(values)
        maxima[:-1] = values if is_one_per_message else np.maximum.reduceat(values, self.message_starts)
        return maxima.take(self._window_indexes, axis=0)


def _find_runs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start of each run of equal `keys`, and the index of each key's run."""
    is_start = np.ones(len(keys), bool)
    is_start[1:] = keys[1:] != keys[:-1]
    return is_start.nonzero()[0], is_start.cumsum() - 1


def compute_signals(query: Query, pool: Pool) -> Signals:
    rows, layout = pool.rows, PoolLayout(pool.rows)
    has_trait = dict(zip(_PASSAGE_TRAITS, (rows["traits"] & np.array(_PASSAGE_TRAITS)[:, None]) > 0, strict=True))
    word_shares = _divide_by_sum(pool.word_weights)
    coverage = pool.word_matches @ word_shares
    bm25 = _divide_by_max(coverage * compute_length_weights(rows["term_count"]))

    # Until a passage has a vector, its similarities are estimated from its word coverage.
    has_vector = ~np.isnan(rows["cosine"])
    cosine = np.where(has_vector, pool.centered_cosine, 0.05 + 0.4 * coverage)
    cosine_lead = cosine - cosine.sum() / len(cosine)
    similarity, token_shares = 0.25 + 0.75 * pool.word_matches, word_shares
    contextual_similarity = 0.2 + 0.3 * coverage
    if pool.token_similarity.size and has_vector.any():
        token_shares = _divide_by_sum(compute_idf((pool.token_similarity > 0.9).sum(axis=0), len(rows)))
        similarity = np.where(has_vector[:, None], pool.token_similarity, 0.25 + 0.75 * coverage[:, None])
        contextual_similarity = np.where(has_vector, pool.contextual_similarity @ token_shares, contextual_similarity)

    columns = [cosine_lead, bm25, has_trait[Trait.HAS_QUESTION], pool.word_matches, similarity]
    window = layout.gather_window(np.column_stack(columns))
    window_cosine, window_bm25, follows_question = window[:, :, 0], window[:, :, 1], window[_RADIUS - 1, :, 2]
    word_columns, token_columns = slice(3, 3 + len(word_shares)), slice(3 + len(word_shares), None)
    with_previous = np.maximum(window[_RADIUS - 1], window[_RADIUS])
    within_two = window[_RADIUS - 2 : _RADIUS + 3].max(axis=0)
    within_five = window.max(axis=0)
    thread_matches = np.add.reduceat(pool.word_matches, layout.thread_starts)

    return {
        "words: bm25": bm25,
        "words: cover": coverage,
        "words: message's cover": window[_RADIUS, :, word_columns] @ word_shares,
        "meaning: cosine": 3 * cosine,
        "meaning: lead": 3 * cosine_lead,
        "meaning: behind the best": 3 * (cosine - cosine.max()),
        "tokens: nearest": 3 * similarity @ token_shares,
        "tokens: related": 3 * np.minimum(similarity, 0.6) @ token_shares,
        "tokens: in context": 4 * contextual_similarity,
        "tokens: phrases": np.minimum(pool.bigram_counts, 2) / 2,
        "tokens: with previous": 3 * with_previous[:, token_columns] @ token_shares,
        "tokens: within two": 3 * within_two[:, token_columns] @ token_shares,
        **{f"neighbours: bm25 {offset:+}": window_bm25[_RADIUS + offset] for offset in _NEIGHBOUR_OFFSETS},
        **{f"neighbours: lead {offset:+}": 3 * window_cosine[_RADIUS + offset] for offset in _NEIGHBOUR_OFFSETS},
        "neighbours: was asked": follows_question,
        "neighbours: question's bm25": follows_question * window_bm25[_RADIUS - 1],
        "neighbours: question's lead": 3 * follows_question * window_cosine[_RADIUS - 1],
        "neighbours: cover with previous": with_previous[:, word_columns] @ word_shares,
        "neighbours: cover within two": within_two[:, word_columns] @ word_shares,
        "neighbours: cover within five": within_five[:, word_columns] @ word_shares,
        "chat: bm25": _divide_by_max((thread_matches / (thread_matches + 1.2)) @ word_shares)[layout.thread_indexes],
        "chat: lead": 3 * np.maximum.reduceat(cosine_lead, layout.thread_starts)[layout.thread_indexes],
        "speaker: named": pool.is_speaker_named,
        "speaker: another is named": pool.is_speaker_named.max() - pool.is_speaker_named,
        "speaker: asks about self": has_trait[Trait.BY_USER] & (Trait.FIRST_PERSON in query.traits),
        "speaker: asks about you": ~has_trait[Trait.BY_USER] & (Trait.SECOND_PERSON in query.traits),
        **_compute_time_signals(query, rows["created_at"], has_trait[Trait.TELLS_TIME]),
        **_compute_novelty_signals(pool, layout),
        **{f"form: {str(trait.name).lower()}": values for trait, values in has_trait.items()},
        "form: length": np.log1p(rows["term_count"]) / 3,
        "form: passages": np.log(rows["passage_count"]) / 2,
        "form: opens its message": rows["start"] == 0,
    }


def _compute_time_signals(query: Query, timestamps: np.ndarray, has_time_words: np.ndarray) -> Signals:
    start = end = delayed_end = 0
    if period := query.period:
        start, end, delayed_end = map(to_postgres_timestamp, (period.start, period.end, period.end + REPORTING_DELAY))
    is_in_extended_period = (timestamps >= start) & (timestamps < delayed_end)
    return {
        "time: in the period": is_in_extended_period & (timestamps < end),
        "time: up to a week late": is_in_extended_period,
        "time: then, with time words": is_in_extended_period & has_time_words,
        "time: asks when": has_time_words & (Trait.ASKS_WHEN in query.traits),
    }


def _compute_novelty_signals(pool: Pool, layout: PoolLayout) -> Signals:
    """Count the terms that each candidate is the first to use. Later candidates tend to repeat it."""
    row_count, term_counts = len(pool.rows), pool.rows["term_count"]
    sorted_pairs = np.sort(pool.term_keys.astype(np.int64) << 32 | np.arange(row_count).repeat(term_counts))
    keys, row_indexes = sorted_pairs >> 32, sorted_pairs & 2**32 - 1
    is_first = np.diff(keys, prepend=2**32) != 0
    is_first_in_thread = is_first | (np.diff(layout.thread_indexes[row_indexes], prepend=-1) != 0)
    new_in_thread_counts = np.bincount(row_indexes[is_first_in_thread], minlength=row_count)
    return {
        "novelty: new words": np.log1p(np.bincount(row_indexes[is_first], minlength=row_count)) / 2,
        "novelty: new to the chat": new_in_thread_counts / (term_counts + 1),
    }


def _divide_by_sum(weights: np.ndarray) -> np.ndarray:
    return (weights / (weights.sum() + 1e-9)).astype(np.float32)


def _divide_by_max(values: np.ndarray) -> np.ndarray:
    return values / (values.max() + 1e-9)
