"""Refit the small-talk and intent classifiers: python -m benchmarks.recall.fit_turns"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings

from memoryproject.search import embedder
from memoryproject.search.ranking import intent
from memoryproject.search.text.small_talk import WEIGHTS_PATH, extract_collapsed_words, extract_features
from usermemory.recall.tests.languages import read_turns

from .environment import setup_temporary_django
from .labelled_sets import CASES
from .regression import fit_dense_regression

FOLD_COUNT, STEP_COUNT, LEARNING_RATE, MIN_FEATURE_COUNT, MIN_WEIGHT = 5, 400, 0.3, 3, 0.1
SMALL_TALK_WEIGHT = 0.15  # In the intent model, where its examples outnumber all others.
Row = Mapping[Any, float]


def fit_logistic_regression(rows: Sequence[Row], labels: Sequence[bool], decay: float) -> dict[Any, float]:
    counts = Counter(name for row in rows for name in row)
    columns = {name: column for column, name in enumerate(name for name in counts if counts[name] >= MIN_FEATURE_COUNT)}
    cells = [
        (index, columns[name], value)
        for index, row in enumerate(rows)
        for name, value in row.items()
        if name in columns
    ]
    row_indexes, column_indexes, values = map(np.array, zip(*cells, strict=True))
    weights, first_moment, second_moment = np.zeros((3, len(columns)))
    for step in range(1, STEP_COUNT + 1):
        errors = 1 / (1 + np.exp(-np.bincount(row_indexes, values * weights[column_indexes], len(rows)))) - labels
        gradient = np.bincount(column_indexes, values * errors[row_indexes]) + decay * weights
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.01 * (gradient**2 - second_moment)
        weights -= (
            LEARNING_RATE * (1 - step / STEP_COUNT) * first_moment / (np.sqrt(second_moment / (1 - 0.99**step)) + 1e-8)
        )
    return dict(zip(columns, weights.tolist(), strict=True))


def fit_lexical_model(examples: Mapping[str, bool]) -> tuple[dict[str, float], set[str]]:
    words = {text: extract_collapsed_words(text) for text in examples}
    counts = Counter(stem for text in examples if examples[text] for stem in {word[0] for word in words[text]})
    # A word counts as familiar only if another example has it too, as will be the case for a new turn.
    repeated = {stem for stem in counts if counts[stem] > 1}
    rows = [
        extract_features(text, words[text], repeated if is_small_talk else counts)
        for text, is_small_talk in examples.items()
    ]
    return fit_logistic_regression(rows, [*examples.values()], decay=0.05), {*counts}


def fit_semantic_model(examples: Mapping[str, bool], vectors: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return weights that correct the lexical model's log odds on held-out examples with their embeddings."""
    rows, labels = [], []
    for fold in range(FOLD_COUNT):
        held_out = dict([*examples.items()][fold::FOLD_COUNT])
        weights, familiar = fit_lexical_model(
            {text: is_small_talk for text, is_small_talk in examples.items() if text not in held_out}
        )
        for text, is_small_talk in held_out.items():
            features = extract_features(text, extract_collapsed_words(text), familiar)
            rows.append([sum(weights.get(name, 0) * value for name, value in features.items()), *vectors[text]])
            labels.append(is_small_talk)
    return fit_dense_regression(np.array(rows), np.array(labels), decay=0.2)


def fit_intent_model(kind_by_text: Mapping[str, str], vectors: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    features, kinds = np.array([vectors[text] for text in kind_by_text]), np.array([*kind_by_text.values()])
    labels = {"personal": np.isin(kinds, ["personal", "repeat"]), "repeat": kinds == "repeat"}
    sample_weights = np.where(kinds == "small talk", SMALL_TALK_WEIGHT, 1)
    rows = {name: fit_dense_regression(features, labels[name], 0.05, sample_weights) for name in labels}
    rows["question"] = 10 * features[kinds == "personal"].mean(axis=0)
    return {name: row.round(3).tolist() for name, row in rows.items()}


def read_kinds(file_name: str) -> dict[str, str]:
    return {text: kind for (_, kind), texts in read_turns(CASES / file_name).items() for text in texts}


def write_weights(path: Path, weights: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(weights, ensure_ascii=False, sort_keys=True, separators=(",", ":")) + "\n")
    print(f"Wrote {path}")


def fit_classifiers() -> None:
    intents = read_kinds("intents.txt")
    turns = {text: kind == "small talk" for text, kind in (intents | read_kinds("small_talk.txt")).items()}
    vectors = dict(zip(turns, embedder.load_embedder().embed_all([*turns]), strict=True))
    lexical_weights, familiar = fit_lexical_model(turns)
    small_talk_weights = {
        "spelling": {name: round(weight, 2) for name, weight in lexical_weights.items() if abs(weight) >= MIN_WEIGHT},
        "familiar": sorted(familiar),
        "meaning": {
            "embedder": settings.RECALL_EMBEDDER,
            "weights": fit_semantic_model(turns, vectors).round(3).tolist(),
        },
    }
    write_weights(WEIGHTS_PATH, small_talk_weights)
    intents |= {text: "small talk" for text, is_small_talk in turns.items() if is_small_talk}
    write_weights(intent.WEIGHTS_PATH, {"embedder": settings.RECALL_EMBEDDER, **fit_intent_model(intents, vectors)})


if __name__ == "__main__":
    with setup_temporary_django():
        fit_classifiers()
