import pytest

from tests.support.chat import parse_events
from tests.support.forms import open_form

from . import mock_responses


@pytest.fixture
def two_chapters(book):
    book.add_chapters(mock_responses.build_chapter_text(1), "Second.")
    return book


def autosave_text(form, content):
    """Autosave as the editor's script does, and update the form's hidden fields from the response."""
    result = form.client.post(form.action.replace("/edit", "/autosave"), form.values | {"content": content}).json()
    form.values |= {"autosave": result["id"], "autosave_revision": result["revision"], "content": [content]}


def open_editor(book, pages, number=2):
    form = open_form(pages, f"{book.page}/chapters/{number}/edit")
    del form.values["idempotency_key"]
    return form


def list_autosaved_texts(book):
    return sorted(row["content"] for row in book.get("autosaves"))


def test_autosave_is_resumed_and_reaches_the_book_only_on_save(two_chapters, pages):
    book, request_count = two_chapters, len(two_chapters.model.requests)
    first_tab = open_editor(book, pages)
    for content in ["Sec", "Second, longer."]:
        autosave_text(first_tab, content)
    book.worker.poll_and_run()
    assert (book.get_texts()[1], len(book.model.requests)) == ("Second.", request_count)
    assert "autosaved changes" in pages.get(f"{book.page}/chapters/2").text

    reopened = open_editor(book, pages)
    assert reopened.values["content"] == ["Second, longer."]
    reopened.submit(content="Second, final.")

    assert (book.get_texts()[1], book.get("autosaves")) == ("Second, final.", [])


def test_two_tabs_never_overwrite_each_other(two_chapters, pages):
    book, first_tab = two_chapters, open_editor(two_chapters, pages)
    autosave_text(first_tab, "Shared start.")
    second_tab = open_editor(book, pages)

    autosave_text(second_tab, "From the second tab.")
    autosave_text(first_tab, "From the first tab.")
    assert list_autosaved_texts(book) == ["From the first tab.", "From the second tab."]
    first_tab.submit()

    assert "changed elsewhere" in second_tab.submit().text
    assert (book.get_texts()[1], list_autosaved_texts(book)) == ("From the first tab.", ["From the second tab."])
    assert open_editor(book, pages).values["content"] == ["From the first tab."]
    offered_page = pages.get(f"{book.page}/chapters/2/edit", {"autosave": second_tab.values["autosave"]}).text
    assert "From the second tab." in offered_page and "saved elsewhere since" in offered_page


def test_autosave_survives_merge_of_its_chapter(two_chapters, pages):
    book, tab = two_chapters, open_editor(two_chapters, pages)
    autosave_text(tab, "Before the merge.")

    book.request_data("post", "chapters/1/merge")
    assert [(row["chapter"], row["content"]) for row in book.get("autosaves")] == [(1, "Before the merge.")]
    autosave_text(tab, "After the merge.")

    assert list_autosaved_texts(book) == ["After the merge."]
    assert "Another text was autosaved" in pages.get(f"{book.page}/chapters/2/edit").text


def test_autosave_stays_reachable_when_its_plan_is_moved_or_deleted(book, pages):
    for plan in ["First plan.", "Second plan."]:
        book.request_data("post", "outline", {"plan": plan})
    book.request_data("post", "autosaves", {"chapter": 1, "content": "My opening."})

    book.request_data("post", "outline/1/move", {"to": 2})
    assert "Another text was autosaved" in pages.get(f"{book.page}/chapters/1/edit").text
    book.request_data("delete", "outline/2")

    assert open_editor(book, pages, 1).values["content"] == ["My opening."]


def test_open_editor_gets_number_of_its_chapter_after_move(two_chapters, pages):
    tab = open_editor(two_chapters, pages)

    two_chapters.request_data("post", "chapters/2/move", {"to": 1})

    assert pages.post(f"{tab.action}/number", tab.values).json() == {"number": 1}


def test_autosave_routes_enforce_revisions_and_limits(two_chapters, settings, pages):
    book, settings.STORY_MAX_AUTOSAVES, settings.STORY_MAX_EDITOR_CHARACTERS = two_chapters, 1, 10
    row = book.request_data("post", "autosaves", {"chapter": 3, "content": "New."})
    update = {"chapter": 3, "autosave": row["id"], "revision": row["revision"]}

    assert book.request_data("post", "autosaves", update | {"content": "Newer."})["id"] == row["id"]
    assert book.send_request("post", "autosaves", update | {"content": "Stale."}).data["code"] == "too_many_autosaves"
    assert book.send_request("post", "autosaves", update | {"content": "x" * 11}).status_code == 413
    assert pages.post(f"{book.page}/autosaves/{row['id']}/delete", {"autosave_revision": 1}).status_code == 409
    assert list_autosaved_texts(book) == ["Newer."]
    book.request_data("delete", f"autosaves/{row['id']}")
    assert book.get("autosaves") == []


def test_suggestion_streams_with_the_continuity_of_a_draft(two_chapters):
    book = two_chapters
    book.model.queue_reply("She counted the hulls.")
    body = {"mode": "rewrite", "before": "Dawn.", "selection": " She counted the boats. ", "instruction": "Plainer."}

    *deltas, (last_name, result) = parse_events(
        book.send_request("post", "chapters/2/suggest", body | {"stream": True})
    )

    assert len(deltas) > 1 and (last_name, result["text"]) == ("done", " She counted the hulls. ")
    assert [part["text"] for part in result["diff"] if part["kind"] != "same"] == [" boats.", " hulls."]
    prompt = book.get_last_request().text
    assert book.get("chapters/2/continuity")["text"] in prompt and "Plainer." in prompt
    assert '<passage chapter="1">' in prompt and "night 2" not in prompt
    assert (book.get_texts()[1], book.get("dashboard")["cost"]["steps"][-1]["step"]) == ("Second.", "suggestion")


def test_inserted_text_fits_between_its_neighbours(two_chapters):
    for body, reply, expected_text in [
        ({"mode": "continue", "before": "She ran"}, "to the pier.", " to the pier."),
        ({"mode": "continue", "before": "She ran down the hill "}, "ran down the hill and fell.", "and fell."),
        ({"mode": "continue", "before": "\n"}, "Dawn.", "Dawn."),
        ({"mode": "continue", "before": "One. "}, "\n\nTwo.", "\n\nTwo."),
        ({"mode": "continue", "before": "One.", "after": "Three."}, "\n\nTwo.", "\n\nTwo. "),
        (
            {"mode": "scene", "before": "One.\n", "after": "End.", "instruction": "They meet"},
            "A.\nB.",
            "\nA.\n\nB.\n\n",
        ),
    ]:
        two_chapters.model.queue_reply(reply)
        assert two_chapters.request_data("post", "chapters/3/suggest", body)["text"] == expected_text


def test_failed_or_invalid_suggestion_offers_no_text(two_chapters):
    book, body = two_chapters, {"mode": "expand", "selection": "Second.", "stream": True}
    for failure in ["disconnect", "cut_off", "empty"]:
        book.model.queue_reply("Second, and then some more of it.")
        book.model.queue_failure(failure)
        assert parse_events(book.send_request("post", "chapters/2/suggest", body))[-1][0] == "error"

    for invalid_body, code in [
        ({"mode": "shorten"}, "selection_required"),
        ({"mode": "scene"}, "beats_required"),
        ({"mode": "rewrite", "selection": "x" * 20_001}, "text_too_long"),
    ]:
        assert book.send_request("post", "chapters/2/suggest", invalid_body).data["code"] == code
    assert book.get_texts()[1] == "Second."


def test_story_opens_on_its_chapters(book, pages):
    page = pages.get(book.generate_chapters(1).page).text

    assert page.index('id="chapter-1"') < page.index("Checkpoint after chapter 1")
