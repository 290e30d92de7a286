"""Multiple-instance logistic regression: the score of a reply is the highest score of its sentence pairs."""

from collections.abc import Sequence

import numpy as np

from memoryproject.search.disclosure.features import Features

# The detector skips the context when a pair scores low without it, which is valid only under these signs.
_NONPOSITIVE_FEATURES = ("bias", "reply_length", "removed_length", "document_length", "general_question")
_STEP_COUNT, _LEARNING_RATE, _L2_PENALTY = 400, 0.2, 0.05
NO_SCORE = -20.0


class Dataset:
    def __init__(self, replies: Sequence[Sequence[Features]], names: Sequence[str]) -> None:
        self.names = names
        self.matrix = np.array([[pair.get(name, 0) for name in names] for pairs in replies for pair in pairs], float)
        self.reply_indexes = np.repeat(np.arange(len(replies)), [len(pairs) for pairs in replies])
        self.reply_count = len(replies)

    def select_highest(self, pair_scores: np.ndarray) -> np.ndarray:
        """Return the highest of `pair_scores` for each reply."""
        scores = np.full(self.reply_count, NO_SCORE)
        np.maximum.at(scores, self.reply_indexes, pair_scores)
        return scores

    def fit_weights(self, labels: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
        """Minimize the weighted log loss with projected Adam."""
        signs = np.array([-1 if name in _NONPOSITIVE_FEATURES else 1 for name in self.names])
        is_penalized = np.array(self.names) != "bias"
        weights = np.where(is_penalized, signs, -5.0)
        mean, variance = np.zeros((2, len(weights)))
        for step in range(1, _STEP_COUNT + 1):
            scores = self.select_highest(self.matrix @ weights)
            errors = (1 / (1 + np.exp(-scores)) - labels) * sample_weights
            is_highest = self.matrix @ weights >= scores[self.reply_indexes]
            gradient = (errors[self.reply_indexes] * is_highest) @ self.matrix + _L2_PENALTY * weights * is_penalized
            mean += 0.1 * (gradient - mean)
            variance += 0.01 * (gradient**2 - variance)
            rate = _LEARNING_RATE * (1 - step / _STEP_COUNT)
            weights -= rate * mean / (np.sqrt(variance / (1 - 0.99**step)) + 1e-8)
            weights = signs * np.maximum(signs * weights, 0)
        return weights
