import io
import re
import zipfile

import docx
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from stories.manuscripts.files import read_manuscript
from stories.manuscripts.word import W

from . import mock_responses
from .manuscripts import EXPECTED_CHAPTERS, MANUSCRIPT_VARIANTS, TITLES, build_zip, parse_chapters


def test_docx_with_heading_styles_is_parsed():
    document, buffer = docx.Document(), io.BytesIO()
    document.add_heading("Saltmere", 0)
    for title in TITLES:
        document.add_heading(title, 1)
        for text in mock_responses.PARAGRAPHS:
            paragraph = document.add_paragraph()
            for index, run in enumerate(text.split("*")):
                paragraph.add_run(run).italic = bool(index % 2)
    document.save(buffer)

    assert parse_chapters(buffer.getvalue(), "book.docx") == EXPECTED_CHAPTERS


def test_epub_uses_toc_labels_as_headings():
    body = "<div/>" * 300 + "".join(f"<p><a id='x'/>{text}</p>" for text in mock_responses.PARAGRAPHS).replace(
        "*very*", "<i>very</i>"
    )
    pages = {f"p {n}.html": f"<p class='big'>{title}</p>{body}" for n, title in enumerate(TITLES)}
    pages["legal.html"] = f"<section epub:type='copyright-page'><h2>Small print</h2>{body}</section>"
    items = "".join(f"<item id='{n}' href='{n.replace(' ', '%20')}' media-type='text/html'/>" for n in pages)
    spine = "".join(f"<itemref idref='{name}'/>" for name in pages)
    points = "".join(
        f"<navPoint><navLabel><text>{title}</text></navLabel><content src='p%20{n}.html'/></navPoint>"
        for n, title in enumerate(TITLES)
    )
    members = {
        "META-INF/container.xml": "<container><rootfile full-path='b/b.opf'/></container>",
        "b/b.opf": f"<package>{items}<item href='t.ncx' media-type='application/x-dtbncx+xml'/>{spine}</package>",
        "b/t.ncx": f"<ncx>{points}</ncx>",
    } | {f"b/{name}": f"<html><head><title/></head><body>{page}</body></html>" for name, page in pages.items()}

    assert parse_chapters(build_zip(members), "book.epub") == EXPECTED_CHAPTERS


def test_single_page_epub_is_not_treated_as_title_page():
    sections = "".join(
        f"<section><h2>{title}</h2>{''.join(f'<p>{part}</p>' for part in mock_responses.PARAGRAPHS)}</section>"
        for title in TITLES
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("META-INF/container.xml", '<container><rootfile full-path="book.opf"/></container>')
        item = '<item id="a" href="a.xhtml" media-type="application/xhtml+xml"/>'
        archive.writestr("book.opf", f'<package>{item}<itemref idref="a"/></package>')
        front = '<section epub:type="titlepage"><h1>Saltmere</h1></section>'
        archive.writestr("a.xhtml", f"<html><body>{front}{sections}</body></html>")

    assert parse_chapters(buffer.getvalue(), "book.epub") == EXPECTED_CHAPTERS


def test_docx_styles_rules_and_footnotes_are_parsed():
    def build_run(text, style=""):
        return f"<r><rPr><rStyle val='{style}'/></rPr><t>{text}</t></r>"

    def build_xml(body):
        named = re.sub(r" (val|styleId)=", r" w:\1=", body)
        return f"<a xmlns='{W[1:-1]}' xmlns:w='{W[1:-1]}'>{named}</a>"

    runs = build_run("So ") + build_run("very", "Betont") + build_run(" odd.")
    ruled = f"<p><pPr><pBdr><bottom val='dotted'/></pBdr></pPr>{runs}</p>"
    members = {
        "word/document.xml": build_xml(f"{ruled}<p/><p>{build_run('Later.')}</p>"),
        "word/styles.xml": build_xml("<style styleId='Betont'><name val='Emphasis'/><rPr><i/></rPr></style>"),
        "word/footnotes.xml": build_xml(f"<p/><p>{build_run('Or so she said.')}</p>"),
    }

    book = read_manuscript(SimpleUploadedFile("a.docx", build_zip(members)))

    assert [chapter.text for chapter in book.chapters] == ["So *very* odd.\n\n* * *\n\nLater."]
    assert book.set_aside == [{"name": "Footnotes", "text": "Or so she said."}]


def test_epub_stylesheet_italics_and_footnotes_are_parsed():
    items = "<item id='a' href='a.html' media-type='text/html'/><item id='s' href='s.css' media-type='text/css'/>"
    members = {
        "META-INF/container.xml": "<container><rootfile full-path='b.opf'/></container>",
        "b.opf": f"<package><title>Unknown Title</title>{items}<itemref idref='a'/></package>",
        "s.css": ".s1 { font-weight: bold }\n.s2 {\n  font-style: italic;\n}",
        "a.html": "<p><span class='s1'>So </span><span class='s2'>very</span><a epub:type='noteref'>1</a> odd.</p>"
        "<div class='footnotes'><hr/><aside epub:type='footnote'><p>Or so she said.</p></aside></div>",
    }

    book = read_manuscript(SimpleUploadedFile("Odd.epub", build_zip(members)))

    assert (book.title, [chapter.text for chapter in book.chapters]) == ("Odd", ["So *very* odd."])
    assert book.set_aside == [{"name": "Footnotes", "text": "Or so she said."}]


def test_docx_with_hard_wrapped_text_is_unwrapped():
    document, buffer = docx.Document(), io.BytesIO()
    for line in MANUSCRIPT_VARIANTS["wrapped"].splitlines():
        document.add_paragraph(line)
    document.save(buffer)

    assert parse_chapters(buffer.getvalue(), "book.docx") == EXPECTED_CHAPTERS


@pytest.mark.parametrize("form", ["Chapter {}: {}", "Chapter {}\n{}"])
def test_docx_bold_lines_are_detected_as_headings(form):
    document, buffer = docx.Document(), io.BytesIO()
    for number, title in enumerate(TITLES, 1):
        heading = document.add_paragraph()
        for run in re.split(r"(\W)", form.format(number, title)):
            heading.add_run(run).bold = run.isalnum()
        for paragraph in mock_responses.PARAGRAPHS:
            document.add_paragraph(paragraph)
    document.save(buffer)

    assert parse_chapters(buffer.getvalue(), "book.docx") == EXPECTED_CHAPTERS


def test_docx_title_style_chapters_are_detected():
    document, buffer = docx.Document(), io.BytesIO()
    for number, title in enumerate(TITLES, 1):
        document.add_paragraph(f"Chapter {number}: {title}", "Title")
        for paragraph in mock_responses.PARAGRAPHS:
            document.add_paragraph(paragraph)
    document.save(buffer)

    assert parse_chapters(buffer.getvalue(), "book.docx") == EXPECTED_CHAPTERS
