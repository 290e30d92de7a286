"""Apply a revision as replacements of passages that occur exactly once, leaving all other text unchanged."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any

from .prompts.outputs import Replacement

APPLIED = "applied"
MAX_PASSAGE_LENGTH = 1500
# A word with the spaces before it, a Chinese or Japanese clause, or other white space. A line break is its own token,
# so that a change does not straddle two paragraphs.
_DIFF_TOKEN = re.compile(r"[^\S\n]*(?:[^\s、。，！？]+|[、。，！？])|\n+|[^\S\n]+")


def apply_replacements(text: str, replacements: Iterable[Replacement]) -> tuple[str, list[dict[str, Any]]]:
    """Return the revised text and each replacement with its outcome. All are matched against the original `text`."""
    spans: list[tuple[int, int, str]] = []
    outcomes = []
    for replacement in replacements:
        start = text.find(replacement.find)
        end = start + len(replacement.find)
        if start < 0 or not replacement.find.strip():
            outcome = "not found"
        elif text.find(replacement.find, start + 1) >= 0:
            outcome = "found more than once"
        elif replacement.find == replacement.replace:
            outcome = "no change"
        elif end - start > MAX_PASSAGE_LENGTH or (replacement.find.strip() == text.strip()):
            outcome = "too long"
        elif any(start < other_end and other_start < end for other_start, other_end, _ in spans):
            outcome = "overlaps another"
        else:
            outcome = APPLIED
            spans.append((start, end, replacement.replace))
        outcomes.append(replacement.model_dump() | {"outcome": outcome})
    for start, end, new_text in sorted(spans, reverse=True):
        text = text[:start] + new_text + text[end:]
    return text, outcomes


def diff_words(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yield (operation, text) pairs, where the operation is "same", "del" or "ins"."""
    old_words, new_words = (_DIFF_TOKEN.findall(text) for text in (old, new))
    matcher = SequenceMatcher(None, old_words, new_words, autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if old_end > old_start:
            yield "same" if kind == "equal" else "del", "".join(old_words[old_start:old_end])
        if new_end > new_start and kind != "equal":
            yield "ins", "".join(new_words[new_start:new_end])
