"""Write a book as a Word document."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import cache
from html import escape
from zipfile import ZIP_DEFLATED, ZipFile

import docx
from django.template.loader import render_to_string
from django.utils import timezone
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Inches
from markdown_it.token import Token

from ..prose import is_plain, markdown_parser, split_paragraphs
from .markup import SCENE_BREAK
from .word import DOCUMENT_PATH

PROPERTIES_PATH, THUMBNAIL_PATH, RELATIONSHIPS_PATH = "docProps/core.xml", "docProps/thumbnail.jpeg", "_rels/.rels"


def build_docx(title: str, chapters: Iterable[tuple[str, str]]) -> bytes:
    """Return a .docx file of `chapters`, which are (heading, text) pairs without characters that XML forbids."""
    body = [_render_paragraph(_render_run(title), "Title")]
    for heading, text in chapters:
        body.append(_render_paragraph(_render_run(heading), "Heading1"))
        for paragraph in split_paragraphs(text):
            if is_plain(paragraph):
                body.append(_render_paragraph(_render_run(paragraph.rstrip())))
            else:
                body += _render_markdown(paragraph)
    # python-docx's add_paragraph() is too slow for a novel, and its compression level doubles the export time.
    buffer = io.BytesIO()
    properties = {"title": title, "now": timezone.now().strftime("%Y-%m-%dT%H:%M:%SZ")}
    members = _build_empty_document().copy()
    members[PROPERTIES_PATH] = render_to_string("stories/docx/core.xml", properties).encode()
    members[DOCUMENT_PATH] = members[DOCUMENT_PATH].replace(b"<w:body>", "".join(["<w:body>", *body]).encode())
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@cache
def _build_empty_document() -> dict[str, bytes]:
    """Return the archive members of a document that has the required styles and no content."""
    document, buffer = docx.Document(), io.BytesIO()
    document.styles["Heading 1"].paragraph_format.page_break_before = True
    quote = document.styles["Quote"]
    quote.font.italic, quote.paragraph_format.left_indent = False, Inches(0.5)
    scene_break = document.styles.add_style("Scene Break", WD_STYLE_TYPE.PARAGRAPH)
    scene_break.base_style = document.styles["Normal"]
    scene_break.paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    document.save(buffer)
    with ZipFile(buffer) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != THUMBNAIL_PATH}
    # The thumbnail of python-docx's default template would be shown as the book's preview.
    members[RELATIONSHIPS_PATH] = re.sub(rb"<Relationship [^>]*thumbnail[^>]*/>", b"", members[RELATIONSHIPS_PATH])
    return members


def _render_markdown(text: str) -> Iterator[str]:
    style = ""
    for token in markdown_parser.parse(text):
        if token.type == "hr":
            yield _render_paragraph(_render_run(SCENE_BREAK), "SceneBreak")
        elif token.type == "heading_open":
            # Heading 1 is reserved for chapter headings.
            style = f"Heading{max(len(token.markup), 2)}"
        elif token.type == "paragraph_open":
            style = "Quote" if token.level else ""
        elif token.type == "inline":
            yield _render_paragraph("".join(_render_inline_tokens(token.children or [])), style)


def _render_inline_tokens(tokens: Iterable[Token]) -> Iterator[str]:
    depth = {"strong": 0, "em": 0}
    for token in tokens:
        if token.tag in depth:
            depth[token.tag] += token.nesting
        elif token.tag == "br" or token.content:
            yield _render_run(token.content or "\n", "<w:b/>" * bool(depth["strong"]) + "<w:i/>" * bool(depth["em"]))


def _render_run(text: str, properties: str = "") -> str:
    content = "<w:br/>" if text == "\n" else f'<w:t xml:space="preserve">{escape(text, quote=False)}</w:t>'
    return f"<w:r>{properties and f'<w:rPr>{properties}</w:rPr>'}{content}</w:r>"


def _render_paragraph(runs: str, style: str = "") -> str:
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{runs}</w:p>' if style else f"<w:p>{runs}</w:p>"
