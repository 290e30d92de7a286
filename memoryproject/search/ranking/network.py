"""The ranking model: a weighted sum of the signals plus one small hidden layer. `benchmarks.recall.fit` trains it."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from .signals import Signals

WEIGHTS_PATH = Path(__file__).with_name("weights.json")


@dataclass
class Network:
    signal_names: list[str]
    linear_weights: np.ndarray
    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    gate_weights: list[float] = field(default_factory=list)  # The bias, then one for each gate feature.

    def compute_scores(self, signals: Signals) -> np.ndarray:
        """Return a logit for each candidate. Scores are comparable only within one search."""
        features = np.array([signals[name] for name in self.signal_names], np.float32).T
        hidden_layer = np.maximum(features @ self.hidden_weights + self.hidden_bias, 0)
        return features @ self.linear_weights + hidden_layer @ self.output_weights

    def compute_gate_probability(self, features: dict[str, float]) -> float:
        """Return the probability that the pool with these gate `features` holds something that its query needs."""
        return float(1 + np.tanh(np.dot(self.gate_weights, [1, *features.values()]) / 2)) / 2

    def save_weights(self, path: Path) -> None:
        """Write JSON with one line per signal, which keeps diffs readable."""
        signal_rows = zip(self.signal_names, np.column_stack([self.linear_weights, self.hidden_weights]), strict=True)
        rows = [
            ("gate", np.array(self.gate_weights)),
            ("bias", self.hidden_bias),
            ("output", self.output_weights),
            *signal_rows,
        ]
        lines = [f" {json.dumps(name)}: {json.dumps(row.astype(float).round(4).tolist())}" for name, row in rows]
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@cache
def load_ranker_weights() -> Network:
    rows = {name: np.array(row, np.float32) for name, row in json.loads(WEIGHTS_PATH.read_bytes()).items()}
    hidden_bias, output_weights = rows.pop("bias"), rows.pop("output")
    gate_weights = rows.pop("gate").tolist()
    matrix = np.array([*rows.values()])
    return Network([*rows], matrix[:, 0].copy(), matrix[:, 1:].copy(), hidden_bias, output_weights, gate_weights)
