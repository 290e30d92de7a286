"""No action discards the user's work, or spends their money, unasked."""

import pytest

from . import mock_responses
from .test_continue_manuscript import imported_story  # noqa: F401
from .test_restore_version import list_version_texts


def test_merge_keeps_original_text_of_both_chapters(book):
    book.add_chapters("First original.", "Second original.")
    book.request_data("patch", "chapters/2", {"content": "Second, edited."})

    book.request_data("post", "chapters/1/merge")
    for edit_number in range(11):
        book.request_data("patch", "chapters/1", {"content": f"Take {edit_number}"})

    assert list_version_texts(book)[9:] == ["First original.", "Second original."]
    version_ids = [version["id"] for version in book.get("chapters/1/versions")]
    assert len(set(version_ids)) == len(version_ids)
    assert book.request_data("post", "chapters/1/versions", {"id": version_ids[-1]})["content"] == "Second original."


def test_lower_chapter_count_deletes_edited_plans_only_when_confirmed(book, pages):
    book.generate_chapters(0).request_data("patch", "outline/9", {"plan": "A whale arrives."})
    book.request_data("patch", "", {"chapter_count": 10})
    form = {"chapter_count": 5, "chapter_words": 900, "voice_review": "off"}

    assert book.send_request("patch", "", {"chapter_count": 5}).data["code"] == "plans_would_be_deleted"
    assert "draft of chapter 9." in pages.post(f"{book.page}/bible/writing", form).text
    assert (len(book.get("outline")), book.get()["chapter_count"]) == (10, 10)

    pages.post(f"{book.page}/bible/writing", form | {"delete_plans": "on"})
    assert len(book.get("outline")) == 5


def test_dismiss_keeps_unfinished_rewrite_as_version(book, pages):
    book.add_chapters("Mine.")
    book.model.queue_failure("cut_off", times=9)
    book.request_data("post", "chapters/1/regenerate")
    book.worker.run()
    draft = book.get("outline/1")["draft"]
    assert draft and "The draft is kept" in book.get()["error"]

    assert "kept under its Earlier versions" in pages.post(f"{book.page}/cancel", follow=True).text

    assert (book.get_texts(), list_version_texts(book), book.get()["status"]) == (["Mine."], [draft], "idle")


def test_review_again_does_not_reapply_undone_revision(book):
    mock_responses.script_story_responses(book.model, revised=[1])
    assert "We will come back" in book.generate_chapters(1).get_texts()[0]
    book.request_data("delete", "chapters/1/revision")
    book.request_data("delete", "chapters/1/versions")

    book.request_data("post", "chapters/1/review")
    book.worker.run()

    assert book.list_output_types().count("VoiceNotes") == 2
    assert book.get_texts() == [mock_responses.build_chapter_text(1)]
    assert all(text in book.get_last_request("Replacements").text for text in ["Close third person", "Dry and exact"])


@pytest.mark.parametrize("path", ["chapters/3/regenerate", "chapters/3/ledger"])
def test_fresh_import_shows_cost_instead_of_building_ledger(imported_story, path):  # noqa: F811
    response = imported_story.send_request("post", path)
    imported_story.worker.poll_and_run()

    assert (response.data["code"], imported_story.model.requests) == ("ledger_not_approved", [])
    assert "estimated cost of $" in response.data["error"]
    assert imported_story.generate_chapters(0).send_request("post", path).status_code == 202


def test_unwritten_outline_is_reordered(book, pages):
    book.generate_chapters(1)

    book.request_data("post", "outline/5/move", {"to": 2})
    pages.post(f"{book.page}/bible/outline/3/move", {"to": 4})

    assert [plan["plan"].split()[2] for plan in book.get("outline")[:6]] == list("153246")
    for number, to in [(1, 2), (2, 1), (2, 13)]:
        assert book.send_request("post", f"outline/{number}/move", {"to": to}).status_code == 400
    prompt = book.generate_chapters(1).get_last_request().text
    assert "On day 5" in prompt.partition("<this_chapter>")[2] and "Point of view: Tobias Reed" in prompt
