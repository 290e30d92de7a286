import textwrap

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from stories.manuscripts.splitting import split_book
from stories.models import Chapter
from tests.support.refusals import expect_refusal

from . import mock_responses
from .manuscripts import (
    BODY,
    EXPECTED_CHAPTERS,
    MANUSCRIPT_VARIANTS,
    PLAIN,
    TITLES,
    TOC_LINES,
    build_manuscript,
    build_zip,
    parse_chapters,
)


@pytest.mark.parametrize("form", MANUSCRIPT_VARIANTS)
def test_manuscript_variants_parse_to_same_chapters(form):
    assert parse_chapters(MANUSCRIPT_VARIANTS[form].encode()) == EXPECTED_CHAPTERS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_parsed(encoding):
    assert parse_chapters(MANUSCRIPT_VARIANTS["wrapped"].replace("\n", "\r\n").encode(encoding)) == EXPECTED_CHAPTERS


@pytest.mark.parametrize("listing", [TOC_LINES, "Low Water\nThe List\n"])
def test_narrative_after_toc_or_matter_heading_is_a_chapter(listing):
    long_text = "\n\n".join([BODY] * 3)
    text = f"Contents\n\n{listing}\n{long_text}\n\n" + PLAIN.replace("Chapter 3", f"Cover\n\n{long_text}\n\nChapter 3")

    assert parse_chapters(text.encode()) == [
        ("Opening", long_text),
        *EXPECTED_CHAPTERS[:2],
        ("Cover", long_text),
        EXPECTED_CHAPTERS[2],
    ]


def test_heading_like_prose_is_not_a_heading():
    body = f"{BODY}\n\nChapter two was the one she hated.\n\nOne.\n\nPart one of the plan had failed.\n\nCover."

    assert parse_chapters(build_manuscript("Chapter {}. {}", body).encode()) == [(title, body) for title in TITLES]
    assert parse_chapters(body.encode()) == [("", body)]


@given(
    st.lists(
        st.sampled_from(["", "", "Chapter 1", "Chapter 2", "# A", "## B", "Contents", "1", "===", "Part One", None])
    )
)
def test_split_book_preserves_every_sentence(lines):
    lines = [f"Sentence {index} is here." if line is None else line for index, line in enumerate(lines)]
    book = split_book("\n".join(lines))

    all_text = " ".join([*(part.text for part in book.chapters), *(part["text"] for part in book.set_aside)])
    assert all(all_text.count(line) == 1 for line in lines if line.startswith("Sentence"))


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("a.txt", b" \n", "file_empty"),
        ("a.txt", bytes(range(256)) * 4 + b"\x81", "unknown_encoding"),
        ("a.pdf", b"%PDF-1.4", "unsupported_file_type"),
        ("a.docx", b"hello", "file_corrupt"),
        ("a.epub", build_zip({"META-INF/container.xml": "<a/>"}), "file_corrupt"),
        ("a.docx", build_zip({"word/document.xml": "<a"}), "file_corrupt"),
        ("a.zip", build_zip({"a": ""}), "unsupported_file_type"),
        ("a.docx", build_zip({"word/document.xml": " " * 2000}), "unpacked_too_large"),
    ],
    ids=range(8),
)
def test_invalid_file_raises_specific_error_code(settings, name, data, code):
    settings.MAX_UNPACKED_BYTES = 1000
    with expect_refusal(code):
        parse_chapters(data, name)


@pytest.mark.parametrize("mark", ["# # #", "### * * *", "## ~"])
def test_scene_breaks_are_not_chapters(mark):
    body = f"\n\n{mark}\n\n".join(mock_responses.PARAGRAPHS)

    assert parse_chapters(build_manuscript("Chapter {}: {}", body).encode()) == [(title, body) for title in TITLES]


def test_indented_paragraphs_are_split_around_scene_break():
    scene = "\n".join(textwrap.fill(part, 70, initial_indent="    ") for part in mock_responses.PARAGRAPHS)

    chapters = parse_chapters(build_manuscript("Chapter {}: {}", f"{scene}\n\n* * *\n\n{scene}").encode())

    assert chapters == [(title, f"{BODY}\n\n* * *\n\n{BODY}") for title in TITLES]


@pytest.mark.parametrize(
    "line",
    [
        "Part one: get the key.",
        "Book two. That was all he said.",
        "Also by the door stood a lamp, and on it a note:",
        "Letter C. Of course.",
        "Interlude, she thought.",
        "第一回合结束了。",
    ],
)
def test_short_heading_like_paragraph_stays_in_chapter(line):
    body = f"{BODY}\n\n{line}\n\n{BODY}"

    assert parse_chapters(build_manuscript("Chapter {}: {}", body).encode()) == [(title, body) for title in TITLES]


@pytest.mark.parametrize("title", ["Dedication", "Cover", "Prologue to a War"])
def test_line_below_chapter_number_becomes_title(title):
    text = build_manuscript("Chapter {}\n\n{}").replace(TITLES[2], title)

    assert parse_chapters(text.encode()) == [*EXPECTED_CHAPTERS[:2], (title, BODY)]


@pytest.mark.parametrize("encoding", ["cp1252", "cp1250", "mac_roman"])
def test_legacy_encoding_is_parsed_when_specified(api, pages, encoding):
    def post_manuscript(client, path, **fields):
        file = SimpleUploadedFile("a.txt", PLAIN.encode(encoding))
        return client.post(path, {"file": file, **fields}, **({"format": "multipart"} if client is api else {}))

    assert post_manuscript(api, "/api/stories").data["code"] == "unknown_encoding"
    assert "Which encoding?" in post_manuscript(pages, "/stories/import").text

    post_manuscript(api, "/api/stories", encoding=encoding)
    post_manuscript(pages, "/stories/import", encoding=encoding)

    assert list(Chapter.objects.order_by("pk").values_list("title", "content")) == EXPECTED_CHAPTERS * 2
