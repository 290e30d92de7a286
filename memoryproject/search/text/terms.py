"""Tokenizes and stems text into index terms."""

import re
import threading
import unicodedata
import zlib
from collections.abc import Iterator
from functools import cache

import Stemmer

from .wordlists import BASE_FORMS, STOP_WORDS

# One word of a text, as all the terms under which it may be indexed.
Word = tuple[str, ...]

_HAN = "\u3005\u3400-\u9fff\uf900-\ufaff"
_UNSPACED = f"{_HAN}\u3041-\u3096\u30a1-\u30fa\u30fc\uac00-\ud7af\u0e01-\u0e4e"
_LETTER = f"[^\\W_{_UNSPACED}]"
_TOKEN = re.compile(f"([{_UNSPACED}]+)|({_LETTER}+(?:(?:_+|[-.:/@]){_LETTER}+)*)")
_IDENTIFIER_PART = re.compile(r"[A-Z]+(?=[A-Z][a-z]{2})|[^\W_](?:(?<![a-z])[A-Z](?![a-z]{2})|[^\W_A-Z])*")
_IS_HAN = re.compile(f"[{_HAN}]").match
_ACCENT = re.compile("(?<=[a-z\u0435])[\u0300-\u036f]+")
_GERMAN_VERB = re.compile(r"^(?:ge(?=.{4}))?(.{3,}?)[et]*$")
_MAX_WORD_LENGTH = 80
_stemmer_lock = threading.Lock()


def fold_text(text: str) -> str:
    """Lowercase `text` and strip its accents, so that "Müller" equals "muller"."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold())))


def extract_terms(text: str) -> set[str]:
    """Return every term under which `text` is indexed."""
    return {term for word in extract_words(text) for term in word}


def build_speaker_term(word: Word) -> str:
    """Return the term that marks all messages by a speaker whose name contains `word`."""
    return f"speaker {word[0]}"


def hash_term(index_id: int, term: str) -> int:
    """Hash `term` to the signed 32-bit key that is stored. The key differs for each `index_id`."""
    return zlib.crc32(f"{index_id} {term}".encode()) - 2**31


def extract_words(text: str) -> list[Word]:
    """Return the distinct content words of `text`, in order."""
    return list(dict.fromkeys(iterate_words(text)))


def iterate_words(text: str) -> Iterator[Word]:
    """Yield the content words of `text`, stemming each lazily."""
    tokens, languages = _extract_content_tokens(text)
    return (_build_word(token, languages) for token in tokens)


def count_words(text: str) -> int:
    """Count the distinct content words without stemming, so two forms of one word count twice."""
    return len(_extract_content_tokens(text)[0])


def _extract_content_tokens(text: str) -> tuple[list[str], list[str]]:
    """Return the distinct tokens that are not stop words, and the languages besides English to stem them in."""
    tokens = list(dict.fromkeys(_iterate_tokens(unicodedata.normalize("NFKC", text))))
    votes = _count_stop_words(tokens)
    # A short text may fit several languages, and is then stemmed in each.
    languages = [name for name in ("german", "spanish") if votes[name] == max(votes.values())]
    # One shared word, such as "war" or "son", does not make a text foreign.
    detected = ["english", "russian", *(name for name in languages if votes[name] > max(1, votes["english"]))]
    content_tokens = set(tokens).difference(*(STOP_WORDS[name] & set(tokens) for name in detected))
    return [token for token in tokens if token in content_tokens], languages


def _count_stop_words(tokens: list[str]) -> dict[str, int]:
    return {name: len(STOP_WORDS[name].intersection(tokens)) for name in ("english", "german", "spanish")}


def _iterate_tokens(text: str) -> Iterator[str]:
    for run, token in _TOKEN.findall(text):
        if run:
            yield from (run[start : start + 2] for start in range(len(run) - 1))
            yield from filter(_IS_HAN, run)
            continue
        yield fold_text(token[:_MAX_WORD_LENGTH])
        # An identifier such as parse_args, userId or v1.2 is indexed whole and by its parts.
        if not (token.isalpha() and token[1:].islower()) and len(parts := _IDENTIFIER_PART.findall(token)) > 1:
            yield from (fold_text(part[:_MAX_WORD_LENGTH]) for part in parts)


def _build_word(token: str, languages: list[str]) -> Word:
    if not token.isalpha() or token[0] > "\u04ff":
        return (token,)
    if token[0] >= "\u0400":
        # The stemmer leaves a verb with a vowel that its noun lacks: работаю, работа.
        stem = _stem_token(token, "russian")
        return (stem[:4] + stem[4:].rstrip("аеиоуыюя"),)
    english = _stem_token(BASE_FORMS.get(token, token), "english")
    return (english, *(f"{name} {_stem_foreign_token(token, name)}" for name in languages))


def _stem_foreign_token(token: str, language: str) -> str:
    stem = _stem_token(token, language)
    # German's stemmer gives different stems to the forms of a verb: gearbeitet, arbeitet, arbeite.
    return _GERMAN_VERB.sub(r"\1", stem) if language == "german" else stem


def _stem_token(token: str, language: str) -> str:
    with _stemmer_lock:
        return _get_stemmer(language).stemWord(token)


@cache
def _get_stemmer(language: str) -> Stemmer.Stemmer:
    # No cache: it would keep words of deleted messages in memory.
    return Stemmer.Stemmer(language, 0)
