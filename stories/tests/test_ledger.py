import pytest
from django.apps import apps
from django.core import serializers

from .mock_responses import FIRST_CHAPTER_NOTES, JOKE_CALLBACK, build_notes, find_thread_number


def get_callback_statuses(book, number):
    return {
        callback["moment"]: callback["status"] for callback in book.get(f"chapters/{number}/ledger")["callback_bank"]
    }


def test_names_resolve_and_threads_persist_until_changed(story_with_threads):
    first, second, third = (story_with_threads.get(f"chapters/{number}/ledger") for number in (1, 2, 3))

    assert set(first["characters"]) == {"Ines Varga", "Wren Okafor"}
    assert first["characters"]["Ines Varga"]["relationship_shifts"]["Tobias Reed"]["direction"] == "deteriorating"
    assert [get_callback_statuses(story_with_threads, number)[JOKE_CALLBACK["moment"]] for number in (1, 2, 3)] == [
        "planted",
        "planted",
        "used",
    ]
    assert [entry["secrets"][0]["known_by"] for entry in (second, third)] == [
        ["Wren Okafor"],
        ["Wren Okafor", "Ines Varga"],
    ]
    assert ["unpaid debt" in story_with_threads.get(f"chapters/{n}/continuity")["text"] for n in (1, 2, 3, 4)] == [
        False,
        True,
        True,
        False,
    ]


def test_edit_rebuilds_entry_and_flags_later_chapters(story_with_threads):
    def build_response(request):
        callback = {"moment": "Toby's joke about the other towns", "number": find_thread_number(request, "joke")}
        return build_notes(new_callbacks=[JOKE_CALLBACK | callback])

    story_with_threads.model.queue_output("LedgerNotes", build_response)

    story_with_threads.request_data("patch", "chapters/1", {"content": "Toby joked."})

    assert "put out the light" not in story_with_threads.get("chapters/4/continuity")["text"]
    assert story_with_threads.get("chapters/4/continuity")["missing_chapters"] == [1]
    story_with_threads.worker.run()
    assert get_callback_statuses(story_with_threads, 3) == {"Toby's joke about the other towns": "used"}
    assert [chapter["needs_look"] for chapter in story_with_threads.get("chapters")] == [False, True, True]
    assert story_with_threads.request_data("patch", "chapters/2", {"needs_look": False})["needs_look"] is False


def test_regenerate_keeps_old_text_until_publication(story_with_threads):
    old = story_with_threads.get_texts()
    story_with_threads.model.queue_reply("Wren left.")
    story_with_threads.model.queue_output("LedgerNotes", build_notes(summary="Wren leaves."))
    story_with_threads.request_data("post", "chapters/1/regenerate")
    story_with_threads.run_step()
    assert story_with_threads.get_texts() == old

    story_with_threads.worker.run()

    assert story_with_threads.get_texts() == ["Wren left.", *old[1:]]
    assert (get_callback_statuses(story_with_threads, 3), story_with_threads.get("chapters/3")["needs_look"]) == (
        {},
        True,
    )


def serialize_all_rows():
    rows = [row for model in apps.get_app_config("stories").get_models() for row in model.objects.all()]
    return serializers.serialize("json", rows)


def test_delete_chapter_removes_its_threads_and_renumbers(story_with_threads):
    assert "put out the light" in serialize_all_rows()

    story_with_threads.request_data("delete", "chapters/1")

    assert "put out the light" not in serialize_all_rows()
    assert [(chapter["number"], chapter["needs_look"]) for chapter in story_with_threads.get("chapters")] == [
        (1, True),
        (2, True),
    ]
    assert (get_callback_statuses(story_with_threads, 2), story_with_threads.get()["chapter_count"]) == ({}, 11)
    story_with_threads.request_data("delete")
    assert serialize_all_rows().strip() == "[]"


def test_correction_persists_across_rebuild_without_pinning_other_fields(story_with_threads):
    entry = story_with_threads.get("chapters/1/ledger")
    entry["characters"]["Ines Varga"]["emotional_state"] = "furious"
    story_with_threads.request_data("patch", "chapters/1/ledger", entry)
    story_with_threads.model.queue_output("LedgerNotes", FIRST_CHAPTER_NOTES | {"summary": "Counted again."})

    story_with_threads.request_data("patch", "chapters/1", {"content": "Ines counted, and Wren watched."})
    story_with_threads.worker.run()

    block = story_with_threads.get("chapters/2/continuity")["text"]
    assert "furious" in block and "Counted again." in block and "wary" not in block
    story_with_threads.request_data("delete", "chapters/1/ledger/corrections")
    assert "wary" in story_with_threads.get("chapters/2/continuity")["text"]


@pytest.mark.parametrize(
    "patch", [{"characters": 3}, {"callback_bank": []}, {"changes": {"x": {"status": "used"}}}, {"changes": [1]}, [1]]
)
def test_invalid_correction_returns_400_and_changes_nothing(book, patch):
    before = book.generate_chapters(1).get("chapters/1/ledger")

    assert book.send_request("patch", "chapters/1/ledger", patch).status_code == 400
    assert book.get("chapters/1/ledger") == before


def test_merge_and_split_preserve_corrections_and_thread_changes(story_with_threads):
    story_with_threads.request_data("patch", "chapters/2/ledger", {"summary": "Corrected."})
    story_with_threads.model.queue_output("LedgerNotes", FIRST_CHAPTER_NOTES, build_notes(), FIRST_CHAPTER_NOTES)

    story_with_threads.request_data("post", "chapters/1/merge")
    story_with_threads.worker.run()
    assert (story_with_threads.get("chapters/1/ledger")["summary"], get_callback_statuses(story_with_threads, 2)) == (
        "Corrected.",
        {JOKE_CALLBACK["moment"]: "used"},
    )

    story_with_threads.request_data("post", "chapters/1/split", {"paragraph": 2})
    story_with_threads.worker.run()
    assert [get_callback_statuses(story_with_threads, number) for number in (1, 3)] == [
        {},
        {JOKE_CALLBACK["moment"]: "used"},
    ]
    assert [story_with_threads.get(f"chapters/{n}/ledger")["summary"] for n in (1, 2)] == ["", "Corrected."]
    assert [plan["number"] for plan in story_with_threads.get("outline")] == list(range(1, 13))


def test_duplicate_secrets_merge_known_by(book):
    first_secrets = [{"secret": "Wren put out the light", "known_by": [name]} for name in ("Wren Okafor", "Toby")]
    second_secrets = [
        {"secret": "Wren put out the light", "known_by": [name]} for name in ("Ines Varga", "the assessor")
    ]
    book.model.queue_output(
        "LedgerNotes", build_notes(new_secrets=first_secrets), build_notes(new_secrets=second_secrets)
    )

    book.generate_chapters(2)

    assert [len(book.get(f"chapters/{n}/ledger")["secrets"][0]["known_by"]) for n in (1, 2)] == [2, 4]


@pytest.mark.parametrize("patch", [{"summary": "a\0b"}, {"characters": {"a\0b": {}}}, {"new_secrets": {"x": None}}])
def test_unusual_correction_does_not_return_500(book, patch):
    assert book.generate_chapters(1).send_request("patch", "chapters/1/ledger", patch).status_code in (200, 400)
