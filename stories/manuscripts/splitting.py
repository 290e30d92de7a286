"""Split a book's text into chapters. Text outside chapters is preserved in `Book.set_aside`."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from memoryproject.core.errors import TooLargeError

from ..prose import count_words, has_sentence_ending, normalize_text, split_paragraphs
from .headings import STRUCTURAL_KINDS, Heading, HeadingKind, find_headings, is_title
from .wrapping import detect_hard_wrapping, join_paragraphs

MAX_LINES, MAX_HEADINGS = 1_000_000, 20_000
# Minimum word count for the text before the first heading to become a chapter.
MIN_OPENING_WORDS = 300
_GUTENBERG_START = re.compile(
    r"^\*{3} ?START OF (?:THE|THIS) PROJECT GUTENBERG[^*]{0,300}\*{3}", re.IGNORECASE | re.MULTILINE
)
_GUTENBERG_END = re.compile(r"^(?:\*{3} ?)?END OF (?:THE |THIS )?PROJECT GUTENBERG", re.IGNORECASE | re.MULTILINE)
_LEGAL_NOTICE = re.compile(
    r"all rights reserved|copyright\s*(?:©|\(c\)|\d{4})|©\s*\d{4}|creative commons|\bisbn\b[\s:-]*\d"
    r"|this (?:e-?book|work|book) is licen[cs]ed|no part of this (?:book|publication)",
    re.IGNORECASE,
)
_FRONT_MATTER = re.compile(r"---\n((?:[\w-]+:.*\n|[ \t-].*\n){1,40}?)---\n")
_TITLE = re.compile(r"^title:[ \t]*(.+)", re.IGNORECASE | re.MULTILINE)
_SETEXT_HEADING = re.compile(r"(?<![^\n])(?<![^\n]\n)([^\n]{1,100})\n(={3,}|-{3,})[ \t]*(?=\n|\Z)")


@dataclass
class ParsedChapter:
    title: str
    text: str


@dataclass
class Book:
    title: str = ""
    chapters: list[ParsedChapter] = field(default_factory=list)
    set_aside: list[dict[str, str]] = field(default_factory=list)

    def add_non_chapter(self, name: str, text: str) -> None:
        if text := text.strip():
            self.set_aside.append({"name": name, "text": text})


def split_book(text: str) -> Book:
    book, text = Book(), normalize_text(unicodedata.normalize("NFC", text).replace("\f", "\n\n")) + "\n"
    if header_match := _GUTENBERG_START.search(text) or _FRONT_MATTER.match(text):
        header, text = text[: header_match.end()], text[header_match.end() :]
        book.title = title_match[1].strip("\"' ") if (title_match := _TITLE.search(header)) else ""
        book.add_non_chapter("The file's header", header)
    footer_match = _GUTENBERG_END.search(text)
    text, licence = (text[: footer_match.start()], text[footer_match.start() :]) if footer_match else (text, "")
    if text.count("\n") > MAX_LINES:
        raise TooLargeError(f"This manuscript has more than the limit of {MAX_LINES:,} lines.", code="too_many_parts")
    lines = _SETEXT_HEADING.sub(_convert_setext_heading, text).split("\n")
    is_hard_wrapped = detect_hard_wrapping(lines)
    headings = find_headings(lines, is_hard_wrapped)
    if len(headings) > MAX_HEADINGS:
        raise TooLargeError(
            f"This manuscript has more than the limit of {MAX_HEADINGS:,} headings.", code="too_many_parts"
        )
    boundaries = [*(heading.line_index for heading in headings), len(lines)]
    bodies = [lines[heading.line_index + 1 : end] for heading, end in zip(headings, boundaries[1:], strict=True)]
    toc_count = _count_toc_headings(headings, bodies)
    front_lines = lines[: boundaries[0]]
    first_line = next((line.strip() for line in front_lines if line.strip()), "")
    if not book.title and first_line.startswith("# "):
        book.title = first_line[2:].strip()
    _add_opening(book, join_paragraphs(front_lines, is_hard_wrapped), is_whole_book=not headings)
    if toc_count:
        _add_toc(book, lines[boundaries[0] : boundaries[toc_count - 1] + 1], bodies[toc_count - 1], is_hard_wrapped)
    section_lines = [heading.line_index for heading in headings if heading.kind != HeadingKind.MATTER]
    last_chapter_line = max(section_lines, default=0)
    for heading, body in zip(headings[toc_count:], bodies[toc_count:], strict=True):
        is_between_chapters = bool(book.chapters) and heading.line_index < last_chapter_line
        if heading.kind != HeadingKind.MATTER:
            _add_section(book, heading, body, is_hard_wrapped)
        elif heading.key.endswith("contents") and not book.chapters:
            _add_toc(book, [heading.text], body, is_hard_wrapped)
        elif is_between_chapters and _is_narrative(join_paragraphs(body, is_hard_wrapped)):
            # Between chapters, “Cover” or “Dedication” is a chapter title.
            _add_section(book, heading, body, is_hard_wrapped)
        else:
            book.add_non_chapter(heading.text, "\n".join([heading.text, *body]))
    if not book.chapters and headings:
        # Every heading was front or back matter, as in a short story below a dedication.
        book.chapters, book.set_aside = [ParsedChapter("", join_paragraphs(lines, is_hard_wrapped))], []
    _extract_copyright_notice(book)
    book.add_non_chapter("Licence", licence)
    return book


def _convert_setext_heading(match: re.Match[str]) -> str:
    # Dashes below a sentence are a scene break, not a heading underline.
    return f"{'#' if '=' in match[2] else '##'} {match[1]}" if is_title(match[1]) else match[0]


def _count_toc_headings(headings: Sequence[Heading], bodies: Sequence[Sequence[str]]) -> int:
    """Count the leading headings that are table of contents entries: they recur later with much longer bodies."""
    chapter_indexes = [index for index, heading in enumerate(headings) if heading.kind not in STRUCTURAL_KINDS]
    body_sizes = [len("".join(bodies[index]).strip()) for index in chapter_indexes]
    # In a book with parts, numbering also restarts inside the table of contents, so try each restart.
    keys = [headings[index].key for index in chapter_indexes]
    restarts = [position for position in range(2, len(keys)) if keys[position] == keys[0]]
    toc_ends = [
        position for position in restarts[:30] if max(body_sizes[: position - 1]) * 5 < median(body_sizes[position:])
    ]
    return chapter_indexes[toc_ends[-1]] if toc_ends else 0


def _is_narrative(text: str) -> bool:
    sentences = (paragraph for paragraph in split_paragraphs(text) if has_sentence_ending(paragraph))
    return sum(map(count_words, sentences)) >= MIN_OPENING_WORDS and not _LEGAL_NOTICE.search(text)


def _add_toc(book: Book, toc_lines: Sequence[str], following_lines: Sequence[str], is_hard_wrapped: bool) -> None:
    """Set the table of contents aside, and add any narrative text that follows it as an opening chapter."""
    paragraphs = split_paragraphs(join_paragraphs(following_lines, is_hard_wrapped))
    prose_indexes = (index for index, text in enumerate(paragraphs) if has_sentence_ending(text) and len(text) > 100)
    start = next(prose_indexes, len(paragraphs))
    if not _is_narrative(opening := "\n\n".join(paragraphs[start:])):
        book.add_non_chapter("Contents", "\n".join([*toc_lines, *following_lines]))
        return
    book.add_non_chapter("Contents", "\n".join([*toc_lines, *paragraphs[:start]]))
    book.chapters.append(ParsedChapter("Opening", opening))


def _add_opening(book: Book, text: str, is_whole_book: bool) -> None:
    paragraphs = split_paragraphs(text)
    if is_whole_book and paragraphs and paragraphs[0].startswith("# ") and len(paragraphs) > 1:
        book.chapters.append(ParsedChapter("", "\n\n".join(paragraphs[1:])))
    elif text and (is_whole_book or _is_narrative(text)):
        book.chapters.append(ParsedChapter("" if is_whole_book else "Opening", text))
    else:
        book.add_non_chapter("Before the first chapter", text)


def _add_section(book: Book, heading: Heading, body: Sequence[str], is_hard_wrapped: bool) -> None:
    title, nonblank_indexes = heading.title, [index for index, line in enumerate(body) if line.strip()][:2]
    if not title and len(nonblank_indexes) == 2:
        first_line = body[nonblank_indexes[0]].replace("**", "").strip()
        is_standalone = nonblank_indexes[1] > nonblank_indexes[0] + 1 or not is_hard_wrapped
        candidate = first_line.rstrip(".") if first_line.isupper() else first_line
        if is_standalone and (first_line.startswith("#") or is_title(candidate)):
            title, body = first_line.strip("#*_ "), body[nonblank_indexes[0] + 1 :]
    text = join_paragraphs(body, is_hard_wrapped)
    is_divider = heading.kind == HeadingKind.PART and count_words(text) < 50
    is_title_page = heading.kind == HeadingKind.OTHER and not book.chapters and _is_title_page(text)
    if not text or is_divider or is_title_page:
        book.add_non_chapter(heading.text, "\n".join([heading.text, *body]))
        if heading.kind == HeadingKind.OTHER and heading.level and not book.chapters:
            book.title = book.title or heading.text
    else:
        book.chapters.append(ParsedChapter(title.strip("*_ "), text))


def _is_title_page(text: str) -> bool:
    is_short = count_words(text) < MIN_OPENING_WORDS
    return is_short and (bool(_LEGAL_NOTICE.search(text)) or all(map(is_title, split_paragraphs(text))))


def _extract_copyright_notice(book: Book) -> None:
    if not book.chapters:
        return
    paragraphs = split_paragraphs(book.chapters[-1].text)
    keep_count = len(paragraphs)
    for paragraph in reversed(paragraphs[1:]):
        if not _LEGAL_NOTICE.search(paragraph) or paragraph[0] in "“\"‘'":
            break
        keep_count -= 1
    if keep_count < len(paragraphs):
        book.chapters[-1].text = "\n\n".join(paragraphs[:keep_count])
        book.add_non_chapter("Copyright notice", "\n\n".join(paragraphs[keep_count:]))
