"""Parses a search text into weighted words, a period and an embedding."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from ..embedder import normalize_vectors
from ..query_embedding import QueryEmbeddingCache, QueryTokens, truncate_middle
from ..text.cues import refers_to_past
from ..text.dates import Period, parse_period
from ..text.terms import Word, extract_terms, extract_words
from ..text.traits import Trait, detect_traits
from ..text.wordlists import GRAMMAR_CHARACTERS, GRAMMAR_PAIRS, RECALL_REQUEST_WORDS
from .intent import Intent, classify_intent, remove_question_direction

MAX_WORDS = 160
# A message may report an event up to this long after it happened.
REPORTING_DELAY = timedelta(days=7)
CONTEXT_WEIGHT, REQUEST_WEIGHT, GRAMMAR_WEIGHT = 0.6, 0.3, 0.05
_REQUEST_TERMS = extract_terms(RECALL_REQUEST_WORDS)


@dataclass
class Query:
    words: list[Word]
    weights: np.ndarray  # One per word.
    traits: Trait
    period: Period | None
    subject: str  # The text without the phrase that names the period.
    context: str
    vector: np.ndarray | None = None
    tokens: QueryTokens | None = None
    intent: Intent = field(default_factory=Intent)


def parse_query(
    text: str, context_turns: Sequence[str], now: datetime, latest: datetime | None, embeddings: QueryEmbeddingCache
) -> Query:
    """`context_turns` are the earlier turns that `text` refers to. Their words get a lower weight."""
    # "I ran today, and my knee hurts" does not ask for today's messages.
    period = parse_period(text, now, latest) if refers_to_past(text) else None
    subject, context = period.remaining_text if period else text, " ".join(context_turns)
    subject_words, context_words = truncate_middle(embeddings.get_words(subject), MAX_WORDS), extract_words(context)
    context_weight = min(CONTEXT_WEIGHT, (len(subject_words) + 0.5) / (len(context_words) + 1))
    weight_by_word = dict.fromkeys(context_words, context_weight) | {word: _get_weight(word) for word in subject_words}
    weights = np.array([*weight_by_word.values()], np.float32)
    return Query([*weight_by_word], weights, detect_traits(text), period, subject, context)


def add_embedding(query: Query, embeddings: QueryEmbeddingCache) -> None:
    """Set the fields that need the embedder. It is a separate step, so that term lookups overlap with the model."""
    if embedding := embeddings.get_embedding(query.subject):
        query.vector, query.tokens = embedding.vector, embedding.tokens
        query.intent = classify_intent(embedding.vector)
        if query.context and (with_context := embeddings.get_embedding(f"{query.context} {query.subject}")):
            query.vector = normalize_vectors(embedding.vector + with_context.vector)
            query.tokens = embedding.tokens or with_context.tokens
        query.vector = remove_question_direction(query.vector)


def _get_weight(word: Word) -> float:
    if word[0] in GRAMMAR_PAIRS or GRAMMAR_CHARACTERS.issuperset(word[0]):
        return GRAMMAR_WEIGHT
    return REQUEST_WEIGHT if word[0] in _REQUEST_TERMS else 1
