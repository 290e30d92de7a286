import pytest

from conversations.models import Version
from tests.support.chat import assert_ok, build_history


def test_reply_lists_its_memories_and_can_forget_one(chat, model, memory_source, pages):
    memory_source.texts_by_ref = {1: "The cat is Miso", 2: "The dog is Rex"}

    reply = chat.send("Pets?")

    assert "The cat is Miso" in model.requests[-1].text
    assert "Remembered 2 things" in pages.get(f"/chats/{chat.id}").text
    assert [item["text"] for item in chat.list_memories(reply)] == ["The cat is Miso", "The dog is Rex"]

    assert_ok(chat.api.delete(f"/api/messages/{reply['id']}/memories/primary/1"))

    assert [item["text"] for item in chat.list_memories(reply)] == ["The dog is Rex"]
    assert "No longer remembered" in pages.get(f"/messages/{reply['id']}/remembered").text


def test_reply_stores_memory_references_without_text(chat, memory_source):
    memory_source.texts_by_ref = {1: "The cat is Miso"}

    assert chat.send("Pets?")["remembered"] == 1
    assert "Miso" not in str(list(Version.objects.values()))


@pytest.mark.parametrize("step", ["recall", "render"])
def test_failing_source_is_skipped_and_reported(chat, model, memory_source, second_source, pages, step):
    memory_source.texts_by_ref, second_source.texts_by_ref = {1: "The cat is Miso"}, {1: "It rains in May"}
    memory_source.failing_step = step

    reply = chat.send("Pets?")

    assert (reply["status"], reply["left_out"], reply["remembered"]) == ("complete", ["Primary"], 1)
    assert "It rains in May" in model.requests[-1].text
    assert "Written without some memory" in pages.get(f"/chats/{chat.id}").text


def test_timed_out_source_is_skipped(chat, model, memory_source, settings):
    settings.MEMORY_DEADLINE_SECONDS = 0.05
    memory_source.texts_by_ref = {1: "The cat is Miso"}
    memory_source.unblocked.clear()

    reply = chat.send("Pets?")

    assert reply["status"] == "complete"
    assert "Primary" in reply["left_out"]
    assert "Miso" not in model.requests[-1].text


def test_memories_are_cut_to_token_budget(chat, memory_source):
    memory_source.texts_by_ref = dict.fromkeys(range(10), "word " * 200)

    reply = chat.send("Pets?")

    assert reply["remembered"] == 2
    assert chat.preview_prompt()["cuts"] == ["Primary: 8 more did not fit."]


@pytest.mark.parametrize("disabled_by", ["request", "chat", "server"])
def test_memory_off_skips_retrieval_and_permanently_excludes_turn(chat, memory_source, settings, disabled_by):
    settings.MEMORY_ENABLED = disabled_by != "server"
    chat.update(memory="off" if disabled_by == "chat" else "on")

    reply = chat.send("Off the record", memory_enabled=disabled_by != "request")
    settings.MEMORY_ENABLED = True
    chat.update(memory="on")
    chat.regenerate(reply)

    assert memory_source.contexts == []
    assert [message["forgotten"] for message in chat.list_messages()] == [True, True]


def test_version_created_with_memory_off_is_forgotten(new_chat):
    chat = new_chat(messages=build_history("one", "two"))
    chat.update(memory="off")

    assert chat.update_message(chat.initial_messages[0], content="private")["forgotten"]
    assert chat.regenerate(chat.initial_messages[1])["forgotten"]


def test_include_memory_checkbox_does_not_change_memory_mode(new_chat, pages):
    chat = new_chat(memory="this chat only")

    pages.post(f"/chats/{chat.id}/memory")
    assert (chat.get_details()["memory"], chat.get_details()["include_memory"]) == ("chat", False)

    pages.post(f"/chats/{chat.id}/memory", {"remembers": "on"})
    assert (chat.get_details()["memory"], chat.get_details()["include_memory"]) == ("chat", True)


def test_request_sets_max_results(chat, memory_source):
    chat.send("One")
    chat.send("Two", memory_max_results=7)

    assert [context.max_results for context in memory_source.contexts] == [None, 7]
    assert memory_source.contexts[1].recent_texts[-1] == "Two"
