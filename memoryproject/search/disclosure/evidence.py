"""The part of a removed text that is really gone, indexed for matching."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA, Prefix

from ..text.small_talk import is_small_talk
from . import cues
from .analysis import PREFIX_LENGTH, Analyzer, Sentence, Term
from .frequency import ENGLISH, get_surprisal

_SEGMENT_TERM_COUNT = 20
_NAME_BONUS = 1.0
_INEXACT_PENALTY = 0.5
_MIN_PREFIX_SHARE = 0.7
_MIN_COGNATE_RATIO = 85
_MIN_KEY_WORD_SURPRISAL = 4.3
_KEY_WORD_PREFIX_LENGTH = 6
_MIN_MISSPELLING_SURPRISAL = 5.9


@dataclass(eq=False)
class Segment:
    """Consecutive removed sentences. Terms count together only within one segment and one sentence of a reply."""

    sentences: list[Sentence] = field(default_factory=list)
    terms: dict[str, Term] = field(default_factory=dict)  # By stem.
    retained_stems: set[str] = field(default_factory=set)
    bigrams: set[tuple[str, str]] = field(default_factory=set)

    @cached_property
    def shingles(self) -> set[str]:
        return {shingle for sentence in self.sentences for shingle in sentence.shingles}


class Match(NamedTuple):
    stem: str  # Of the removed term.
    surprisal: float


class Evidence:
    def __init__(self, analyzer: Analyzer, text: str, retained: str, is_memory: bool) -> None:
        self.is_memory = is_memory
        self.language = analyzer.detect_language(text)
        self.segments: list[Segment] = []
        self.segments_by_stem: dict[str, list[Segment]] = defaultdict(list)
        self.surprisals: dict[str, float] = {}
        self.name_stems: set[str] = set()
        self._analyzer = analyzer
        self._terms_by_prefix: dict[str, list[Term]] = defaultdict(list)
        self._terms_by_spelling: dict[str, Term] = {}
        self._matches: dict[Term, Match | None] = {}
        if is_memory or not is_small_talk(text):
            self._add_sentences(text, retained)
        self.has_numbers = any(term.is_number for segment in self.segments for term in segment.terms.values())

    @cached_property
    def key_word_prefixes(self) -> set[str]:
        return {
            term.word[:_KEY_WORD_PREFIX_LENGTH]
            for segment in self.segments
            for stem, term in segment.terms.items()
            if self.surprisals[stem] >= _MIN_KEY_WORD_SURPRISAL or stem in self.name_stems
        }

    def find_matches(self, terms: list[Term]) -> dict[Term, Match]:
        """Return those of `terms` that are a removed term, or its inflection or cognate."""
        matches = self._matches
        for term in set(terms).difference(matches):
            matches[term] = self._find_match(term)
        return {term: match for term in terms if (match := matches[term])}

    def _find_match(self, term: Term) -> Match | None:
        analyzer = self._analyzer
        if term.stem in self.surprisals:
            is_name = term.is_capitalized and term.stem in self.name_stems
            surprisal = min(self.surprisals[term.stem], analyzer.get_surprisal(term))
            return Match(term.stem, surprisal + _NAME_BONUS * is_name)
        is_english = term.language == self.language == ENGLISH
        candidates = [
            other
            for other in self._terms_by_prefix.get(term.spelling[:PREFIX_LENGTH], ())
            if _has_common_root(term.spelling, other.spelling, PREFIX_LENGTH + is_english)
        ]
        if not candidates and term.language != self.language and len(term.spelling) > PREFIX_LENGTH:
            spellings = self._terms_by_spelling.keys()
            result = process.extractOne(term.spelling, spellings, scorer=fuzz.ratio, score_cutoff=_MIN_COGNATE_RATIO)
            candidates = [self._terms_by_spelling[result[0]]] if result else []
        if not candidates:
            return None
        stem = candidates[0].stem
        surprisal = min(self.surprisals[stem], analyzer.get_surprisal(term))
        # Two languages share far fewer words by chance than two texts in one language.
        return Match(stem, surprisal + (_NAME_BONUS if term.language != self.language else -_INEXACT_PENALTY))

    def _add_sentences(self, text: str, retained: str) -> None:
        sentences = self._analyzer.split_sentences(text, self.language)
        edit = _Edit(sentences, self._analyzer.split_sentences(retained, self.language))
        for sentence in sentences:
            terms = edit.find_removed_terms(sentence)
            if not terms:
                continue
            if not self.segments or len(self.segments[-1].terms) + len(terms) > _SEGMENT_TERM_COUNT:
                self.segments.append(Segment())
            segment = self.segments[-1]
            stems = {term.stem for term in terms}
            segment.retained_stems |= {term.stem for term in sentence.terms} - stems
            segment.bigrams |= {bigram for bigram in sentence.bigrams if not stems.isdisjoint(bigram)}
            # The meaning of a sentence that is mostly retained is no evidence.
            if 3 * len(terms) >= 2 * len(sentence.terms):
                segment.sentences.append(sentence)
            for term in terms:
                self._add_term(term, segment)
                is_key_word = term.is_capitalized and len(sentence.terms) == len(sentence.words) <= 4
                if is_key_word or sentence.is_name(term):
                    self.name_stems.add(term.stem)

    def _add_term(self, term: Term, segment: Segment) -> None:
        if term.stem not in segment.terms:
            segment.terms[term.stem] = term
            self.segments_by_stem[term.stem].append(segment)
        if term.stem not in self.surprisals:
            self.surprisals[term.stem] = self._analyzer.get_surprisal(term)
            if len(term.spelling) >= PREFIX_LENGTH:
                self._terms_by_prefix[term.spelling[:PREFIX_LENGTH]].append(term)
                self._terms_by_spelling[term.spelling] = term


class _Edit:
    """Compares the removed text with the text that replaces it."""

    def __init__(self, sentences: list[Sentence], retained_sentences: list[Sentence]) -> None:
        self._retained_texts = {sentence.text for sentence in retained_sentences}
        self._retained_stems = {term.stem for sentence in retained_sentences for term in sentence.terms}
        original_texts = {sentence.text for sentence in sentences}
        self._new_sentences = [sentence for sentence in retained_sentences if sentence.text not in original_texts]
        new_words = [word.casefold() for sentence in self._new_sentences for word in sentence.words]
        self._new_words = set(new_words)
        self._joined_words = set(map("".join, pairwise(new_words)))

    def find_removed_terms(self, sentence: Sentence) -> list[Term]:
        if sentence.text in self._retained_texts:
            return []
        terms = [term for term in sentence.terms if term.stem not in self._retained_stems]
        if not self._new_sentences:
            return terms
        if self._is_negation_changed(sentence):
            return sentence.terms
        words = [word.casefold() for word in sentence.words]
        fragments = {word for pair in pairwise(words) if "".join(pair) in self._new_words for word in pair}
        return [term for term in terms if term.word not in fragments and not self._is_typo(term)]

    def _is_negation_changed(self, sentence: Sentence) -> bool:
        stems = {term.stem for term in sentence.terms}
        counterparts = [
            other
            for other in self._new_sentences
            if 3 * len(stems.intersection(term.stem for term in other.terms)) >= 2 * len(stems)
        ]
        return bool(counterparts) and not any(_has_same_polarity(sentence, other) for other in counterparts)

    def _is_typo(self, term: Term) -> bool:
        if not term.spelling:
            return False
        if term.word in self._joined_words:
            return True
        max_distance = 1 if len(term.word) < 8 else 2
        results = process.extract(term.word, self._new_words, scorer=OSA.distance, score_cutoff=max_distance)
        return any(_is_correction(term, word, distance) for word, distance, _ in results)


def _has_same_polarity(sentence: Sentence, edited: Sentence) -> bool:
    """A negation in a clause that the edit appended or prepended leaves the meaning of `sentence` unchanged."""
    if len(cues.NEGATION.findall(edited.folded_text)) == len(cues.NEGATION.findall(sentence.folded_text)):
        return True
    _, is_contained, remainder = edited.folded_text.partition(sentence.folded_text.rstrip(".!?。"))
    return bool(is_contained) and len(remainder.split()) > 1


def _is_correction(term: Term, new_word: str, distance: float) -> bool:
    """Return whether `new_word` corrects the spelling of `term`, rather than replacing it with a similar word."""
    is_transposition = distance == 1 and sorted(term.word) == sorted(new_word)
    is_doubling = (
        distance == 1
        and len(term.word) != len(new_word)
        and _collapse_repeats(term.word) == _collapse_repeats(new_word)
    )
    if is_transposition or is_doubling:
        return True
    # A name has spelling variants with one more inner letter, as "Jon" has "John".
    is_insertion = distance == 1 and len(new_word) > len(term.word)
    if is_insertion and term.is_capitalized and (term.word[0], term.word[-1]) == (new_word[0], new_word[-1]):
        return True
    surprisal = get_surprisal(term.word, term.language)
    if surprisal < _MIN_MISSPELLING_SURPRISAL:
        return False
    if distance == 1 and len(term.word) != len(new_word):
        return True
    min_gain = 2 if term.is_capitalized or distance > 1 else 1
    return surprisal - get_surprisal(new_word, term.language) >= min_gain


def _collapse_repeats(word: str) -> list[str]:
    return [letter for letter, _ in groupby(word)]


def _has_common_root(spelling: str, other_spelling: str, min_length: int) -> bool:
    shorter_length = min(len(spelling), len(other_spelling))
    return Prefix.similarity(spelling, other_spelling) >= max(min_length, _MIN_PREFIX_SHARE * shorter_length)
