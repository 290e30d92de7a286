"""Matches lorebook keys against text."""

import math
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress

import regex
from django.conf import settings

_REGEX_KEY_PATTERN = re.compile(r"/(.+)/([gimsuy]*)", re.DOTALL)
_REGEX_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL}
_REGEX_TOKEN_PATTERN = re.compile(r"\\u\{[0-9a-fA-F]{1,5}\}|\\k<\w+>|\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_REPEAT_COUNT_PATTERN = re.compile(r"\{(\d+)")
_WORD_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
_NGRAM_LENGTH = 4


class KeyMatcher:
    """Matches keys for one turn. All regex keys share one CPU time budget."""

    def __init__(self) -> None:
        self.remaining_seconds = settings.MAX_LORE_REGEX_SECONDS
        self.timed_out = False

    def matches(self, key: str, text: str, lowercase_text: str, case_sensitive: bool, whole_words: bool) -> bool:
        if key.startswith("/") and _REGEX_KEY_PATTERN.fullmatch(key):
            return self._search_regex(key, text)
        key, text = (key, text) if case_sensitive else (key.lower(), lowercase_text)
        if not whole_words or len(key.split()) > 1:
            return key in text
        # Only ASCII characters count as word characters, so a Chinese key matches inside a sentence.
        start = -1
        while (start := text.find(key, start + 1)) >= 0:
            end = start + len(key)
            if text[start - 1 : start] not in _WORD_CHARACTERS and text[end : end + 1] not in _WORD_CHARACTERS:
                return True
        return False

    def _search_regex(self, key: str, text: str) -> bool:
        if self.remaining_seconds <= 0:
            self.timed_out = True
            return False
        start_time = time.thread_time()
        try:
            pattern = _compile_regex_key(key)
            # Allow half of the remaining budget, so that one slow pattern leaves time for later keys.
            return bool(pattern.search(text, timeout=self.remaining_seconds / 2)) if pattern else key in text
        except TimeoutError:
            self.timed_out = True
            return False
        finally:
            self.remaining_seconds -= time.thread_time() - start_time


@lru_cache(maxsize=4096)
def _compile_regex_key(key: str) -> regex.Pattern | None:
    """Compile a JavaScript /pattern/flags. Returns None if it is invalid or would need too much memory."""
    source, _, flag_letters = key[1:].rpartition("/")
    if len(source) > 2000:
        return None
    repeat_counts = _REPEAT_COUNT_PATTERN.findall(re.sub(r"\\u\{", "", source))
    if len(source) * math.prod(max(int(count), 1) for count in repeat_counts) > 200_000:
        return None
    try:
        flags = sum(flag for letter, flag in _REGEX_FLAGS.items() if letter in flag_letters)
        return regex.compile(_REGEX_TOKEN_PATTERN.sub(_translate_token, source), flags, cache_pattern=False)
    except regex.error, RecursionError, ValueError, OverflowError:
        return None


def _translate_token(match: re.Match[str]) -> str:
    token = match[0]
    if token == "[^]":
        return r"[\s\S]"
    if token.startswith("["):
        return re.sub(r"\\.", lambda escape: "A-Za-z0-9_" if escape[0] == r"\w" else escape[0], token)
    if token.startswith(r"\u{"):
        return regex.escape(chr(int(token[3:-1], 16)))
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    return f"(?a:{token})" if token[1] in "bBwWdD" else token


def _get_boundary_ngram(key: str) -> str:
    """Return the first space in `key` with three characters on each side, or "" if there is none."""
    index = key.find(" ", 3, -3)
    return key[index - 3 : index + 4] if index > 0 else ""


class KeyIndex:
    """A prefilter that finds the entries with a key in a text, in one pass over that text."""

    def __init__(self, entries: Sequence[tuple[int, Sequence[str]]]) -> None:
        # Parallel lists: building a container for each key would cost more than the search.
        self._entry_ids = [entry_id for entry_id, keys in entries for _ in keys]
        self._keys = [key.strip().lower() for _, keys in entries for key in keys]
        self._prefixes = [key[:_NGRAM_LENGTH] for key in self._keys]
        self._prefix_lengths = set(map(len, self._prefixes)) - {0}
        dynamic_indexes = [index for index, key in enumerate(self._keys) if "/" in key or "{" in key or "<" in key]
        self.unindexed_ids = {self._entry_ids[index] for index in dynamic_indexes}  # Keys may be regexes or macros.
        self._candidate_keys = {self._keys[index] for index in dynamic_indexes}

    def find_candidates(self, text: str) -> set[int]:
        text, keys = text.lower(), self._keys
        ngrams = {
            text[index : index + length] for length in self._prefix_lengths for index in range(len(text) - length + 1)
        }
        prefix_matches = compress(range(len(keys)), map(ngrams.__contains__, self._prefixes))
        suffix_matches = [index for index in prefix_matches if keys[index][-_NGRAM_LENGTH:] in ngrams]
        # Two common words pass the prefix and suffix tests anywhere, so also test the n-gram between them.
        boundary_ngrams = {text[space.start() - 3 : space.end() + 3] for space in re.finditer(" ", text)} | {""}
        matches = [
            index
            for index in suffix_matches
            if _get_boundary_ngram(keys[index]) in boundary_ngrams and keys[index] in text
        ]
        self._candidate_keys.update(keys[index] for index in matches)
        return {self._entry_ids[index] for index in matches}

    def may_match(self, key: str) -> bool:
        """Return False if `key` occurs in none of the texts passed to `find_candidates` so far."""
        return key.strip().lower() in self._candidate_keys
