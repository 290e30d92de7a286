"""A re-import adds only new content, and undo removes an import."""

import pytest

from characters.models import Character

from .samples import build_chatgpt_chat, build_tavern_line, build_tavern_log, build_zip

TEXTS = ["I keep bees.", "Lovely honey.", "My locker is 4471.", "Noted down."]


def build_tavern_export(*texts, **metadata):
    return build_tavern_log(
        *(build_tavern_line(["You", "Mara"][index % 2], text, index) for index, text in enumerate(texts)), **metadata
    )


@pytest.fixture(params=["chatgpt", "tavern"])
def export(request):
    return build_tavern_export if request.param == "tavern" else lambda *texts: [build_chatgpt_chat("a", *texts)]


def test_reimport_adds_only_new_messages(importer, export):
    importer(export(*TEXTS[:2]), "first")

    same, newer = importer(export(*TEXTS[:2]), "renamed"), importer(export(*TEXTS))

    assert [(job["conversations"], job["messages"]) for job in (same, newer)] == [(0, 0), (1, 2)]
    assert importer.list_texts() == [TEXTS]


def test_reimport_respects_forgotten_edited_and_deleted_messages(importer, export):
    importer(export(*TEXTS))
    [chat] = importer.list_chats()
    assert importer.search_memory("bees locker honey") != []
    bees, honey, locker, _ = chat.list_messages()
    chat.forget(bees)
    chat.update_message(honey, content="Sweet.")
    chat.delete(locker)

    importer(export(*TEXTS, "One more."))

    assert chat.list_texts() == ["I keep bees.", "Sweet.", "Noted down.", "One more."]
    assert importer.search_memory("bees locker honey") == []


def test_deleted_chat_is_reimported_only_after_undo(importer, api, export):
    job = importer(export(*TEXTS))
    api.delete(importer.list_chats()[0].url)

    assert importer(export(*TEXTS, "More."))["left_out"] == {"Messages that you had deleted or edited here": 5}
    assert importer.list_texts() == []

    importer.undo_import(job)
    importer(export(*TEXTS))
    assert importer.list_texts() == [TEXTS]


def test_forgotten_and_edited_states_survive_undo(importer, export):
    job = importer(export(*TEXTS))
    [chat] = importer.list_chats()
    chat.forget(chat.list_messages()[0])
    chat.update_message(chat.list_messages()[2], content="No number.")

    importer.undo_import(job)
    importer(export(*TEXTS))

    assert importer.list_texts() == [["I keep bees.", "Lovely honey.", "Noted down."]]
    assert importer.search_memory("bees locker honey") == ["Lovely honey."]


def test_undo_removes_import_and_its_memory(importer, export, api):
    older, newer = importer(export(*TEXTS[:2])), importer(export(*TEXTS))
    assert importer.search_memory("locker") == [TEXTS[2]]

    importer.undo_import(newer)
    assert (importer.list_texts(), importer.search_memory("locker")) == ([TEXTS[:2]], [])

    importer.undo_import(older)
    assert (importer.list_texts(), Character.objects.count()) == ([], 0)
    assert api.get("/api/imports").json()["results"] == []


def test_undo_keeps_messages_written_later(importer, model):
    job = importer(build_tavern_export(*TEXTS))
    reply = importer.list_chats()[0].send("Written here.")

    importer.undo_import(job)

    assert importer.list_texts() == [["Written here.", reply["content"]]]
    assert Character.objects.get().name == "Mara"


def test_new_swipe_becomes_version(importer):
    importer(build_tavern_log(build_tavern_line("You", "Hi"), build_tavern_line("Mara", "One")))

    job = importer(
        build_tavern_log(
            build_tavern_line("You", "Hi"), build_tavern_line("Mara", "Two", 9, swipes=["One", "Two"], swipe_id=1)
        )
    )
    assert importer.list_texts() == [["Hi", "Two"]]

    importer.undo_import(job)
    assert importer.list_texts() == [["Hi", "One"]]


def test_chats_with_same_header_stay_separate(importer):
    importer(build_tavern_export("About bees."), "chat.jsonl")
    importer(build_tavern_export("About boats."), "chat.jsonl")

    assert importer.list_texts() == [["About bees."], ["About boats."]]


def test_logs_with_same_opening_stay_separate(importer):
    archive = build_zip(
        {"chats/Mara/A.jsonl": build_tavern_export("Hi", "One"), "chats/Mara/B.jsonl": build_tavern_export("Hi", "Two")}
    )

    for content in [
        archive,
        archive,
        build_tavern_log(build_tavern_line("You", "Hi"), build_tavern_line("Finn", "Three"), character="Finn"),
    ]:
        importer(content)

    assert importer.list_texts() == [["Hi", "One"], ["Hi", "Two"], ["Hi", "Three"]]


def test_branches_are_imported_as_forks(importer):
    files = {
        "chats/Mara/A.jsonl": build_tavern_export(*TEXTS),
        "chats/Mara/B.jsonl": build_tavern_export(*TEXTS[:3], "Other.", main_chat="A"),
    }
    importer(build_zip(files))
    first, _ = importer.list_chats()
    assert importer.search_memory("bees") == [TEXTS[0]]
    first.forget(first.list_messages()[0])
    first.api.delete(f"/api/messages/{first.list_messages()[2]['id']}?copies=true")

    late = importer(build_zip(files | {"chats/Mara/C.jsonl": build_tavern_export(*TEXTS[:3], "Third.", main_chat="A")}))

    assert importer.list_texts()[2] == [*TEXTS[:2], "Third."]
    assert importer.search_memory("bees locker") == []
    importer.undo_import(late)
    assert importer.search_memory("honey") == [TEXTS[1]]


def test_undated_logs_with_shared_line_stay_separate(importer):
    for day, topic in enumerate(["Bees.", "Boats."], 1):
        lines = [build_tavern_line("You", "Hi", send_date=None), build_tavern_line("Mara", topic, send_date=None)]
        importer(build_tavern_log(*lines).replace(b"1700000000000", b'"2024-03-0%d"' % day))

    assert importer.list_texts() == [["Hi", "Bees."], ["Hi", "Boats."]]
