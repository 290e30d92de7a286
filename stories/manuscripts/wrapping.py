"""Join lines into paragraphs, with or without hard wrapping."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ..prose import has_sentence_ending, split_paragraphs

MAX_WRAP_WIDTH = 130
_INDENT = re.compile(r"\n(?=[ \t])")
_FIRST_LINE_INDENT = re.compile(r"\n[ \t].*(?=\n\S)")


def detect_hard_wrapping(lines: Sequence[str]) -> bool:
    """Return whether paragraphs were broken into lines of a fixed width."""
    nonblank_lines = [line for line in lines if line.strip()]
    if sum(len(line) > MAX_WRAP_WIDTH for line in nonblank_lines) * 20 > len(nonblank_lines):
        return False
    mid_sentence_breaks = sum(
        len(line) > 40 and bool(next_line.strip()) and not has_sentence_ending(line)
        for line, next_line in pairwise(lines)
    )
    return mid_sentence_breaks * 5 > len(nonblank_lines)


def join_paragraphs(lines: Sequence[str], is_hard_wrapped: bool) -> str:
    """Return `lines` as paragraphs separated by blank lines."""
    text = "\n".join(line.rstrip() for line in lines)
    if is_hard_wrapped:
        # If blank lines separate only scenes, an indent starts a paragraph.
        paragraphs, indent_count = split_paragraphs(text), len(_INDENT.findall(text))
        uses_indents = len(paragraphs) < indent_count and len(_FIRST_LINE_INDENT.findall(text)) * 3 > indent_count
        if len(paragraphs) == 1 or uses_indents:
            paragraphs = [piece for paragraph in paragraphs for piece in _INDENT.split(paragraph) if piece.strip()]
        return "\n\n".join(map(_unwrap_lines, paragraphs))
    paragraphs = split_paragraphs(text)
    if len(paragraphs) * 3 < sum(bool(line.strip()) for line in lines) and any(len(line) > 60 for line in lines):
        paragraphs = [line for line in lines if line.strip()]
    return "\n\n".join(paragraph.strip() for paragraph in paragraphs)


def _unwrap_lines(paragraph: str) -> str:
    lines = [line.strip() for line in paragraph.strip().split("\n")]
    is_verse = all(len(line) < 45 for line in lines)
    return ("\n" if is_verse else " ").join(lines)
