"""Text split into sentences and terms."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import Stemmer

from ..text.terms import fold_text
from ..text.wordlists import BASE_FORMS, GRAMMAR_CHARACTERS, STOP_WORDS
from . import cues
from .frequency import ENGLISH, detect_language, get_surprisal
from .numbers import NUMBER_PREFIX, NUMBER_WORDS, estimate_number_surprisal, find_numbers

Span = tuple[int, int]

PREFIX_LENGTH = 4
_MIN_FOREIGN_SURPRISAL = 3.2  # More frequent words are function words.
_MAX_CHARACTER_SURPRISAL, _MAX_BIGRAM_SURPRISAL = 3.8, 5.5
_BIGRAM_BONUS = 1.0  # A text has more bigrams than words, so each is rarer than the word lists say.
_LANGUAGE_SAMPLE_LENGTH = 250
_SHINGLE_LENGTH = 7
_IGNORED_WORDS = STOP_WORDS["english"] | {"yes", "ok", "okay", "dont", "im", "ive"}

# Scripts that are indexed by character bigrams: Thai, hiragana, Han and Hangul.
_UNSPACED = "\u0e01-\u0e4e\u3041-\u3096\u3005\u3400-\u9fff\uac00-\ud7af"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_WORD = re.compile(
    rf"[{_UNSPACED}]+|[{_KATAKANA}]+|(?:[^\W\d_{_UNSPACED}{_KATAKANA}]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff])+"
)
_ASCII_WORD = re.compile("[A-Za-z]+")
_NON_ASCII_LETTER = re.compile("[^\x00-\x7f\u2000-\u206f]")  # Typographic punctuation is not a letter.
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_HAN = re.compile("[\u3400-\u9fff]")
_HIRAGANA = re.compile("[\u3041-\u3096]")
_DIGIT_OR_HAN = re.compile(r"[\d\u3400-\u9fff]")
_SENTENCE_BREAK = re.compile(r"""[.!?…]["'”»)*]*[ \t]+|[。！？]|\n""")
_TITLE = re.compile(r"\b(?:Mrs?|Ms|Dr|St|e\.g|i\.e)\. $")
_LIST_MARKER = re.compile(r"[\s*#>-]*\d\d?\.\s+")
_REPEATED_LETTER = re.compile(r"(.)\1+")
_TRANSLITERATION = str.maketrans("абвгдезийклмнопрстуфыэюяцчшжхkyz", "abvgdesiiclmnoprstufieuaccsjhcis", "ьъ")


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    word: str  # Case-folded, or a number in canonical form.
    stem: str
    spelling: str  # Transliterated and simplified, to compare inflections and cognates. Empty for a number.
    language: str
    is_capitalized: bool

    @property
    def is_number(self) -> bool:
        return self.word.startswith(NUMBER_PREFIX)


class Sentence:
    def __init__(self, text: str, start: int, words: list[str], terms: list[Term], language: str) -> None:
        self.text, self.start, self.words, self.terms, self.language = text, start, words, terms, language

    @property
    def span(self) -> Span:
        return self.start, self.start + len(self.text)

    @cached_property
    def folded_text(self) -> str:
        return fold_text(self.text)

    @cached_property
    def bigrams(self) -> set[tuple[str, str]]:
        """The stems of adjacent content words."""
        return set(pairwise(term.stem for term in self.terms if term.spelling))

    @cached_property
    def shingles(self) -> set[str]:
        """Each run of `_SHINGLE_LENGTH` words, including function words."""
        words = [word.casefold() for word in self.words]
        return {" ".join(words[end - _SHINGLE_LENGTH : end]) for end in range(_SHINGLE_LENGTH, len(words) + 1)}

    @cached_property
    def has_second_person(self) -> bool:
        pattern = cues.SECOND_PERSON.get(self.language)
        return bool(pattern and pattern.search(self.folded_text) and pattern.search(self.personal_text))

    @cached_property
    def personal_text(self) -> str:
        return cues.GENERIC_YOU.sub("", self.folded_text)

    def is_name(self, term: Term) -> bool:
        """Return whether `term` is capitalized for another reason than its position, a heading or German spelling."""
        if not term.is_capitalized or term.language == "de" or self.words[0].casefold() == term.word:
            return False
        return not all(other.is_capitalized for other in self.terms if other.spelling) or len(self.terms) <= 2


class Analyzer:
    """Memoizes the analysis of words, so it holds user text and must not outlive its detector."""

    def __init__(self) -> None:
        self._stemmer = Stemmer.Stemmer("english", 0)
        self._terms: dict[str, dict[str, Term | None]] = {}
        self.get_surprisal = cache(_compute_surprisal)

    def detect_language(self, text: str) -> str:
        return detect_language(_WORD.findall(text[:_LANGUAGE_SAMPLE_LENGTH].casefold()))

    def analyze_text(self, text: str) -> tuple[list[Sentence], str]:
        language = self.detect_language(text)
        return self.split_sentences(text, language), language

    def split_sentences(self, text: str, language: str) -> list[Sentence]:
        sentences = []
        for start, end in _find_sentence_spans(text):
            sentence_text = text[start:end].rstrip()
            words = split_words(sentence_text)
            numbers = []
            if _DIGIT_OR_HAN.search(sentence_text) or not NUMBER_WORDS.isdisjoint(map(str.lower, words)):
                numbers = [number for number, _, _ in find_numbers(sentence_text)]
            if words or numbers:
                terms = self.get_terms(words + numbers, language)
                sentences.append(Sentence(sentence_text, start, words, terms, language))
        return sentences

    def get_terms(self, words: list[str], language: str) -> list[Term]:
        """Return the term of each of `words` that is not a function word."""
        terms = self._terms.setdefault(language, {})
        for word in set(words).difference(terms):
            terms[word] = self._create_term(word, language)
        return list(filter(None, map(terms.get, words)))

    def locate_terms(self, sentence: Sentence, terms: set[Term]) -> list[Span]:
        """Return the spans of `terms` in the text that `sentence` is part of."""
        words = {term.word for term in terms}
        tokens = [*_find_words(sentence.text), *find_numbers(sentence.text)]
        return [
            (sentence.start + start, sentence.start + end)
            for word, start, end in tokens
            if _normalize_word(word) in words
        ]

    def _create_term(self, token: str, language: str) -> Term | None:
        word = _normalize_word(token)
        if word.startswith(NUMBER_PREFIX):
            return None if word == f"{NUMBER_PREFIX}1" else Term(word, word, "", language, False)
        if cues.USER_NOUN.fullmatch(word):
            return None
        if _UNSPACED_CHARACTER.match(word):
            is_grammar = _HIRAGANA.search(word) or not GRAMMAR_CHARACTERS.isdisjoint(word)
            return None if is_grammar else Term(word, word, "", language, False)
        folded_word = fold_text(word)
        is_acronym = len(token) > 2 and token.isupper() and token not in ("THE", "AND", "YOU", "NOT")
        if len(word) < 2 or word in NUMBER_WORDS or (word in _IGNORED_WORDS and not is_acronym):
            return None
        if language != ENGLISH and get_surprisal(word, language) < _MIN_FOREIGN_SURPRISAL:
            return None
        stem = self._stemmer.stemWord(BASE_FORMS.get(folded_word, folded_word))
        spelling = _REPEATED_LETTER.sub(r"\1", folded_word.removeprefix("ال").translate(_TRANSLITERATION))
        return Term(word, stem, spelling, language, token[0].isupper())


def _compute_surprisal(term: Term) -> float:
    if term.is_number:
        return estimate_number_surprisal(term.word)
    if _UNSPACED_CHARACTER.match(term.word):
        limit = _MAX_CHARACTER_SURPRISAL if len(term.word) == 1 else _MAX_BIGRAM_SURPRISAL
        return min(limit, get_surprisal(term.word, term.language) + _BIGRAM_BONUS * (len(term.word) - 1))
    forms = (term.word, term.stem) if term.language == ENGLISH else (term.word,)
    return min(get_surprisal(form, term.language) for form in forms)


def split_words(text: str) -> list[str]:
    if not _NON_ASCII_LETTER.search(text):
        return _ASCII_WORD.findall(text)
    return [word for word, _, _ in _find_words(text)] if _UNSPACED_CHARACTER.search(text) else _WORD.findall(text)


def _normalize_word(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


def _find_words(text: str) -> Iterator[tuple[str, int, int]]:
    for match in _WORD.finditer(text):
        if not _UNSPACED_CHARACTER.match(match[0]):
            yield match[0], *match.span()
            continue
        start, end = match.span()
        if text[start] >= "\uac00":
            # Korean has spaces, and the last syllables of a word are mostly particles.
            for index in range(start, max(start + 1, end - 3)):
                yield text[index : min(index + 2, end)], index, min(index + 2, end)
            continue
        for index in range(start, end):
            if _HAN.match(text[index]):
                yield text[index], index, index + 1
            if index + 2 <= end:
                yield text[index : index + 2], index, index + 2


def _find_sentence_spans(text: str) -> Iterator[Span]:
    """List markers are outside the spans, so that their numbers are not terms."""
    start = 0
    for match in _SENTENCE_BREAK.finditer(text):
        end = match.end()
        if not _TITLE.search(text, max(start, end - 5), end):
            is_marker = (start == 0 or text[start - 1] == "\n") and _LIST_MARKER.fullmatch(text, start, end)
            if not is_marker and end - start > 1:
                yield start, end
            start = end
    if start < len(text):
        yield start, len(text)
