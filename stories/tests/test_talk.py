from characters.models import Character

from .mock_responses import FIRST_CHAPTER_NOTES, build_notes, build_thread_update


def create_member_card(book, name, chapter):
    result = book.request_data("post", f"cast/{book.get_member_id(name)}/talk", {"chapter": chapter})
    return str(Character.objects.filter(pk=result["character"]).values().get())


def test_member_card_contains_only_knowledge_as_of_chapter(story_with_threads):
    early, late, wren = (
        create_member_card(story_with_threads, "Ines Varga", 2),
        create_member_card(story_with_threads, "Ines Varga", 3),
        create_member_card(story_with_threads, "Wren Okafor", 1),
    )

    assert "wary" in early and "unpaid debt" in early
    assert not any(text in early for text in ["put out the light", "bluffing", "I should run", "rope was cut"])
    assert "put out the light" in late and "bluffing" in late and "unpaid debt" not in late
    assert "I should run" in wren
    assert (
        story_with_threads.send_request(
            "post", f"cast/{story_with_threads.get_member_id('Ines Varga')}/talk", {"chapter": 4}
        ).status_code
        == 400
    )


def test_revealed_secret_is_known_to_all_afterwards(book):
    book.model.queue_output(
        "LedgerNotes",
        FIRST_CHAPTER_NOTES,
        build_notes(thread_updates=[build_thread_update(2, "revealed", "Ines Varga")]),
    )

    book.generate_chapters(2)

    assert ["put out the light" in create_member_card(book, "Aldous Finch", chapter) for chapter in (1, 2)] == [
        False,
        True,
    ]


def test_edited_description_is_hidden_before_its_chapter(book):
    pike = {"name": "Pike", "aliases": [], "description": "A butler."}
    book.model.queue_output("LedgerNotes", build_notes(), build_notes(new_cast=[pike]), build_notes())
    for content in ["Nobody came.", "Pike came.", "He stayed."]:
        book.request_data("post", "chapters", {"content": content})
        book.worker.run()

    book.request_data("patch", f"cast/{book.get_member_id('Pike')}", {"description": "Unmasked.", "voice": "Gloats."})

    assert "Unmasked" in create_member_card(book, "Pike", 2) and "Gloats" in create_member_card(book, "Pike", 2)
    assert "Unmasked" not in create_member_card(book, "Pike", 1) and "Gloats" not in create_member_card(book, "Pike", 1)
    book.request_data("delete", "chapters/2")
    assert ["Unmasked" in create_member_card(book, "Pike", chapter) for chapter in (1, 2)] == [False, True]
