"""Language identification and word surprisal, from the word lists of `wordfreq`.

The lists load on first use, into arrays of 5 bytes per word. These caches hold no user text.
"""

import re
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

from ..text.wordlists import STOP_WORDS

ENGLISH = "en"
# Surprisal is -log10 of a word's frequency: 1.3 for "the", 3.9 for "dog" and 5.6 for "epilepsy".
UNKNOWN_SURPRISAL = 7.5
_UNKNOWN_FOREIGN_SURPRISAL = 6.5  # The other languages' lists end at 6.
_MAX_ENGLISH_CENTIBELS, _MAX_VOTING_CENTIBELS = 700, 400
_ENGLISH_PRIOR = 1.5

_SCRIPTS = {
    "[\u3041-\u30ff]": "ja",
    "[\uac00-\ud7af]": "ko",
    "[\u3400-\u9fff]": "zh",
    "[\u0400-\u04ff]": "ru uk bg mk",
    "[\u0600-\u06ff]": "ar fa ur",
    "[\u0370-\u03ff]": "el",
    "[\u0590-\u05ff]": "he",
    "[\u0900-\u097f]": "hi",
    "[\u0980-\u09ff]": "bn",
    "[\u0b80-\u0bff]": "ta",
}
_LATIN_LANGUAGES = "en de es fr it pt nl pl tr sv da nb fi cs hu ro id vi"


def detect_language(words: Sequence[str]) -> str:
    """Return the language code of `words`, which are case-folded. It is English unless the words show otherwise."""
    sample = " ".join(words)
    candidates = _LATIN_LANGUAGES
    if not sample.isascii():
        scripts = (codes for script, codes in _SCRIPTS.items() if 8 * len(re.findall(script, sample)) > len(sample))
        candidates = next(scripts, candidates)
    languages = candidates.split()
    if len(languages) == 1:
        return languages[0]
    if ENGLISH in languages:
        english_count = sum(word in STOP_WORDS["english"] and len(word) > 2 for word in words)
        if len(words) < 3 or 6 * english_count >= len(words):
            return ENGLISH
    votes = {language: sum(_load_votes(language).get(word, 0) for word in words) for language in languages}
    return max(languages, key=lambda language: votes[language] + _ENGLISH_PRIOR * (language == ENGLISH))


def get_surprisal(word: str, language: str) -> float:
    """Return -log10 of the frequency of the case-folded `word` in `language`."""
    checksums, decibels = _load_table(language)
    checksum = _compute_checksum(word)
    index = bisect_left(checksums, checksum)
    if index < len(checksums) and checksums[index] == checksum:
        return decibels[index] / 10
    return UNKNOWN_SURPRISAL if language == ENGLISH else _UNKNOWN_FOREIGN_SURPRISAL


def _compute_checksum(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace"))


def _read_word_list(language: str, size: str) -> list[list[str]]:
    """Item `n` lists the words with a surprisal of `n` centibels. wordfreq's own lookups cache the queried words."""
    import wordfreq

    return wordfreq.read_cBpack(wordfreq.available_languages(size)[language])


@cache
def _load_table(language: str) -> tuple[array[int], bytes]:
    buckets = _read_word_list(language, "large" if language == ENGLISH else "small")[:_MAX_ENGLISH_CENTIBELS]
    entries = sorted(
        _compute_checksum(word) << 8 | centibels // 10 for centibels, words in enumerate(buckets) for word in words
    )
    return array("I", (entry >> 8 for entry in entries)), bytes(entry & 255 for entry in entries)


@cache
def _load_votes(language: str) -> dict[str, float]:
    buckets = _read_word_list(language, "small")[:_MAX_VOTING_CENTIBELS]
    return {word: 5 - centibels / 100 for centibels, words in enumerate(buckets) for word in words if len(word) > 1}
