"""Splits text into sentences, and into passages that are short enough to embed and to quote."""

import re

type Span = tuple[int, int]

# Counted in UTF-8 bytes, which approximate a model's tokens across scripts better than characters do.
PASSAGE_BYTES = 700

# In order of preference: paragraph, sentence, word.
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?…][\"'”»)*]*\s|[。！？]|\n", r"[\s，、]")]
# A full stop ends a sentence unless it follows an initial or a title.
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\bDr|\bMr|\bMs|\bSt|\bSr)(?<!\bMrs|\bSra|\be\.g|\bi\.e)[.!?…]+[\"”»*)]*(?=\s)|[。！？]+|\n"
)
_NON_SPACE = re.compile(r"\S")


def split_passages(text: str, max_bytes: int = PASSAGE_BYTES) -> list[Span]:
    """Return the span of each passage. There is at least one, the first starts at 0, and gaps are white space."""
    spans: list[Span] = []
    end = 0
    while non_space := _NON_SPACE.search(text, end):
        start = non_space.start()
        window = text[start : start + max_bytes].encode()[:max_bytes].decode(errors="ignore")
        if _NON_SPACE.search(text, start + len(window)):
            window = window[: _find_last_break(window)]
        end = start + len(window.rstrip())
        spans.append((start if spans else 0, end))
    return spans or [(0, 0)]


def find_sentence_spans(text: str) -> list[Span]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    return [(start, end) for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if text[start:end].strip()]


def split_sentences(text: str) -> list[str]:
    return [text[start:end].strip() for start, end in find_sentence_spans(text)]


def _find_last_break(window: str) -> int:
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(window, len(window) // 2)]:
            return ends[-1]
    return len(window)
