"""Detect the lines of a manuscript that start a chapter."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from ..ledger.names import fold_text
from ..prose import has_sentence_ending

MAX_HEADING_LENGTH = 160
_ROMAN = r"(?=[ivxlc])c{0,3}(?:xc|xl|l?x{0,3})(?:ix|iv|v?i{0,3})"
_ONES = "one|two|three|four|five|six|seven|eight|nine|first|second|third|fourth|fifth|sixth|seventh|eighth|ninth"
_TEENS = r"ten(?:th)?|eleven(?:th)?|twelve|twelfth|(?:thir|four|fif|six|seven|eigh|nine)teen(?:th)?|last"
_TENS = r"(?:twen|thir|for|fif|six|seven|eigh|nine)t(?:y|ieth)"
_NUMBER = rf"\d{{1,4}}|{_ROMAN}|(?:the )?(?:{_TENS}(?:[- ](?:{_ONES}))?|{_TEENS}|{_ONES})"
_TITLE_SUFFIX = r"(?P<gap>[\s.:)\-–—]*)(?P<title>.*)"
_CHAPTER_WORD = "chapter|chap\\.|ch\\.|stave|letter|kapitel|chapitre|cap[ií]tulo|capitolo|hoofdstuk|rozdział|глава"
_NAMED = re.compile(rf"(?:{_CHAPTER_WORD})\s*(?P<number>{_NUMBER})(?![\w'’]){_TITLE_SUFFIX}", re.IGNORECASE)
_NAMED_CJK = re.compile(rf"第\s*(?P<number>[\d一二三四五六七八九十百千零〇]+)\s*[章回話话]{_TITLE_SUFFIX}")
_NUMBERED = re.compile(rf"(?P<number>{_NUMBER})(?P<gap>[.:)]\s*|\s+[-–—]\s+|$)(?P<title>.*)", re.IGNORECASE)
_EXTRA = re.compile(rf"(?:prolog(?:ue)?|epilog(?:ue)?|interlude)\b{_TITLE_SUFFIX}", re.IGNORECASE)
_PART = re.compile(rf"(?:part|book|volume)\s+(?:{_NUMBER})(?![\w'’]){_TITLE_SUFFIX}", re.IGNORECASE)
_BOOK_MATTER = re.compile(
    r"(table of )?contents|(list of )?illustrations|(un)?copyright( page| notice)?|licen[cs]e|dedication|epigraph"
    r"|acknowledge?ments|about the (author|publisher)|also by( \w+){1,5}|title ?page|cover|colophon|imprint"
    r"|half ?title( page)?|(the )?(full )?project gutenberg.*licen[cs]e|transcriber s notes?"
)
_LOWER_CASE_WORD = re.compile(r"(?<!\S)(?!(?:the|and|for)\b)[a-z]{3}")
_MARKDOWN_HEADING = re.compile(r"(#{1,6})\s+(.*)")


class HeadingKind(Enum):
    NAMED = auto()  # Chapter 3
    NUMBERED = auto()  # III.
    EXTRA = auto()  # Prologue
    PART = auto()
    MATTER = auto()  # Front or back matter, such as Contents
    OTHER = auto()


STRUCTURAL_KINDS = (HeadingKind.PART, HeadingKind.MATTER)
_NON_CHAPTER_KINDS = (HeadingKind.EXTRA, *STRUCTURAL_KINDS)
_PATTERN_KINDS = {
    _NAMED: HeadingKind.NAMED,
    _NAMED_CJK: HeadingKind.NAMED,
    _EXTRA: HeadingKind.EXTRA,
    _PART: HeadingKind.PART,
}


@dataclass(frozen=True)
class Heading:
    """A candidate heading. `level` is its Markdown level, or 0 for a line without heading markup."""

    line_index: int
    level: int
    kind: HeadingKind
    text: str
    title: str
    number: str = ""

    @property
    def key(self) -> str:
        """An identifier shared by a heading and its entry in the table of contents."""
        prefix = self.text[0].lower() if self.kind == HeadingKind.NAMED else ""
        return prefix + self.number if self.number else fold_text(self.text)


def find_headings(lines: Sequence[str], is_hard_wrapped: bool) -> list[Heading]:
    """Return the headings that divide the book, using the most reliable heading style that it contains."""
    candidates = [heading for index in range(len(lines)) if (heading := _parse_heading(lines, index, is_hard_wrapped))]
    title_lines = {below for above, below in pairwise(candidates) if _is_title_line(lines, above, below)}
    non_chapter_headings = [heading for heading in {*candidates} - title_lines if heading.kind in _NON_CHAPTER_KINDS]
    chapters = (
        _select_named_headings(candidates)
        or _select_markdown_headings(candidates)
        or _select_numbered_headings(candidates)
        or _select_uppercase_headings(candidates)
    )
    return sorted({*non_chapter_headings, *chapters}, key=lambda heading: heading.line_index)


def _is_title_line(lines: Sequence[str], above: Heading, below: Heading) -> bool:
    """Return whether `below` is the title of the untitled chapter `above`, as in “Chapter 3”, then “Dedication”."""
    if above.kind != HeadingKind.NAMED or above.title or below.kind != HeadingKind.MATTER:
        return False
    return not "".join(lines[above.line_index + 1 : below.line_index]).strip()


def _select_named_headings(candidates: Sequence[Heading]) -> list[Heading]:
    named = [heading for heading in candidates if heading.kind == HeadingKind.NAMED]
    if level_counts := Counter(heading.level for heading in named if heading.level):
        level = level_counts.most_common(1)[0][0]
        marked_keys = {heading.key for heading in named if heading.level}
        # Keep an unmarked heading unless a marked one has the same key: the author may have missed its markup.
        named = [heading for heading in named if heading.level or heading.key not in marked_keys]
        return [*named, *(heading for heading in candidates if heading.level == level)]
    return named if len(named) >= len(_select_markdown_headings(candidates)) else []


def _select_markdown_headings(candidates: Sequence[Heading]) -> list[Heading]:
    marked = [heading for heading in candidates if heading.level and heading.kind not in STRUCTURAL_KINDS]
    level_counts = Counter(heading.level for heading in marked)
    level = min((level for level, count in level_counts.items() if count > 1), default=0)
    return [heading for heading in marked if heading.level == level]


def _select_numbered_headings(candidates: Sequence[Heading]) -> list[Heading]:
    numbered = [heading for heading in candidates if heading.kind == HeadingKind.NUMBERED]
    return numbered if len(numbered) > 1 and numbered[0].number in ("1", "i", "one") else []


def _select_uppercase_headings(candidates: Sequence[Heading]) -> list[Heading]:
    uppercase = [heading for heading in candidates if heading.kind == HeadingKind.OTHER and heading.text != "THE END"]
    return uppercase if len(uppercase) > 2 else []


def _parse_heading(lines: Sequence[str], index: int, is_hard_wrapped: bool) -> Heading | None:
    line = lines[index].strip()
    if not line or (len(line) > MAX_HEADING_LENGTH and not line.startswith("# ")):
        return None
    markdown_match = _MARKDOWN_HEADING.fullmatch(line)
    level, text = (
        (len(markdown_match[1]), markdown_match[2].rstrip("# \t")) if markdown_match else (0, line.replace("**", ""))
    )
    text = " ".join(text.strip("*_ ").split())
    if not any(map(str.isalnum, text)):
        # A scene break, such as “# # #”.
        return None
    starts_paragraph = index == 0 or not lines[index - 1].strip()
    is_standalone = starts_paragraph and (index + 1 == len(lines) or not lines[index + 1].strip())
    is_mid_paragraph = is_hard_wrapped and not starts_paragraph and not level
    if is_mid_paragraph and not _is_heading_in_wrapped_text(lines[index - 1], text):
        return None
    looks_like_heading = text[0].isalpha() and (level or text[-1] not in '.!?”"' or text.isupper())
    if looks_like_heading and _BOOK_MATTER.fullmatch(fold_text(text)):
        return Heading(index, level, HeadingKind.MATTER, text, text)
    for pattern, kind in _PATTERN_KINDS.items():
        if (match := pattern.fullmatch(text)) and (level or not _is_sentence(match)):
            if kind == HeadingKind.NAMED:
                return Heading(index, level, kind, text, match["title"], match["number"].lower())
            return Heading(index, level, kind, text, text)
    is_whole_paragraph = is_standalone or not is_hard_wrapped
    if (match := _NUMBERED.fullmatch(text)) and (level or (is_whole_paragraph and _is_numbered_heading(match))):
        return Heading(index, level, HeadingKind.NUMBERED, text, match["title"], match["number"].lower())
    if level or (is_standalone and text.isupper() and is_title(text)):
        return Heading(index, level, HeadingKind.OTHER, text, text)
    return None


def _is_heading_in_wrapped_text(previous_line: str, text: str) -> bool:
    """Return whether `text` has the form “Chapter 3” and `previous_line` is short or has that form too."""
    follows_break = len(previous_line) < 50 or _NAMED.match(previous_line.strip())
    return bool(follows_break and text[0].isupper() and _NAMED.fullmatch(text))


def _is_sentence(match: re.Match[str]) -> bool:
    """Return whether `match` is prose that starts like a heading, such as “Chapter three was the one she hated.”"""
    title = match["title"]
    if has_sentence_ending(title):
        # “Part”, “book”, “letter” and “第一回” also start ordinary sentences.
        is_common_word = match.re is _PART or match[0].lower().startswith("letter")
        if (is_common_word and _LOWER_CASE_WORD.search(title)) or (match.re is _NAMED_CJK and not match["gap"]):
            return True
    if not title or match["gap"].strip():
        return False
    return title[0] in ",;" or (title[0].islower() and (title[-1] in '.!?,”"' or len(title.split()) > 6))


def _is_numbered_heading(match: re.Match[str]) -> bool:
    is_spelled_out = not re.fullmatch(rf"\d+|{_ROMAN}", match["number"], re.IGNORECASE)
    if not match["title"]:
        return not (is_spelled_out and match["gap"])
    return is_title(match["title"].rstrip(".") if match["title"].isupper() else match["title"])


def is_chapter_heading(text: str) -> bool:
    heading = _parse_heading([text], 0, is_hard_wrapped=False)
    return heading is not None and heading.kind in (HeadingKind.NAMED, HeadingKind.EXTRA)


def is_title(text: str) -> bool:
    text = text.strip("*_ ")
    return 0 < len(text.split()) <= 12 and text[0].isalnum() and text[-1] not in ".,;:!?…”\"’'—-。」"
