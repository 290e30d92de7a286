import io
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from lxml import etree

from . import mock_responses
from .manuscripts import BODY, MANUSCRIPT_VARIANTS, parse_chapters


@pytest.fixture
def imported_story(book):
    file = SimpleUploadedFile("my_book.txt", MANUSCRIPT_VARIANTS["contents"].encode())
    book.url = f"/api/stories/{book.api.post('/api/stories', {'file': file}, format='multipart').data['id']}"
    return book


def test_imported_story_calls_no_model_until_approved_then_continues(imported_story):
    imported_story.request_data("post", "chapters/2/merge")
    imported_story.request_data("post", "chapters/1/split", {"paragraph": 3, "title": "Wren"})
    imported_story.worker.poll_and_run()
    assert imported_story.get_texts() == [
        "\n\n".join(mock_responses.PARAGRAPHS[:2]),
        "\n\n".join(mock_responses.PARAGRAPHS[2:]),
        f"{BODY}\n\n{BODY}",
    ]
    assert (imported_story.model.requests, imported_story.get()["title"], imported_story.get()["use_continuity"]) == (
        [],
        "my book",
        True,
    )
    estimate = imported_story.get("estimate")

    newcomers = [{"name": name, "aliases": [], "description": "Counts boats."} for name in ("Ines", "Napoleon")]
    imported_story.model.queue_output("LedgerNotes", mock_responses.build_notes(new_cast=newcomers))
    imported_story.generate_chapters(0)

    assert imported_story.list_output_types() == ["LedgerNotes"] * estimate["calls"] == ["LedgerNotes"] * 3
    assert 0 < imported_story.get("dashboard")["cost"]["dollars"] < estimate["dollars"]
    cast = {member["name"]: member["description"] for member in imported_story.get("cast")}
    assert cast["Ines"] == "Counts boats." and "Napoleon" not in cast
    assert imported_story.generate_chapters(1).get_texts()[3] == mock_responses.build_chapter_text(4)
    assert "<chapter_3_ledger>" in imported_story.get_last_request().text


def test_imported_story_is_open_ended_until_user_sets_ending(imported_story, pages):
    page = imported_story.url.removeprefix("/api")
    imported_story.generate_chapters(1)
    assert "goes on after these" in imported_story.get_last_request("Outline").text
    assert "Write chapter 4 of the story" in imported_story.get_last_request().text

    pages.post(f"{page}/go-on", {"next-premise": "Wren confesses.", "next-chapters": 2, "next-ends": "on"})
    imported_story.worker.run()

    assert all(
        part in imported_story.get_last_request("Outline").text for part in ["Wren confesses.", "ends in chapter 6"]
    )
    assert (len(imported_story.get_texts()), len(imported_story.generate_chapters(5).get_texts())) == (4, 6)


@pytest.mark.parametrize("kind", ["docx", "epub", "md"])
def test_export_round_trips_through_import(imported_story, kind):
    imported_story.request_data(
        "patch", "chapters/1", {"title": "Salt & <Ash>", "content": f"- A <b> & a dash.\n\n* * *\n\n{BODY}"}
    )

    data = imported_story.send_request("get", f"export.{kind}").content

    assert parse_chapters(data, f"a.{kind}") == [
        (chapter["title"], chapter["content"]) for chapter in imported_story.get("chapters")
    ]
    if kind == "epub":
        archive = zipfile.ZipFile(io.BytesIO(data))
        assert data[30:58] == b"mimetypeapplication/epub+zip"
        assert all(etree.fromstring(archive.read(name)) is not None for name in archive.namelist()[1:])
