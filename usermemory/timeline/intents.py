"""Detects questions about the course of past chats or about plans, which a search by similarity cannot answer.

A softmax classifier is fitted to the embeddings of `intent_examples.txt` on first use, so it suits any embedder.
"""

import os
import threading
import zlib
from contextlib import suppress
from enum import StrEnum
from functools import cache
from pathlib import Path

import numpy as np
from django.conf import settings

from memoryproject.search import embedder
from memoryproject.search.query_embedding import QueryEmbeddingCache
from memoryproject.search.text.passages import split_sentences

EXAMPLES_PATH = Path(__file__).with_name("intent_examples.txt")
# A longer message is classified by its last sentence, if that is a question.
MAX_MESSAGE_CHARACTERS = 140
# A false positive costs some tokens, whereas a false negative costs the answer.
MAX_OTHER_PROBABILITY = 0.5
MIN_RELATIVE_PROBABILITY = 0.4
FIT_STEP_COUNT, LEARNING_RATE, WEIGHT_DECAY = 300, 8.0, 3e-4
_fit_lock = threading.Lock()


class Intent(StrEnum):
    OTHER = "other"
    RECAP = "recap"  # What happened or was discussed, usually in a period.
    LAST = "last"  # The previous conversation.
    RESUME = "resume"  # Where some subject was left.
    FIRST = "first"  # The earliest conversation.
    UPCOMING = "upcoming"
    UNFINISHED = "unfinished"


def detect_intents(text: str, embeddings: QueryEmbeddingCache) -> list[Intent]:
    """Return the likely intents of the message `text`, most likely first. Empty for any other message."""
    if len(text) > MAX_MESSAGE_CHARACTERS:
        if not text.rstrip().endswith(("?", "？", "؟")):
            return []
        text = split_sentences(text[-MAX_MESSAGE_CHARACTERS:])[-1]
    if not text.strip() or not (model := embedder.load_embedder()) or not (embedding := embeddings.get_embedding(text)):
        return []
    weights = load_weights(model)
    other_probability, *probabilities = _apply_softmax(embedding.vector @ weights[:-1] + weights[-1])
    if other_probability > MAX_OTHER_PROBABILITY:
        return []
    ranked = sorted(zip(probabilities, list(Intent)[1:], strict=True), reverse=True)
    return [intent for probability, intent in ranked if probability >= MIN_RELATIVE_PROBABILITY * ranked[0][0]]


def read_examples(path: Path) -> list[tuple[str, Intent]]:
    """Parse a file of `[intent]` headings, each followed by one example per line."""
    examples, intent = [], Intent.OTHER
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            intent = Intent(line.strip("[]"))
        elif line and not line.startswith("#"):
            examples.append((line, intent))
    return examples


def load_weights(model: embedder.Embedder) -> np.ndarray:
    with _fit_lock:
        return _load_weights(model)


@cache
def _load_weights(model: embedder.Embedder) -> np.ndarray:
    """Return a column of weights per intent, with the bias last. They are cached on disk, since a fit takes seconds."""
    # The probe's signs identify the embedder's files, and this module's text identifies the fit's parameters.
    probe = np.packbits(model.embed(EXAMPLES_PATH.name) > 0).tobytes()
    checksum = zlib.crc32(probe + EXAMPLES_PATH.read_bytes() + Path(__file__).read_bytes())
    path = Path(settings.CACHE_DIR, "intents", f"{checksum:08x}.npy")
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    texts, intents = zip(*read_examples(EXAMPLES_PATH), strict=True)
    weights = fit_weights(np.array(model.embed_all(texts)), np.array([list(Intent).index(item) for item in intents]))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(f".{os.getpid()}.npy")
        np.save(temporary_path, weights)
        temporary_path.replace(path)
    return weights


def fit_weights(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Fit by gradient descent. The inputs are standardised, because embedders differ in how widely vectors spread."""
    mean = vectors.mean(axis=0)
    scale = np.linalg.norm(vectors - mean, axis=1).mean()
    inputs, targets = (vectors - mean) / scale, np.eye(len(Intent), dtype=vectors.dtype)[labels]
    weights, bias = np.zeros((inputs.shape[1], len(Intent)), vectors.dtype), np.zeros(len(Intent), vectors.dtype)
    for _ in range(FIT_STEP_COUNT):
        errors = (_apply_softmax(inputs @ weights + bias) - targets) / len(inputs)
        weights -= LEARNING_RATE * (inputs.T @ errors + WEIGHT_DECAY * weights)
        bias -= errors.sum(axis=0)
    return np.vstack([weights / scale, bias - mean @ weights / scale])


def _apply_softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)
