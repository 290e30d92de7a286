"""Convert one XHTML document of an EPUB to paragraphs."""

import re
from collections.abc import Iterable

from lxml import etree

from .markup import SCENE_BREAK, format_heading, format_runs

BLOCK_TAGS = {"p", "div", "li", "blockquote", "section", "tr", "pre", "header", "dt", "dd", "body"}
HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
# The heading that marks a page of each epub:type as front or back matter.
MATTER_HEADINGS = {
    "toc": "Contents",
    "copyright-page": "Copyright",
    "titlepage": "Title page",
    "halftitlepage": "Title page",
    "dedication": "Dedication",
    "colophon": "Colophon",
    "imprint": "Imprint",
}
NOTE_TYPES = {"footnote", "footnotes", "endnote", "endnotes", "rearnote", "rearnotes"}
NOTE_REFERENCE_TYPES = {"noteref", "footnote-ref"}
_ITALIC = re.compile(r"font-style\s*:\s*italic")


def parse_html(data: bytes) -> etree.Element:
    # The HTML parser accepts named entities and malformed markup, but not self-closing tags like <div/>.
    expanded = re.sub(rb"<(?!br|hr)(\w+)\b[^<>]*/>", rb"<\1></\1>", data)
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    page = etree.fromstring(expanded or b" ", parser)
    if parser.error_log.filter_from_fatals():
        # Parsing stopped early, so the rest of the chapter would be lost.
        raise ValueError("The HTML parser reported a fatal error in an EPUB page.")
    return etree.Element("html") if page is None else page


def find_italic_classes(stylesheets: Iterable[bytes]) -> set[str]:
    """Return the CSS classes that set italics. Word processors export italics as a span with a class."""
    rules = (rule.rpartition("{") for sheet in stylesheets for rule in sheet.decode("latin-1").split("}"))
    selectors = (
        selector for selector_list, _, body in rules if _ITALIC.search(body) for selector in selector_list.split(",")
    )
    return {match[1] for selector in selectors if (match := re.fullmatch(r"(?:span)?\.([\w-]+)", selector.strip()))}


def extract_footnotes(page: etree.Element) -> list[str]:
    """Remove the footnotes and their references from `page`, and return the footnote texts."""
    notes = []
    for element in page.xpath("//body//*[@class or @*[name()='epub:type']]"):
        types = {*element.get("epub:type", "").split(), *element.get("class", "").split()}
        if types & (NOTE_TYPES | NOTE_REFERENCE_TYPES) and page in element.iterancestors():
            if types & NOTE_TYPES:
                notes.append(" ".join("".join(element.itertext()).split()))
            element.clear(keep_tail=True)
    return notes


def extract_blocks(page: etree.Element, italic_class_names: set[str]) -> list[str]:
    etree.strip_elements(page, "head", "script", "style", with_tail=False)
    blocks: list[str] = []
    runs: list[tuple[str, bool]] = []

    def flush_block(level: int = 0, keep_empty: bool = False) -> None:
        text = "\n".join(" ".join(line.split()) for line in format_runs(runs).split("\n"))
        runs.clear()
        if text or (keep_empty and blocks):
            blocks.append(format_heading(level, text.replace("*", "")) if level else text)

    def visit_element(element: etree.Element, italic: bool, in_heading: bool) -> None:
        level = HEADING_LEVELS.get(element.tag, 0)
        is_block = not in_heading and (level or element.tag in BLOCK_TAGS or element.tag == "hr")
        if is_block:
            flush_block()
        if element.tag == "hr" and blocks:
            blocks.append(SCENE_BREAK)
        italic = italic or _is_italic(element, italic_class_names)
        runs.append(("\n" if element.tag == "br" else (element.text or "").replace("\n", " "), italic))
        for child in element:
            visit_element(child, italic, in_heading or bool(level))
            runs.append(((child.tail or "").replace("\n", " "), italic))
        if is_block:
            flush_block(level, keep_empty=element.tag == "p")

    visit_element(page, italic=False, in_heading=False)
    while blocks and blocks[-1] in (SCENE_BREAK, ""):
        blocks.pop()
    if matter_heading := _get_matter_heading(page):
        text = " / ".join(block.lstrip("# ").replace("\n", " ") for block in blocks if block)
        return [format_heading(6, matter_heading), text]
    return blocks


def _is_italic(element: etree.Element, classes: set[str]) -> bool:
    if element.tag != "span":
        return element.tag in ("i", "em")
    return bool(classes.intersection(element.get("class", "").split()) or _ITALIC.search(element.get("style", "")))


def _get_matter_heading(page: etree.Element) -> str:
    elements = page.xpath("//body|//body/*[1][not(following-sibling::section)]")
    epub_types = [epub_type for element in elements for epub_type in element.get("epub:type", "").split()]
    return next((MATTER_HEADINGS[epub_type] for epub_type in epub_types if epub_type in MATTER_HEADINGS), "")
