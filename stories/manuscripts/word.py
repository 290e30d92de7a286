"""Read the text of a .docx file, treating tracked changes as accepted."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from lxml import etree

from .headings import is_chapter_heading
from .markup import BOLD, ITALIC, SCENE_BREAK, Document, Run, format_heading, format_runs, parse_xml_member

DOCUMENT_PATH, STYLES_PATH = "word/document.xml", "word/styles.xml"
NOTE_PATHS = ["word/footnotes.xml", "word/endnotes.xml"]
W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
HORIZONTAL_RULE_XPATH = ".//*[@{urn:schemas-microsoft-com:office:office}hr]"
EMPHASIS_FLAGS = {f"{W}i": ITALIC, f"{W}b": BOLD}
SPECIAL_CHARACTERS = {f"{W}tab": " ", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}


@dataclass(frozen=True)
class Style:
    name: str = ""
    outline_level: str = ""
    emphasis: int = 0


def read_docx(archive: zipfile.ZipFile) -> Document:
    styles = _read_styles(archive)
    title_indexes: list[int] = []
    blocks: list[str] = []
    for paragraph in parse_xml_member(archive, DOCUMENT_PATH).iter(f"{W}p"):
        style = styles[_read_value(paragraph, f"pPr/{W}pStyle")]
        if style.name.startswith("toc "):
            continue
        runs = list(_read_runs(paragraph, styles))
        plain_text = "".join(text for text, _ in runs).strip()
        if plain_text and style.name == "title":
            title_indexes.append(len(blocks))
            blocks.append(plain_text)
        elif plain_text and (level := _get_heading_level(style)):
            blocks.append(format_heading(level, plain_text))
        elif plain_text and style.name == "quote":
            blocks.append("> " + format_runs(runs).replace("\n", "\n> "))
        else:
            blocks += [format_runs(runs), SCENE_BREAK] if _has_horizontal_rule(paragraph) else [format_runs(runs)]
    # Some authors use the Title style for every chapter heading.
    title = blocks.pop(title_indexes[0]) if title_indexes and not is_chapter_heading(blocks[title_indexes[0]]) else ""
    note_parts = [parse_xml_member(archive, path) for path in NOTE_PATHS if path in archive.namelist()]
    notes = [note for part in note_parts for note in part.iter(f"{W}p")]
    return Document(title, blocks, [format_runs(_read_runs(note, styles)) for note in notes])


def _read_styles(archive: zipfile.ZipFile) -> dict[str, Style]:
    styles: dict[str, Style] = defaultdict(Style)
    for style in parse_xml_member(archive, STYLES_PATH).iter(f"{W}style") if STYLES_PATH in archive.namelist() else []:
        # Word localizes style ids but not style names.
        name, outline_level = _read_value(style, "name").lower(), _read_value(style, f"pPr/{W}outlineLvl")
        styles[style.get(f"{W}styleId", "?")] = Style(name, outline_level, _read_emphasis(style, inherited=0))
    return styles


def _get_heading_level(style: Style) -> int:
    if match := re.fullmatch(r"heading ([1-6])", style.name):
        return int(match[1])
    return int(style.outline_level) + 1 if style.outline_level in ("0", "1", "2") else 0


def _has_horizontal_rule(paragraph: etree.Element) -> bool:
    """Detect a scene break below `paragraph`. Word autoformats a typed *** as a bottom border."""
    borders = {
        side.tag for side in paragraph.iterfind(f"{W}pPr/{W}pBdr/*") if side.get(f"{W}val") not in ("nil", "none")
    }
    return borders == {f"{W}bottom"} or paragraph.find(HORIZONTAL_RULE_XPATH) is not None


def _read_runs(paragraph: etree.Element, styles: dict[str, Style]) -> Iterator[Run]:
    for run in paragraph.iter(f"{W}r"):
        if next(run.iterancestors(f"{W}p")) is paragraph and run.getparent().tag != f"{W}moveFrom":
            text = "".join(
                (child.text or "") if child.tag == f"{W}t" else SPECIAL_CHARACTERS.get(child.tag, "") for child in run
            )
            yield text, _read_emphasis(run, inherited=styles[_read_value(run, f"rPr/{W}rStyle")].emphasis)


def _read_emphasis(element: etree.Element, inherited: int) -> int:
    emphasis = inherited
    for run_property in element.iterfind(f"{W}rPr/*"):
        if flag := EMPHASIS_FLAGS.get(run_property.tag):
            emphasis = emphasis & ~flag if run_property.get(f"{W}val") in ("0", "false") else emphasis | flag
    return emphasis


def _read_value(element: etree.Element, path: str) -> str:
    child = element.find(W + path)
    return "" if child is None else child.get(f"{W}val", "")
