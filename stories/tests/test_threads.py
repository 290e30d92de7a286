"""Threads keep their ids, and so their later history, when a chapter is read again."""

import zlib

import pytest

from stories.ledger.entries import compute_id
from stories.models import LedgerEntry

from .mock_responses import (
    FIRST_CHAPTER_NOTES,
    JOKE_CALLBACK,
    build_character_notes,
    build_notes,
    build_shift,
    build_thread_update,
    find_thread_number,
)
from .test_talk import create_member_card

FINAL_STATE = (["used"], [["Wren Okafor", "Ines Varga"]], ["resolved"])


def get_state(book, number):
    ledger = book.get(f"chapters/{number}/ledger")
    return (
        [callback["status"] for callback in ledger["callback_bank"]],
        [secret["known_by"] for secret in ledger["secrets"]],
        [tension["status"] for tension in ledger["tensions"]],
    )


def build_reworded_notes(request):
    """Return the threads of chapter 1 with none of their earlier words."""
    shift = build_shift("Toby", unresolved="He owes her", unresolved_number=find_thread_number(request, "unpaid debt"))
    secret = {"secret": "A girl darkened a beacon", "known_by": ["Wren Okafor"]}
    return build_notes(
        characters=[build_character_notes("Ines Varga", shift)],
        new_callbacks=[{"moment": "A quip", "context": "", "number": find_thread_number(request, "other towns")}],
        new_secrets=[secret | {"number": find_thread_number(request, "put out the light")}],
    )


def test_reworded_threads_keep_later_changes_after_edit(story_with_threads):
    book = story_with_threads
    book.model.queue_output("LedgerNotes", build_reworded_notes)

    book.request_data("patch", "chapters/1", {"content": book.get_texts()[0].replace("badly", "poorly")})
    book.worker.run()

    assert get_state(book, 3) == FINAL_STATE
    assert book.get("chapters/3/ledger")["secrets"][0]["secret"] == "A girl darkened a beacon"
    assert [entry.previous_reading for entry in LedgerEntry.objects.all()] == [{}] * 3


@pytest.mark.parametrize(("number", "to"), [(1, 2), (3, 2), (3, 1)])
def test_move_keeps_learners_even_if_model_omits_them(story_with_threads, number, to):
    story_with_threads.model.queue_output("LedgerNotes", lambda request: build_notes())

    story_with_threads.request_data("post", f"chapters/{number}/move", {"to": to})
    story_with_threads.worker.run()

    assert get_state(story_with_threads, 3)[1] == FINAL_STATE[1]


def test_merge_keeps_tension_resolved(story_with_threads):
    book = story_with_threads
    book.model.queue_output("LedgerNotes", build_notes(), FIRST_CHAPTER_NOTES)
    book.request_data("post", "chapters/2/move", {"to": 1})
    book.worker.run()
    book.model.queue_output("LedgerNotes", build_reworded_notes)

    # The first merge absorbs the chapter that starts the threads, and the second the one that closes them.
    for last_number in (2, 1):
        book.request_data("post", "chapters/1/merge")
        book.worker.run()
        assert get_state(book, last_number) == FINAL_STATE
        book.model.queue_output("LedgerNotes", lambda request: build_notes())


def test_tension_added_by_correction_stays_resolved_after_renumbering(book):
    book.model.queue_output("LedgerNotes", lambda request: build_notes())
    book.generate_chapters(3)
    shifts = {"Toby": {"unresolved": "The debt"}}
    ledger = book.request_data("patch", "chapters/2/ledger", {"characters": {"Ines": {"relationship_shifts": shifts}}})
    [tension] = ledger["tensions"]
    # Release 0.1.0 stored changes under this id.
    assert tension["id"] == compute_id(2, "Ines Varga", "Tobias Reed")
    book.request_data("patch", "chapters/3/ledger", {"changes": {tension["id"]: {"status": "resolved"}}})

    book.request_data("delete", "chapters/1")
    book.request_data("patch", f"cast/{book.get_member_id('Ines Varga')}", {"name": "Agnes Varga"})

    assert get_state(book, 2)[2] == ["resolved"]


def test_rebuild_left_unfinished_by_release_0_1_0_keeps_thread_ids(story_with_threads):
    book, entries = story_with_threads, LedgerEntry.objects.filter(chapter__number=1)
    [secret_id] = entries.get().data["new_secrets"]
    checksums = [zlib.crc32(word.encode()) % 65_536 for word in ["wren", "put", "out", "the", "light"]]
    entries.update(data={}, complete=False, parsed_offset=0, previous_checksums={secret_id: checksums})
    secret = {"secret": "Wren put out the harbour light", "known_by": ["Wren Okafor"]}
    book.model.queue_output("LedgerNotes", FIRST_CHAPTER_NOTES | {"new_secrets": [secret]})

    assert get_state(book.generate_chapters(0), 3) == FINAL_STATE


def test_callback_keeps_first_context_and_seed_is_a_thread(book):
    seeded = build_character_notes("Ines Varga", build_shift("Toby", callback_seed="The shared umbrella"))
    updates = [build_thread_update(1, "ripe") | {"context": "Finch overheard it"}, build_thread_update(2, "used")]
    first_notes = build_notes(new_callbacks=[JOKE_CALLBACK], characters=[seeded])
    book.model.queue_output("LedgerNotes", first_notes, build_notes(thread_updates=updates))

    joke, seed = book.generate_chapters(2).get("chapters/2/ledger")["callback_bank"]

    assert (joke["context"], joke["history"][-1]["context"]) == ("For a tense moment", "Finch overheard it")
    assert (seed["moment"], seed["status"]) == ("The shared umbrella", "used")
    assert "For a tense moment [ch. 2: Finch overheard it]" in book.get("chapters/3/continuity")["text"]


def test_split_moves_corrections_to_second_half(story_with_threads):
    book = story_with_threads
    ledger = book.get("chapters/1/ledger")
    [secret_id], [callback_id] = ledger["new_secrets"], ledger["new_callbacks"]
    corrections = {
        "characters": {"Toby": {"new_knowledge": ["The ferry sinks at dusk"]}},
        "new_secrets": {secret_id: {"known_by": ["Wren Okafor", "Toby"]}},
        "new_callbacks": {callback_id: None},
    }
    book.request_data("patch", "chapters/1/ledger", corrections)
    book.model.queue_output("LedgerNotes", FIRST_CHAPTER_NOTES, build_notes())

    book.request_data("post", "chapters/1/split", {"paragraph": 3})
    book.worker.run()

    early_card, late_card = (create_member_card(book, "Tobias Reed", number) for number in (1, 2))
    assert all(text in late_card and text not in early_card for text in ["ferry sinks", "put out the light"])
    assert book.get("chapters/2/ledger")["callback_bank"] == []
