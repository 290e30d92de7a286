"""Fits the ranker by a listwise softmax loss, minimised with Adam, and its gate by logistic regression."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from memoryproject.search.ranking.gate import compute_gate_features
from memoryproject.search.ranking.network import Network
from memoryproject.search.ranking.pool import Pool
from memoryproject.search.ranking.query import Query
from memoryproject.search.ranking.signals import Signals

from .labelled_sets import LANGUAGE_SETS
from .regression import fit_dense_regression

HIDDEN_SIZE, ENSEMBLE_SIZE, EPOCHS, BATCH_SIZE = 32, 4, 20, 32
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 0.01, 0.01, 0.1
GATE_DECAY = 5
# The language sets are synthetic, and shared words never help in them.
LANGUAGE_SET_WEIGHT = 0.25


@dataclass
class Example:
    """One question, with the candidates that the product gathered for it."""

    source: str
    fold: int
    query: Query
    pool: Pool
    signals: Signals
    keys: list[str]  # The key of each candidate's message.
    evidence: list[str]  # Empty for a turn on a new subject.


class Batch:
    def __init__(
        self, examples: Sequence[Example], signal_names: Sequence[str], source_weights: dict[str, float]
    ) -> None:
        self.features = np.concatenate(
            [np.array([example.signals[name] for name in signal_names], np.float32).T for example in examples]
        )
        self.questions = _Segments([len(example.keys) for example in examples])
        self.messages = _Segments([len([*passages]) for example in examples for _, passages in groupby(example.keys)])
        targets = [
            (key in example.evidence) * source_weights[example.source] / len(example.evidence)
            for example in examples
            for key in example.keys
        ]
        self.targets = np.array(targets, np.float32)

    def compute_gradient(self, scores: np.ndarray) -> np.ndarray:
        """Return the loss gradient with respect to `scores`. As in a search, only a message's best passage counts."""
        best = scores == self.messages.reduce_and_broadcast(np.maximum, scores)
        odds = np.exp(scores - self.questions.reduce_and_broadcast(np.maximum, scores)) * best
        targets = self.targets * best
        probabilities = odds / self.questions.reduce_and_broadcast(np.add, odds)
        return (probabilities * self.questions.reduce_and_broadcast(np.add, targets) - targets) / targets.sum()


class _Segments:
    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = np.array(lengths)
        self.starts = self.lengths.cumsum() - self.lengths

    def reduce_and_broadcast(self, reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        return reduce.reduceat(values, self.starts).repeat(self.lengths)


def train_network(examples: Sequence[Example], signal_names: Sequence[str], seed: int = 0) -> Network:
    """Train ENSEMBLE_SIZE small networks and return their average as one network, which has lower variance."""
    rng = np.random.default_rng(seed)
    usable = [example for example in examples if set(example.keys) & set(example.evidence)]
    usable = [usable[index] for index in rng.permutation(len(usable))]
    # A data set's total weight grows with the square root of its size, so that a large one does not dominate.
    source_weights = {source: count**-0.5 for source, count in Counter(example.source for example in usable).items()}
    source_weights |= {source: source_weights.get(source, 0) * LANGUAGE_SET_WEIGHT for source in LANGUAGE_SETS}
    batches = [
        Batch(usable[start : start + BATCH_SIZE], signal_names, source_weights)
        for start in range(0, len(usable), BATCH_SIZE)
    ]
    all_features = np.concatenate([batch.features for batch in batches])
    # The added constant keeps the normalization from amplifying a signal that is rarely nonzero.
    feature_means, scale = all_features.mean(axis=0), all_features.std(axis=0) / 2 + 0.15
    for batch in batches:
        batch.features = (batch.features - feature_means) / scale
    direct, hidden, bias, output = zip(*(_train_member(batches, rng) for _ in range(ENSEMBLE_SIZE)), strict=True)
    hidden_weights = np.hstack(hidden) / scale[:, None]
    network = Network(
        [*signal_names],
        np.mean(direct, axis=0) / scale,
        hidden_weights,
        np.hstack(bias) - feature_means @ hidden_weights,
        np.hstack(output) / ENSEMBLE_SIZE,
    )
    network.gate_weights = _fit_gate(examples, network)
    return network


def _fit_gate(examples: Sequence[Example], network: Network) -> list[float]:
    """The questions and the new subjects of each data set weigh the same, whatever their numbers."""
    features = []
    for example in examples:
        scores = network.compute_scores(example.signals)
        features.append([*compute_gate_features(example.query, example.pool, example.signals, scores).values()])
    classes = [(example.source, bool(example.evidence)) for example in examples]
    counts = Counter(classes)
    sample_weights = np.array([len(examples) / len(counts) / counts[key] for key in classes])
    labels = np.array([bool(example.evidence) for example in examples])
    return fit_dense_regression(np.array(features), labels, GATE_DECAY, sample_weights).tolist()


def _train_member(batches: Sequence[Batch], rng: np.random.Generator) -> list[np.ndarray]:
    feature_count = batches[0].features.shape[1]
    initial_weights = [
        np.zeros(feature_count),
        rng.normal(0, 0.1, (feature_count, HIDDEN_SIZE)),
        np.zeros(HIDDEN_SIZE),
        rng.normal(0, 0.1, HIDDEN_SIZE),
    ]
    direct, hidden, bias, output = weights = [array.astype(np.float32) for array in initial_weights]
    first_moments, second_moments = [0 * array for array in weights], [0 * array for array in weights]
    order = np.concatenate([rng.permutation(len(batches)) for _ in range(EPOCHS)])
    for step, index in enumerate(order, 1):
        # Input dropout keeps the network from depending on any one signal.
        features = batches[index].features * ((rng.random(feature_count) > DROPOUT) / (1 - DROPOUT)).astype(np.float32)
        activations = np.maximum(features @ hidden + bias, 0)
        score_gradient = batches[index].compute_gradient(features @ direct + activations @ output)
        hidden_gradient = np.outer(score_gradient, output) * (activations > 0)
        gradients = [
            score_gradient @ features + WEIGHT_DECAY * direct,
            features.T @ hidden_gradient + WEIGHT_DECAY * hidden,
            hidden_gradient.sum(axis=0),
            score_gradient @ activations + WEIGHT_DECAY * output,
        ]
        rate = LEARNING_RATE * (1 - step / len(order))
        for weight, first_moment, second_moment, gradient in zip(
            weights, first_moments, second_moments, gradients, strict=True
        ):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient**2 - second_moment)
            weight -= rate * first_moment / (1 - 0.9**step) / (np.sqrt(second_moment / (1 - 0.99**step)) + 1e-8)
    return weights
