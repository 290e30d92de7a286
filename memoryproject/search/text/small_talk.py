"""Classifies small talk by character n-grams. `benchmarks.recall.fit_turns` trains the weights."""

import json
import re
from collections.abc import Container, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .cues import is_follow_up
from .terms import Word, extract_words, fold_text, iterate_words

WEIGHTS_PATH = Path(__file__).with_name("small_talk.json")
MAX_CHARACTERS = 160
LIKELY_LOG_ODDS, CERTAIN_LOG_ODDS = 0.0, 2.0
_REPEATED_CHARACTER = re.compile(r"(.)\1{2,}")


class SmallTalkPrediction(NamedTuple):
    log_odds: float
    unfamiliar_words: Sequence[Word] = ()  # The words that occur in no training example of small talk.

    @property
    def is_clear(self) -> bool:
        return self.log_odds > (CERTAIN_LOG_ODDS if self.unfamiliar_words else LIKELY_LOG_ODDS)


def is_small_talk(text: str) -> bool:
    """Return True only with high confidence, for callers where a false positive would lose content."""
    familiar = load_small_talk_weights()["familiar"]
    if len(text) > MAX_CHARACTERS or any(word[0] not in familiar for word in iterate_words(_collapse_repeats(text))):
        return False
    return classify_small_talk(text).log_odds > CERTAIN_LOG_ODDS


def classify_small_talk(text: str) -> SmallTalkPrediction:
    if len(text) > MAX_CHARACTERS:
        return SmallTalkPrediction(float("-inf"))
    if not any(map(str.isalnum, text)):
        return SmallTalkPrediction(float("inf"))
    model, text_words = load_small_talk_weights(), extract_collapsed_words(text)
    features = extract_features(text, text_words, model["familiar"])
    log_odds = sum(model["spelling"].get(name, 0) * value for name, value in features.items())
    return SmallTalkPrediction(log_odds, [word for word in text_words if word[0] not in model["familiar"]])


def extract_collapsed_words(text: str) -> list[Word]:
    return extract_words(_collapse_repeats(text))


def extract_features(text: str, text_words: Sequence[Word], familiar: Container[str]) -> dict[str, float]:
    """Return the tokens and character 1- to 3-grams of `text`, and how many of `text_words` are not `familiar`."""
    tokens = re.findall(r"\w+|[?*]", _collapse_repeats(fold_text(text)))
    line = f" {' '.join(tokens)} "
    ngrams = {line[start : start + size] for size in (1, 2, 3) for start in range(len(line) - size + 1)}
    ngrams.update(f" {token} " for token in tokens)
    unfamiliar_count = sum(word[0] not in familiar for word in text_words)
    return dict.fromkeys(ngrams, len(ngrams) ** -0.5) | {
        f"#{min(unfamiliar_count, 4)} unfamiliar": 1,
        "#share unfamiliar": unfamiliar_count / max(len(text_words), 1) / 2,
        "#follows up": is_follow_up(text) / 2,
    }


def _collapse_repeats(text: str) -> str:
    return _REPEATED_CHARACTER.sub(r"\1\1", text)


@cache
def load_small_talk_weights() -> dict[str, Any]:
    model = json.loads(WEIGHTS_PATH.read_bytes())
    return model | {"familiar": frozenset(model["familiar"])}
