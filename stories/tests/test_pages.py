import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from stories import urls
from stories.forms.correction import CorrectionForm
from tests.support.users import create_api_client, create_page_client

from . import mock_responses
from .mock_responses import build_character_notes, build_notes

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def reviewed_story(book):
    mock_responses.script_story_responses(book.model, revised=[2])
    book.generate_chapters(2).request_data(
        "put", "chapters/2/feedback", {"pacing": "slow", "tone": "dark", "connection": 2}
    )
    error = mock_responses.build_continuity_error("Day 2 began badly.", "Day 1 began badly.", 1)
    book.model.queue_output("ContinuityNotes", {"continuity_errors": [error]})
    book.request_data("post", "chapters/2/check")
    book.request_data("post", "autosaves", {"chapter": 2, "content": MARKUP})
    book.request_data("post", f"cast/{book.get_member_id('Ines Varga')}/talk", {"chapter": 2})
    return book


def list_page_paths(book):
    routes = [str(route.pattern) for route in urls.story_pages if hasattr(route, "name")]
    routes += [f"chapters/2/{route.pattern}" for route in urls.chapter_pages]
    values = {"<int:number>": "2", "<int:member_id>": str(book.get_member_id("Ines Varga")), "<slug:button>": "delete"}
    for name, path in {"entry": "codex", "detail": "details", "flag": "flags", "autosave": "autosaves"}.items():
        values[f"<int:{name}_id>"] = str(book.get(path)[0]["id"])
    for name, value in values.items():
        routes = [route.replace(name, value) for route in routes]
    return [book.page, *(f"{book.page}/{route}" for route in routes)]


def test_other_account_cannot_access_story(reviewed_story, stranger):
    pages, api = create_page_client(stranger), create_api_client(stranger)
    for path in list_page_paths(reviewed_story):
        assert {pages.get(path).status_code, pages.post(path).status_code} <= {404, 405}, path
    chapter = ["", "/ledger", "/review", "/continuity", "/quality", "/revision", "/feedback", "/regenerate", "/merge"]
    story_paths = [
        "",
        "/generate",
        "/cancel",
        "/cast",
        "/outline",
        "/outline/1",
        "/chapters",
        "/export.md",
        "/dashboard",
    ]
    story_paths += ["/codex", "/codex/build", "/details", "/flags", "/ask", "/chapters/2/check"]
    story_paths += ["/autosaves", "/chapters/2/suggest"]
    for path in [*story_paths, *(f"/chapters/2{tail}" for tail in chapter)]:
        for method in (api.get, api.post, api.patch, api.delete):
            assert method(reviewed_story.url + path).status_code in (404, 405), path
    assert api.get("/api/stories").data["results"] == []
    assert "Saltmere" not in pages.get("/stories").text


def test_pages_escape_html_and_use_constant_queries(reviewed_story, pages):
    def count_queries():
        query_counts = {}
        for path in ["/stories", *list_page_paths(reviewed_story)]:
            with CaptureQueriesContext(connection) as queries:
                response = pages.get(path)
            assert response.status_code in (200, 405), path
            assert MARKUP.encode() not in response.content or "export" in path
            query_counts[path] = len(queries)
        return query_counts

    before = count_queries()
    callback = {"moment": MARKUP, "context": MARKUP}
    entry = build_notes(
        characters=[build_character_notes("Ines", mock_responses.build_shift("Toby", detail=MARKUP))],
        new_callbacks=[callback],
        codex=[mock_responses.build_detail(MARKUP, MARKUP, MARKUP, "Day 3 began badly.")],
    )
    reviewed_story.model.queue_output("LedgerNotes", entry)
    reviewed_story.generate_chapters(2).request_data("patch", "chapters/2", {"title": MARKUP})

    # Now that it has later chapters, the block and the codex each load the names that chapter 2 may use.
    before[f"{reviewed_story.page}/chapters/2/continuity"] += 2
    assert count_queries() == before


def test_correction_form_saves_only_changed_fields(reviewed_story, pages):
    form: CorrectionForm = pages.get(f"{reviewed_story.page}/ledger/2/correct").context["form"]
    data = {field.name: field.value() for field in form}
    [used, *_] = [name for name, path in form.paths.items() if path[0] == "changes" and not data[name]]
    choice = form.fields[used].choices[-1][0]

    pages.post(f"{reviewed_story.page}/ledger/2/correct", data | {used: choice})

    assert reviewed_story.get("chapters/2/ledger")["corrections"] == {
        "changes": {form.paths[used][1]: {"status": choice}}
    }


def test_rejected_form_preserves_input(reviewed_story, pages):
    response = pages.post(
        f"{reviewed_story.page}/bible/cast/new", {"name": "Ines Varga", "description": "Typed with care"}
    )

    assert "in the cast already" in response.text and "Typed with care" in response.text


def test_admin_lists_every_model_and_deletes_story(reviewed_story, staff):
    admin = create_page_client(staff)
    for model in apps.get_app_config("stories").get_models():
        listing = f"/admin/stories/{model._meta.model_name}/"
        assert admin.get(listing, {"q": "Salt"}).context["cl"].result_count
        assert admin.get(f"{listing}{model.objects.first().pk}/change/").status_code == 200

    admin.post(f"/admin/stories/story/{reviewed_story.id}/delete/", {"post": "yes"})

    assert reviewed_story.send_request("get").status_code == 404


def test_edit_forms_save_changes(reviewed_story, pages):
    posts = {
        "bible/edit": {"title": "Low Water", "style": "Present tense."},
        "bible/writing": {"chapter_count": 4, "chapter_words": 900, "voice_review": "off"},
        f"bible/cast/{reviewed_story.get_member_id('Ines Varga')}": {"name": "Ines Varga", "aliases": "Nes, the boss"},
        "bible/outline/3": {"title": "Fog", "plan": "It lifts."},
        "bible/outline/4/delete": {},
        "chapters/1/edit": {"title": "Mud", "content": "One.\r\n\r\nTwo."},
        "chapters/3/edit": {"title": "Fog", "content": "Three."},
        "dashboard": {},
    }
    for path, data in posts.items():
        assert pages.post(f"{reviewed_story.page}/{path}", data).status_code == 302, path

    changed = {"title": "Low Water", "chapter_count": 3, "voice_review": "off", "use_continuity": False}
    assert changed.items() <= reviewed_story.get().items()
    assert (reviewed_story.get("cast")[0]["aliases"], reviewed_story.get("outline/3")["plan"]) == (
        ["Nes", "the boss"],
        "It lifts.",
    )
    assert reviewed_story.get_texts()[::2] == ["One.\n\nTwo.", "Three."]


def test_correction_form_adds_missing_relationship(book, pages):
    book.model.queue_output("LedgerNotes", build_notes())
    book.generate_chapters(1)
    wren_id, ines_id = book.get_member_id("Wren Okafor"), book.get_member_id("Ines Varga")
    path = f"{book.page}/ledger/1/correct?who={wren_id}&toward={ines_id}"
    [field] = [
        name for name, field_path in pages.get(path).context["form"].paths.items() if field_path[-1] == "unresolved"
    ]

    pages.post(path, {field: "The debt"})

    assert [tension["between"] for tension in book.get("chapters/1/ledger")["tensions"]] == [
        ["Wren Okafor", "Ines Varga"]
    ]


def test_note_without_ratings_appears_in_outline_and_draft_prompts(book, pages):
    book.request_data("patch", "", {"chapter_count": 1, "open_ended": True})
    book.generate_chapters(1)

    pages.post(f"{book.page}/chapters/1/checkpoint", {"note": "Sink the ferry.", "write": 1})
    book.worker.run()

    assert (
        "Sink the ferry." in book.get_last_request("Outline").text and "Sink the ferry." in book.get_last_request().text
    )
    assert book.send_request("put", "chapters/1/feedback", {}).status_code == 400


def test_revision_page_shows_word_diff(reviewed_story, pages):
    assert "led to 2 changes" in pages.get(f"{reviewed_story.page}/chapters/2").text

    page = pages.get(f"{reviewed_story.page}/chapters/2/revision").text

    assert "<del>“Never mind" in page and "<ins>“We will come back" in page
