"""Search a story's chapters for a word or phrase."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from memoryproject.core.errors import ApplicationError
from memoryproject.core.text import sanitize_text

from .models import Chapter, Story
from .prose import split_paragraphs

MAX_QUERY_LENGTH = 200
PREFIX_LENGTH, SUFFIX_LENGTH = 60, 100
# Straight and curly quotation marks match each other.
_EQUIVALENT_PATTERNS = {" ": r"\s+"} | {mark: f"[{marks}]" for marks in ("'‘’", '"“”') for mark in marks}


class SearchResult(NamedTuple):
    """One match. Snippets are computed lazily, because a common word has thousands of matches."""

    chapter: Chapter
    paragraph: int
    regex_match: re.Match[str]

    @property
    def before(self) -> str:
        text = self.regex_match.string[: self.regex_match.start()]
        return text if len(text) <= PREFIX_LENGTH else "…" + text[-PREFIX_LENGTH:].split(" ", 1)[-1]

    @property
    def match(self) -> str:
        return self.regex_match[0]

    @property
    def after(self) -> str:
        text = self.regex_match.string[self.regex_match.end() :]
        return text if len(text) <= SUFFIX_LENGTH else text[:SUFFIX_LENGTH].rsplit(" ", 1)[0] + "…"

    @property
    def url(self) -> str:
        return f"{self.chapter.get_absolute_url()}#p{self.paragraph}"


def search_story(story: Story, query: str) -> list[SearchResult]:
    """Return the matches of `query` in reading order, ignoring case, emphasis and quotation mark style."""
    if len(query) > MAX_QUERY_LENGTH:
        raise ApplicationError(
            f"A search can have at most {MAX_QUERY_LENGTH} characters. Try a part of the phrase.", code="query_too_long"
        )
    return _find_matches(story, pattern) if (pattern := _build_pattern(query)) else []


def find_mentions(story: Story, names: Iterable[str], last_number: int | None = None) -> list[SearchResult]:
    """Return where chapters 1 to `last_number` have one of `names` as whole words, in reading order."""
    alternatives = "|".join(filter(None, map(_build_pattern, sorted(names, key=len, reverse=True))))
    # Only a Latin letter counts as part of the same word, because other scripts may have no spaces or may inflect.
    return _find_matches(story, f"(?<![a-zà-ÿ])(?:{alternatives})(?![a-zà-ÿ])", last_number) if alternatives else []


def _build_pattern(query: str) -> str:
    phrase = " ".join(_strip_markup(sanitize_text(query)).split())
    return "".join(_EQUIVALENT_PATTERNS.get(character) or re.escape(character) for character in phrase)


def _find_matches(story: Story, pattern: str, last_number: int | None = None) -> list[SearchResult]:
    chapters = story.chapters.filter_published().only("story", "number", "title", "content")
    regex = re.compile(pattern, re.IGNORECASE)
    return [
        SearchResult(chapter, number, match)
        for chapter in (chapters if last_number is None else chapters.filter(number__lte=last_number))
        for number, text in enumerate(split_paragraphs(chapter.content), 1)
        for match in regex.finditer(_strip_markup(text))
    ]


def _strip_markup(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("*", "").replace("_", "").replace("\\", "")
