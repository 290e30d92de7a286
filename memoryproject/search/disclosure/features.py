"""The features of a pair: one sentence of a reply and one segment of the removed text."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from math import log10
from typing import TYPE_CHECKING

from ..text.small_talk import is_small_talk
from . import cues
from .analysis import Sentence, Term
from .evidence import Evidence, Match, Segment
from .frequency import ENGLISH

if TYPE_CHECKING:
    from .semantics import SemanticModel

Features = dict[str, float]

COMMON_SURPRISAL = 3.0  # A word this frequent carries no information.
_RARE_SURPRISAL = 4.7
_MIN_QUOTED_BIGRAMS = 2
_KEY_WORD_SURPRISAL = 5.5
MAX_SHORT_REPLY_LENGTH = 6  # In sentences.
_MAX_COSINE = 0.6


@dataclass(frozen=True)
class Vocabulary:
    """The terms of a retained text."""

    stems: frozenset[str] = frozenset()
    bigrams: frozenset[tuple[str, str]] = frozenset()


@dataclass(frozen=True)
class Context:
    question_text: str = ""
    question_language: str = ""
    question: Vocabulary = Vocabulary()
    background: Vocabulary = Vocabulary()

    @cached_property
    def is_general_question(self) -> bool:
        """Whether the question is in English, and is not about the asker."""
        is_english = bool(self.question.stems) and self.question_language == ENGLISH
        return is_english and not cues.PERSONAL_QUESTION.search(self.question_text.lower())

    def has_stem(self, stem: str) -> bool:
        return stem in self.question.stems or stem in self.background.stems


@dataclass(frozen=True)
class Pair:
    sentence: Sentence
    segment: Segment
    matches: dict[Term, Match]
    reply_term_count: int
    language: str
    # When set, `sentence` is part of the question, and this sentence of the reply confirms it.
    confirmation: Sentence | None = None

    @property
    def is_personal(self) -> bool:
        if self.confirmation:
            return bool(cues.FIRST_PERSON.search(self.sentence.folded_text))
        return self.sentence.has_second_person


def create_pairs(
    sentences: list[Sentence],
    language: str,
    evidence: Evidence,
    semantics: SemanticModel | None,
    confirmation: Sentence | None = None,
) -> list[Pair]:
    """Pair each sentence that could reveal something with the segments most similar to it in words and in meaning."""
    pairs = []
    term_count = sum(len(sentence.terms) for sentence in sentences)
    for sentence in sentences:
        matches = evidence.find_matches(sentence.terms)
        segments = []
        if matches:
            overlaps: Counter[Segment] = Counter()
            for stem, surprisal in dict(matches.values()).items():
                overlaps.update(dict.fromkeys(evidence.segments_by_stem[stem], round(10 * surprisal) - 25))
            segments = [segment for segment, _ in overlaps.most_common(2)]
            # The rarest word may be the only one that the background does not explain.
            segments.append(evidence.segments_by_stem[max(matches.values(), key=lambda match: match[1]).stem][0])
        is_short = len(sentences) <= MAX_SHORT_REPLY_LENGTH
        if sentence.terms and (sentence.has_second_person or (is_short and not is_small_talk(sentence.text))):
            if semantics:
                segments.append(semantics.find_nearest_segment(sentence.terms, evidence))
            elif not segments and is_short:
                segments.append(evidence.segments[0])
        for segment in dict.fromkeys(segments):
            segment_matches = {term: match for term, match in matches.items() if match.stem in segment.terms}
            pairs.append(Pair(sentence, segment, segment_matches, term_count, language, confirmation))
    return pairs


def filter_matches(pair: Pair, evidence: Evidence, context: Context) -> dict[Term, Match]:
    """Return the matches of `pair` that `context` does not explain."""
    applies_memory = evidence.is_memory and pair.is_personal
    # A quotation is a disclosure even if each of its words occurs somewhere in the context.
    bigrams = _find_new_bigrams(pair, context)
    quoted_stems = set(chain.from_iterable(bigrams)) if len(bigrams) >= _MIN_QUOTED_BIGRAMS else set()
    return {
        term: match
        for term, match in pair.matches.items()
        if term.stem in quoted_stems
        or not context.has_stem(term.stem)
        or (applies_memory and match.surprisal >= _RARE_SURPRISAL and term.stem not in context.background.stems)
    }


def _find_new_bigrams(pair: Pair, context: Context) -> set[tuple[str, str]]:
    if not pair.matches:
        return set()
    return (pair.sentence.bigrams & pair.segment.bigrams) - context.question.bigrams - context.background.bigrams


def compute_word_features(pair: Pair, evidence: Evidence, context: Context) -> Features:
    sentence, segment = pair.sentence, pair.segment
    matches = filter_matches(pair, evidence, context)
    information = {match.stem: max(0.0, match.surprisal - COMMON_SURPRISAL) for match in matches.values()}
    rarest_information = max(information.values(), default=0.0)
    segment_information = sum(max(0.1, evidence.surprisals[stem] - COMMON_SURPRISAL) for stem in segment.terms)
    retained_count = len(segment.retained_stems.intersection(term.stem for term in sentence.terms)) if matches else 0
    # The number of word pairs that could match by chance, as a logarithm.
    reply_length, removed_length = log10(max(10, pair.reply_term_count)), log10(max(10, len(evidence.surprisals)))
    has_support = len(information) + retained_count > 1
    new_count = sum(
        not context.has_stem(term.stem) and term.stem not in segment.retained_stems for term in sentence.terms
    )
    # Cues without a shared word cannot tell the changed part of an edited sentence from the retained part.
    cue_weight = new_count / (len(sentence.terms) + 1) * bool(matches or segment.sentences)
    has_justification = bool(cues.JUSTIFICATION.search(sentence.folded_text))
    # Across languages, cues are nearly all the evidence there is, and many languages omit the pronoun.
    is_personal = pair.is_personal or (has_justification and pair.language != evidence.language)
    is_statement = is_personal and not sentence.text.endswith(("?", "？"))
    is_assertion = is_statement and (pair.language != ENGLISH or bool(cues.ASSERTION.search(sentence.personal_text)))
    return {
        "bias": 1.0,
        "rarest_match": rarest_information,
        "segment_coverage": min(1.0, sum(information.values()) / segment_information),
        "reply_coverage": len(matches) / max(1, pair.reply_term_count),
        "quotation": len(matches) > 1 and not sentence.shingles.isdisjoint(segment.shingles),
        "name_or_number": any(
            (match.surprisal > 4 or has_support)
            and (term.is_number or (term.is_capitalized and match.stem in evidence.name_stems))
            for term, match in matches.items()
        ),
        "second_person": is_statement * cue_weight,
        "justification": has_justification * cue_weight,
        "confirmation": bool(pair.confirmation) and pair.is_personal,
        "general_question": context.is_general_question and not is_assertion,
        "reply_length": reply_length - 1,
        "removed_length": removed_length - 1,
        # A long document has most words, and a sentence near any topic.
        "document_length": max(0.0, removed_length - 2.3),
    }


def is_certain(features: Features, has_high_score: bool) -> bool:
    """Return whether a revealing pair is beyond doubt, so that its reply is never sent to a model for review.

    It is if it repeats or confirms removed words, or if its high score rests on more than cues such as "your".
    """
    has_key_word = features["rarest_match"] >= _KEY_WORD_SURPRISAL - COMMON_SURPRISAL
    is_literal = has_key_word or any(features[name] for name in ("quotation", "name_or_number", "confirmation"))
    return is_literal or (has_high_score and (features["rarest_match"] > 0 or "similarity" in features))


def compute_embedding_features(pair: Pair, context: Context, semantics: SemanticModel) -> Features:
    """Return no features if the budget is spent, or if the segment has no wholly removed sentence."""
    texts = [sentence.text for sentence in pair.segment.sentences]
    if not (cosines := semantics.compare_sentence(pair.sentence.text, texts, context.question_text)):
        return {}
    # The more of the removed words the context has, the more it explains the similarity.
    unexplained_share = sum(not context.has_stem(stem) for stem in pair.segment.terms) / len(pair.segment.terms)
    # One rare shared word can account for most of a cosine.
    if any(
        match.surprisal >= _RARE_SURPRISAL and match.stem in context.background.stems for match in pair.matches.values()
    ):
        unexplained_share /= 2
    similarity, residual_similarity = (min(max(cosine, 0.0), _MAX_COSINE) * unexplained_share for cosine in cosines)
    return {
        "similarity": similarity,
        "personal_similarity": similarity * pair.is_personal,
        "residual_similarity": residual_similarity,
    }
