"""Scores sentence pairs with logistic models, whose weights `benchmarks.disclosure.fit` writes.

The "words" model needs no embedder. The "embeddings" model rescores the pairs whose "words" score is near 0.
A pair is a disclosure from the "doubtful" threshold. `is_certain` decides whether it is beyond doubt.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..text.terms import fold_text
from . import cues
from .analysis import Analyzer, Sentence, Span, split_words
from .evidence import Evidence
from .features import (
    COMMON_SURPRISAL,
    MAX_SHORT_REPLY_LENGTH,
    Context,
    Features,
    Pair,
    Vocabulary,
    compute_embedding_features,
    compute_word_features,
    create_pairs,
    filter_matches,
    is_certain,
)
from .numbers import find_numbers
from .restatement import is_restatement

if TYPE_CHECKING:
    from .semantics import SemanticModel

WEIGHTS_PATH = Path(__file__).with_name("weights.json")
EMBEDDING_MARGIN = 5.0  # In log-odds, on either side of 0.
_MAX_EMBEDDED_PAIRS = 5  # For each reply.
_MAX_CACHED_REPLIES = 2000
_LONG_REPLY_LENGTH = 600  # In characters.
_EMPTY_CONTEXT = Context()
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class RemovedText:
    """A message, fact, profile item, diary entry or document passage, or only a few key words."""

    text: str
    # The text that stays in memory instead, after an edit or a swipe. Its words are no evidence.
    retained: str = ""
    # True for a fact or a profile item: a rare word of the question counts if the reply applies it to the user.
    is_memory: bool = False


@dataclass(frozen=True)
class ReplyContext:
    """Independent text that the reply's author also had, and that stays in memory."""

    question: str = ""  # The message that the reply answers.
    background: tuple[str, ...] = ()  # Other messages, speaker names, the character card and other memories.


class Detection(NamedTuple):
    # Sorted and disjoint. A span is a word, or a sentence if its words alone do not suffice.
    spans: list[Span]
    is_doubtful: bool = False


class DisclosureDetector:
    """Create one for each transaction: it memoizes the analysis of user text, and is not thread-safe.

    It embeds at most `embedding_budget` sentences in all. With 0, it does not load the embedder.
    """

    def __init__(self, embedding_budget: int = 200) -> None:
        self._embedding_budget = embedding_budget
        self._analyzer = analyzer = Analyzer()
        # No cache refers to `self`, so the user text is freed with the detector and not by the cycle collector.
        self._get_evidence = cache(
            lambda removed: Evidence(analyzer, removed.text, removed.retained, removed.is_memory)
        )
        self._analyze_text = analyze_text = lru_cache(_MAX_CACHED_REPLIES)(analyzer.analyze_text)
        self._get_vocabulary = cache(lambda text: _build_vocabulary(analyze_text(text)[0]))
        self._merge_vocabularies = lru_cache(1)(partial(_merge_vocabularies, self._get_vocabulary))

    def has_evidence(self, removed: RemovedText) -> bool:
        """Return False if no information was removed, as with a typo fix, a pure addition or a greeting."""
        return bool(self._get_evidence(removed).segments)

    def may_share_key_word(self, reply: str, removed: RemovedText) -> bool:
        """Return whether `reply` may hold a rare word, name or number of `removed`. It is a quick substring test."""
        evidence, folded_reply = self._get_evidence(removed), reply.casefold()
        if evidence.has_numbers and _DIGIT.search(reply):
            return True
        return any(prefix in folded_reply for prefix in evidence.key_word_prefixes)

    def find_spans(self, text: str, removed: RemovedText) -> list[Span]:
        """Return the spans of `text`, which has no context, that reveal `removed`."""
        return self.detect_disclosure(text, removed).spans

    def detect_disclosure(
        self, reply: str, removed: RemovedText, get_context: Callable[[], ReplyContext] = ReplyContext
    ) -> Detection:
        """Return the spans of `reply` that reveal `removed`, which are none if it is innocent.

        `get_context` is called at most once, and not for a long reply that is plainly innocent.
        """
        evidence = self._get_evidence(removed)
        if not evidence.segments or self._is_plainly_innocent(reply, evidence):
            return Detection([])
        sentences, language = self._analyze_text(reply)
        thresholds = _load_weights()["thresholds"]
        # A context can only lower a score.
        min_score = min(thresholds["doubtful"], -self._get_embedding_margin())
        pairs = [
            pair
            for pair in create_pairs(sentences, language, evidence, self._semantics)
            if _compute_score(compute_word_features(pair, evidence, _EMPTY_CONTEXT)) >= min_score
        ]
        if not pairs and len(sentences) > MAX_SHORT_REPLY_LENGTH and not _find_confirming_cue(sentences):
            return Detection([])
        spans, has_certain_pair = [], False
        candidates = self._add_context(pairs, sentences, evidence, get_context())
        for features, pair, context in self._compute_features(candidates, evidence):
            if (score := _compute_score(features)) >= thresholds["doubtful"]:
                spans += self._locate_disclosure(pair, evidence, context)
                has_certain_pair |= is_certain(features, score >= thresholds["certain"])
        return Detection(_merge_spans(spans), is_doubtful=bool(spans) and not has_certain_pair)

    def is_restated(self, text: str, removed: RemovedText) -> bool:
        """Return whether the short memory `text` says essentially the same as `removed`."""
        return is_restatement(text, self._get_evidence(removed), self._analyzer)

    def extract_features(self, reply: str, removed: RemovedText, reply_context: ReplyContext) -> list[Features]:
        """Return all features of each pair that `detect_disclosure` could score, to fit the weights."""
        evidence = self._get_evidence(removed)
        if not evidence.segments:
            return []
        sentences, language = self._analyze_text(reply)
        pairs = create_pairs(sentences, language, evidence, self._semantics)
        rows = []
        for pair, context in self._add_context(pairs, sentences, evidence, reply_context):
            features = compute_word_features(pair, evidence, context)
            if self._semantics:
                features |= compute_embedding_features(pair, context, self._semantics)
            rows.append(features)
        return rows

    @cached_property
    def _semantics(self) -> SemanticModel | None:
        if self._embedding_budget <= 0:
            return None
        from .. import embedder
        from .semantics import SemanticModel

        model = embedder.load_embedder()
        return SemanticModel(model, self._analyzer, self._embedding_budget) if model else None

    def _is_plainly_innocent(self, reply: str, evidence: Evidence) -> bool:
        """A fast test without sentence splitting: in a long reply, only a shared word or a confirmation can count."""
        if self._semantics or len(reply) < _LONG_REPLY_LENGTH or cues.CONFIRMATION.search(fold_text(reply[:100])):
            return False
        words = split_words(reply)
        if evidence.has_numbers:
            words += [number for number, _, _ in find_numbers(reply)]
        return not evidence.find_matches(self._analyzer.get_terms(words, self._analyzer.detect_language(reply)))

    def _get_embedding_margin(self) -> float:
        """The margin shrinks with the budget, which reserves the last embeddings for the most doubtful pairs."""
        semantics = self._semantics
        return EMBEDDING_MARGIN * semantics.remaining_budget / self._embedding_budget if semantics else 0.0

    def _add_context(
        self, pairs: list[Pair], sentences: list[Sentence], evidence: Evidence, reply_context: ReplyContext
    ) -> list[tuple[Pair, Context]]:
        """Attach the context to `pairs`, and add the pairs of the question if the reply's `sentences` confirm it."""
        question = reply_context.question
        question_sentences, language = self._analyze_text(question)
        confirmation = _find_confirming_cue(sentences)
        # A short answer to "Do I live in Leeds?" reveals "I live in Leeds" whatever its wording.
        is_short = 0 < len(sentences) <= MAX_SHORT_REPLY_LENGTH
        if is_short and any(self._asks_to_confirm(sentence, evidence) for sentence in question_sentences):
            confirmation = confirmation or sentences[0]
        if not pairs and not confirmation:
            return []
        background = self._merge_vocabularies(reply_context.background)
        context = Context(question, language, self._get_vocabulary(question), background)
        candidates = [(pair, context) for pair in pairs]
        if confirmation:
            question_pairs = create_pairs(question_sentences, language, evidence, self._semantics, confirmation)
            candidates += [(pair, Context(background=background)) for pair in question_pairs]
        return candidates

    def _asks_to_confirm(self, question: Sentence, evidence: Evidence) -> bool:
        text = question.folded_text
        is_polar = bool(cues.POLAR_QUESTION.search(text) and cues.FIRST_PERSON.search(text))
        return is_polar and is_restatement(question.text, evidence, self._analyzer)

    def _compute_features(
        self, candidates: list[tuple[Pair, Context]], evidence: Evidence
    ) -> list[tuple[Features, Pair, Context]]:
        rows = [(compute_word_features(pair, evidence, context), pair, context) for pair, context in candidates]
        rows.sort(key=lambda row: _compute_score(row[0]), reverse=True)
        for features, pair, context in rows[:_MAX_EMBEDDED_PAIRS]:
            if self._semantics and abs(_compute_score(features)) < self._get_embedding_margin():
                features |= compute_embedding_features(pair, context, self._semantics)
        return rows

    def _locate_disclosure(self, pair: Pair, evidence: Evidence, context: Context) -> list[Span]:
        if pair.confirmation:
            return [pair.confirmation.span]
        matches = filter_matches(pair, evidence, context)
        terms = {term for term, match in matches.items() if match.surprisal > COMMON_SURPRISAL}
        has_key_word = any(match.surprisal > COMMON_SURPRISAL + 2 for match in matches.values())
        if terms and (has_key_word or _compute_score(compute_word_features(pair, evidence, context)) >= 0):
            return self._analyzer.locate_terms(pair.sentence, terms)
        return [pair.sentence.span]


def _build_vocabulary(sentences: list[Sentence]) -> Vocabulary:
    stems = frozenset(term.stem for sentence in sentences for term in sentence.terms)
    return Vocabulary(stems, frozenset().union(*(sentence.bigrams for sentence in sentences)))


def _merge_vocabularies(get_vocabulary: Callable[[str], Vocabulary], texts: tuple[str, ...]) -> Vocabulary:
    vocabularies = [get_vocabulary(text) for text in texts]
    stems = frozenset().union(*(vocabulary.stems for vocabulary in vocabularies))
    return Vocabulary(stems, frozenset().union(*(vocabulary.bigrams for vocabulary in vocabularies)))


def _find_confirming_cue(sentences: list[Sentence]) -> Sentence | None:
    for sentence in sentences[:2]:
        text = sentence.folded_text
        if cues.CONFIRMATION.search(text) or (cues.RECOLLECTION.search(text) and not cues.NEGATION.search(text)):
            return sentence
    return None


def _compute_score(features: Features) -> float:
    level = "embeddings" if "similarity" in features else "words"
    return sum(weight * features[name] for name, weight in _load_weights()[level].items())


def _merge_spans(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


@cache
def _load_weights() -> dict[str, Features]:
    return json.loads(WEIGHTS_PATH.read_bytes())
