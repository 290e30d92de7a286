"""Verify a model's quote by locating it in the text that it claims to come from."""

import re
from functools import cached_property

from .prose import split_paragraphs

# In characters. A shorter quote would match almost any chapter.
MIN_QUOTE_LENGTH = 4
MAX_QUOTE_LENGTH = 1000
_UNSPACED_RANGES = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED_RANGES}]|[^\W_{_UNSPACED_RANGES}]+")
_ELLIPSIS = re.compile(r"\s*(?:\[?…\]?|\[?\.\.\.\]?)\s*")


class QuoteFinder:
    """Finds quotes in `text`. The words must match in order; case, punctuation, emphasis and spacing need not."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _tokens(self) -> list[re.Match[str]]:
        return list(_TOKEN.finditer(self.text))

    @cached_property
    def _joined_tokens(self) -> str:
        return f" {' '.join(token[0].casefold() for token in self._tokens)} "

    def find_span(self, quote: str, start: int = 0) -> tuple[int, int] | None:
        """Return the span of the first match at or after the offset `start`. An ellipsis may replace some words."""
        quote = quote.replace("&lt;", "<").strip()
        if not MIN_QUOTE_LENGTH <= len(quote) <= MAX_QUOTE_LENGTH:
            return None
        if span := self._find_words(quote, start):
            return span
        spans: list[tuple[int, int]] = []
        for part in filter(_TOKEN.search, _ELLIPSIS.split(quote)):
            if not (span := self._find_words(part, spans[-1][1] if spans else start)):
                return None
            spans.append(span)
        return (spans[0][0], spans[-1][1]) if spans and spans[-1][1] - spans[0][0] <= MAX_QUOTE_LENGTH else None

    def find_text(self, quote: str) -> str:
        """Return the text's own wording of `quote`, or "" if it does not occur."""
        return self.text[slice(*span)] if (span := self.find_span(quote)) else ""

    def _find_words(self, quote: str, start: int) -> tuple[int, int] | None:
        words = [word.casefold() for word in _TOKEN.findall(quote)]
        pattern, position = f" {' '.join(words)} ", -1
        while words and (position := self._joined_tokens.find(pattern, position + 1)) >= 0:
            index = self._joined_tokens.count(" ", 0, position)
            first, last = self._tokens[index].start(), self._tokens[index + len(words) - 1].end()
            if first >= start:
                # Prefer the exact quote, which includes its punctuation.
                exact_start = self.text.find(quote, max(first - len(quote), start), last + len(quote))
                is_same_match = 0 <= exact_start <= first and exact_start + len(quote) >= last
                return (exact_start, exact_start + len(quote)) if is_same_match else (first, last)
        return None


def get_paragraph_number(text: str, offset: int) -> int:
    """Return the 1-based number of the paragraph of `text` that contains `offset`."""
    return max(len(split_paragraphs(text[: offset + 1])), 1)
