import pytest

from .mock_responses import FIRST_CHAPTER_NOTES, JOKE_CALLBACK, build_notes
from .test_continue_manuscript import imported_story  # noqa: F401
from .test_ledger import get_callback_statuses


@pytest.fixture
def five_chapters(book):
    for word in "ABCDE":
        book.request_data("post", "chapters", {"content": f"Part {word}."})
    book.worker.run()
    book.model.requests.clear()
    return book


def get_chapter_order(book):
    return "".join(text[5] for text in book.get_texts())


@pytest.mark.parametrize(
    ("number", "to", "expected_order", "expected_rebuilds"),
    [(2, 4, "ACDBE", "CDB"), (4, 2, "ADBCE", "DBC"), (5, 1, "EABCD", "EABCD"), (3, 3, "ABCDE", "")],
)
def test_move_rebuilds_renumbered_entries_in_order(five_chapters, number, to, expected_order, expected_rebuilds):
    assert five_chapters.request_data("post", f"chapters/{number}/move", {"to": to})["number"] == to
    five_chapters.worker.run()

    assert (get_chapter_order(five_chapters), five_chapters.get()["status"]) == (expected_order, "idle")
    assert len(five_chapters.model.requests) == len(expected_rebuilds)
    assert all(
        f"Part {word}." in request.text
        for word, request in zip(expected_rebuilds, five_chapters.model.requests, strict=True)
    )


def test_thread_follows_moved_chapter(story_with_threads):
    assert JOKE_CALLBACK["moment"] in story_with_threads.get("chapters/2/continuity")["text"]
    story_with_threads.model.queue_output("LedgerNotes", build_notes(), FIRST_CHAPTER_NOTES)

    story_with_threads.request_data("post", "chapters/1/move", {"to": 2})
    assert JOKE_CALLBACK["moment"] not in story_with_threads.get("chapters/2/continuity")["text"]
    story_with_threads.worker.run()

    assert (get_callback_statuses(story_with_threads, 1), get_callback_statuses(story_with_threads, 3)) == (
        {},
        {JOKE_CALLBACK["moment"]: "used"},
    )
    assert [chapter["needs_look"] for chapter in story_with_threads.get("chapters")] == [True] * 3


@pytest.mark.parametrize("to", [0, 6, -1, 10**20])
def test_move_rejects_out_of_range_number(five_chapters, to):
    response = five_chapters.send_request("post", "chapters/2/move", {"to": to})

    assert (response.status_code, get_chapter_order(five_chapters)) == (400, "ABCDE")
    assert "from 1 to 5" in str(response.data)


def test_move_in_unapproved_manuscript_calls_no_model(imported_story):  # noqa: F811
    titles = [chapter["title"] for chapter in imported_story.get("chapters")]

    imported_story.request_data("post", "chapters/3/move", {"to": 1})
    imported_story.worker.poll_and_run()

    assert [chapter["title"] for chapter in imported_story.get("chapters")] == [titles[2], *titles[:2]]
    assert imported_story.model.requests == []


def test_consecutive_moves_keep_ledger_complete(imported_story):  # noqa: F811
    imported_story.generate_chapters(0)

    imported_story.request_data("post", "chapters/1/move", {"to": 2})
    imported_story.request_data("post", "chapters/3/move", {"to": 2})
    imported_story.worker.run()

    assert imported_story.get()["chapters_in_ledger"] == 3


def test_move_past_unapproved_chapters_does_not_process_them(imported_story):  # noqa: F811
    imported_story.request_data("post", "chapters/1/ledger")
    assert imported_story.send_request("post", "chapters/3/move", {"to": 1}).status_code == 409
    imported_story.worker.run()

    imported_story.request_data("post", "chapters/1/move", {"to": 3})
    imported_story.request_data("patch", "chapters/3", {"content": "A typo is mended."})
    imported_story.worker.run()

    assert imported_story.list_output_types() == ["LedgerNotes"]


def test_move_is_rejected_across_chapter_being_regenerated(five_chapters):
    five_chapters.request_data("post", "chapters/2/regenerate")

    assert [five_chapters.send_request("post", f"chapters/{n}/move", {"to": 3}).status_code for n in (1, 2, 4)] == [
        409,
        409,
        200,
    ]
    assert get_chapter_order(five_chapters) == "ABDCE"


def test_move_page_lists_all_other_positions(five_chapters, pages):
    url = f"{five_chapters.page}/chapters/2/move"
    assert pages.get(url).text.count('name="to"') == 4

    assert "Chapter 2 is now chapter 5." in pages.post(url, {"to": 5}, follow=True).text
    assert get_chapter_order(five_chapters) == "ACDEB"
