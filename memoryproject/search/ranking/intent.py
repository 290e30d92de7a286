"""Estimates from a turn's embedding what it asks of memory. `benchmarks.recall.fit_turns` trains the weights."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from django.conf import settings

from ..embedder import normalize_vectors

WEIGHTS_PATH = Path(__file__).with_name("intent.json")


class Intent(NamedTuple):
    """Log odds. Both are 0 without the embedder that the weights were fitted to."""

    personal: float = 0  # It asks about the user, someone they know, or an earlier chat.
    repeat: float = 0  # It asks for an earlier text again, such as a recipe.


class IntentModel(NamedTuple):
    embedder_name: str
    weights: np.ndarray  # A row for each field of `Intent`: the bias, then one weight per dimension.
    question_direction: np.ndarray  # The normalized mean of the questions about the user.


def classify_intent(vector: np.ndarray) -> Intent:
    model = load_intent_model()
    if model.embedder_name != settings.RECALL_EMBEDDER:
        return Intent()
    return Intent(*(model.weights[:, 0] + model.weights[:, 1:] @ vector).tolist())


def remove_question_direction(vector: np.ndarray) -> np.ndarray:
    """Remove what all questions about the user share, so that the subject decides which passages are near."""
    model = load_intent_model()
    if model.embedder_name != settings.RECALL_EMBEDDER:
        return vector
    return normalize_vectors(vector - (vector @ model.question_direction) * model.question_direction)


@cache
def load_intent_model() -> IntentModel:
    fields = json.loads(WEIGHTS_PATH.read_bytes())
    weights = np.array([fields[name] for name in Intent._fields], np.float32)
    return IntentModel(fields["embedder"], weights, normalize_vectors(np.array(fields["question"], np.float32)))
