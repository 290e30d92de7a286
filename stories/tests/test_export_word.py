import io

import docx
from hypothesis import given, settings
from hypothesis import strategies as st

from stories.manuscripts.word_export import build_docx
from stories.prose import is_plain, markdown_parser

from .manuscripts import BODY, parse_chapters

MARKDOWN_PARAGRAPHS = [
    "She was *very* late, **not** sorry, and ***loud***.",
    "*He thought it was **over** by then.*",
    "**A sign: *keep out* it said.**",
    "* * *",
    "## Evening",
    "> Dear Ines,\n> come *home*.",
    "One line,\nand the next. 灯台 🌊",
    "</w:t></w:r><w:br/> &amp; ]]> {{ title }} 2 * 3",
]


def export_docx(book):
    return book.send_request("get", "export.docx").content


def test_docx_export_has_styles_and_emphasis(book, pages):
    book.request_data("post", "chapters", {"title": "Low Water", "content": "\n\n".join(MARKDOWN_PARAGRAPHS)})

    response = pages.get(f"{book.page}/export.docx")

    document = docx.Document(io.BytesIO(response.content))
    assert response["Content-Disposition"] == 'attachment; filename="saltmere.docx"'
    assert (document.core_properties.title, document.core_properties.author) == ("Saltmere", "")
    assert [
        (paragraph.style.name, paragraph.text) for paragraph in document.paragraphs if paragraph.style.name != "Normal"
    ] == [
        ("Title", "Saltmere"),
        ("Heading 1", "Chapter 1: Low Water"),
        ("Scene Break", "* * *"),
        ("Heading 2", "Evening"),
        ("Quote", "Dear Ines,\ncome home."),
    ]
    runs = document.paragraphs[2].runs
    assert [run.text for run in runs if run.italic] == ["very", "loud"]
    assert [run.text for run in runs if run.bold] == ["not", "loud"]


def test_docx_export_round_trips_through_import(book):
    chapters = [("Salt & <Ash>", "\n\n".join(MARKDOWN_PARAGRAPHS)), ("", BODY), ("Contents", "Short.")]
    for title, content in chapters:
        book.request_data("post", "chapters", {"title": title, "content": content})

    assert parse_chapters(export_docx(book), "a.docx") == chapters


def test_docx_export_strips_control_characters(book):
    book.request_data("patch", "", {"title": "Salt\x07mere"})
    book.request_data("post", "chapters", {"title": "Mu\x1bd", "content": "A\x08 *b\x01*\uffff.\n\n\x02\n\nEnd."})

    assert parse_chapters(export_docx(book), "a.docx") == [("Mud", "A *b*.\n\nEnd.")]


def test_export_without_chapters_returns_409(book):
    assert book.send_request("get", "export.docx").status_code == 409


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("a *_\\#>-<&`[=1.\t\n", min_size=1, max_size=8).filter(str.strip).filter(is_plain))
def test_is_plain_agrees_with_markdown_parser(text):
    opening, inline, _ = markdown_parser.parse(text)

    assert (opening.tag, [child.content for child in inline.children]) == ("p", [text.strip()])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*MARKDOWN_PARAGRAPHS, BODY]), max_size=8))
def test_docx_round_trips_any_paragraph_sequence(paragraphs):
    text = "\n\n".join([*paragraphs, "It ended."])

    assert parse_chapters(build_docx("Saltmere", [("Chapter 1: Mud", text)]), "a.docx") == [("Mud", text)]


def test_docx_export_preserves_ideographic_indent(book, pages):
    indented = "\u3000灯台の火が消えた。"
    book.request_data("post", "chapters", {"content": f"一。\n\n{indented}"})

    assert f"<p>{indented}</p>" in pages.get(f"{book.page}/chapters/1").text
    assert docx.Document(io.BytesIO(export_docx(book))).paragraphs[-1].text == indented
