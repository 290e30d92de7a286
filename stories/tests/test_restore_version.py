from .mock_responses import FIRST_CHAPTER_NOTES, JOKE_CALLBACK, build_chapter_text, build_notes
from .test_ledger import get_callback_statuses, serialize_all_rows


def list_version_texts(book, number=1):
    return [version["content"] for version in book.get(f"chapters/{number}/versions")]


def test_restore_after_regeneration_rebuilds_ledger(story_with_threads):
    old, before = story_with_threads.get("chapters/1"), get_callback_statuses(story_with_threads, 3)
    assert (list_version_texts(story_with_threads), before) == ([], {JOKE_CALLBACK["moment"]: "used"})
    story_with_threads.model.queue_reply("Wren left.")
    story_with_threads.model.queue_output("LedgerNotes", build_notes(summary="Wren leaves."), FIRST_CHAPTER_NOTES)
    story_with_threads.request_data("post", "chapters/1/regenerate")
    story_with_threads.worker.run()
    [version] = story_with_threads.get("chapters/1/versions")
    assert (version["content"], version["written_by"], get_callback_statuses(story_with_threads, 3)) == (
        old["content"],
        old["written_by"],
        {},
    )

    story_with_threads.request_data("post", "chapters/1/versions", {"id": version["id"]})
    story_with_threads.worker.run()

    assert old["content"][:20] in story_with_threads.get_last_request("LedgerNotes").text
    assert (
        story_with_threads.get_texts()[0],
        get_callback_statuses(story_with_threads, 3),
        list_version_texts(story_with_threads)[0],
    ) == (old["content"], before, "Wren left.")


def test_restore_cancels_regeneration(book):
    book.request_data("post", "chapters", {"content": "Mine."})
    book.request_data("patch", "chapters/1", {"content": "Mine, edited."})
    book.worker.run()
    book.request_data("post", "chapters/1/regenerate")
    book.run_step()

    for _ in "12":
        book.request_data("post", "chapters/1/versions", {"id": 1})
    book.worker.run()

    assert (book.get_texts(), list_version_texts(book)) == (
        ["Mine."],
        [build_chapter_text(1), "Mine, edited.", "Mine."],
    )


def test_oldest_and_nine_latest_versions_are_kept(book):
    book.request_data("post", "chapters", {"content": "Take 0"})
    for edit_number in range(1, 13):
        book.request_data("patch", "chapters/1", {"content": f"Take {edit_number}"})
    book.request_data("patch", "chapters/1", {"title": "Mud", "content": "Take 12"})

    assert list_version_texts(book) == [f"Take {edit_number}" for edit_number in [11, 10, 9, 8, 7, 6, 5, 4, 3, 0]]
    assert [book.send_request("post", "chapters/1/versions", body).status_code for body in [{"id": 2}, {}]] == [
        404,
        400,
    ]


def test_delete_versions_removes_all_stored_text(book, pages):
    book.request_data("post", "chapters", {"content": "A <quokka>."})
    book.request_data("patch", "chapters/1", {"content": "A cat."})
    page = pages.get(f"{book.page}/chapters/1/versions").text
    assert "&lt;quokka" in page and "<quokka" not in page and "quokka" in serialize_all_rows()

    book.request_data("delete", "chapters/1/versions")

    assert "quokka" not in serialize_all_rows() and book.get_texts() == ["A cat."]


def test_deleted_version_id_is_not_reused(book):
    book.request_data("post", "chapters", {"content": "First."})
    book.request_data("patch", "chapters/1", {"content": "Second."})
    [deleted] = book.get("chapters/1/versions")
    book.request_data("delete", "chapters/1/versions")
    book.request_data("patch", "chapters/1", {"content": "Third."})

    assert book.send_request("post", "chapters/1/versions", {"id": deleted["id"]}).status_code == 404
    assert (book.get_texts(), list_version_texts(book)) == (["Third."], ["Second."])
