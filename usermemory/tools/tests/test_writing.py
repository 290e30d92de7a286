from conversations.imports.tests.samples import Importer
from tests.support.account import download_export, find_marker_locations
from tests.support.chat import assert_ok, build_history
from tests.support.learning import get_last_prompt, list_fact_contents, list_facts
from tests.support.users import create_api_client
from usermemory.tools.models import ForgetProposal

from .support import call_tools

FACT = "The user is allergic to walnuts."
SAVE_CALL = ("save_memory", {"content": FACT})


def list_proposals(api, **filters):
    return assert_ok(api.get("/api/memory/proposals", filters))["data"]


def test_saved_fact_follows_its_turn(api, chat, new_chat, model, worker):
    reply, _ = call_tools(chat, model, SAVE_CALL, SAVE_CALL, question="Walnuts make me ill.", answer="Noted,")
    worker.run()
    assert list_fact_contents(api, message=reply["id"]) == [FACT]
    new_chat().send("Can I eat this walnut cake?")
    assert FACT in get_last_prompt(model)

    assert_ok(chat.post_action(reply, "continue"))
    assert list_fact_contents(api) == [FACT]
    chat.regenerate(reply)
    assert list_facts(api) == []

    model.queue_tool_calls(SAVE_CALL, text="")
    chat.regenerate(reply)
    assert list_fact_contents(api) == [FACT]
    chat.delete(chat.list_messages()[0])
    assert list_facts(api) == []


def test_saved_fact_is_removed_with_message_that_it_repeats(api, chat, new_chat, model):
    source = new_chat(messages=build_history("I am allergic to walnuts.", "Understood.", "I also play the oboe."))
    model.queue_tool_calls(("read_conversation", {"conversation_id": source.id}), text="")
    call_tools(chat, model, SAVE_CALL, question="Save what matters from that chat.", answer="Done.")

    source.delete(source.initial_messages[2])
    assert list_fact_contents(api) == [FACT]
    source.delete(source.initial_messages[0])
    assert find_marker_locations("walnuts") == set()


def test_fact_saved_by_character_is_unknown_to_assistant(new_chat, model, character):
    mara = character("Mara")
    call_tools(new_chat(characters=[mara]), model, SAVE_CALL)

    results = [call_tools(new_chat(characters=ids), model, ("list_facts", {}))[1] for ids in ([mara], [])]

    assert [FACT in text for [(text, _)] in results] == [True, False]


def test_forget_only_proposes_until_confirmed(api, pages, new_chat, model, learn):
    chat = new_chat()
    learn(chat, "My landlord is Mr Quibble.", "The user's landlord is Mr Quibble.")
    learn(chat, "I play the oboe.", "The user plays the oboe.")

    reply, [(text, _)] = call_tools(
        chat, model, ("forget_memory", {"query": "landlord Quibble"}), question="Drop Quibble from your records."
    )

    assert "Nothing is forgotten yet" in text and len(list_facts(api)) == 2
    assert "tools_forgetproposal" not in find_marker_locations("Quibble")
    [proposal] = list_proposals(api, message=reply["id"])
    texts = [match["text"] for match in proposal["matches"]]
    assert {"The user's landlord is Mr Quibble.", "My landlord is Mr Quibble."} <= set(texts)
    assert "Drop Quibble from your records." not in texts
    assert f"/messages/{reply['id']}/proposal" in pages.get(f"/chats/{chat.id}").text
    assert all("Mr Quibble" in pages.get(url).text for url in ["/memory", f"/messages/{reply['id']}/proposal"])
    url = f"/api/memory/proposals/{proposal['id']}/confirm"
    assert api.post(url, {"matches": ["facts:1"]}).json()["code"] == "invalid_matches"

    assert_ok(api.post(url, {"matches": [match["id"] for match in proposal["matches"] if "Quibble" in match["text"]]}))

    assert list_fact_contents(api) == ["The user plays the oboe."]
    assert [message["forgotten"] for message in chat.list_messages()[::2]] == [True, False, True]
    assert list_proposals(api) == [] and api.post(url).status_code == 404


def test_dismissed_or_outdated_proposal_removes_nothing(api, pages, new_chat, model):
    fact = assert_ok(api.post("/api/memory/facts", {"content": FACT}))["data"]
    for _ in range(2):
        call_tools(new_chat(), model, ("forget_memory", {"query": "allergic to walnuts"}))
    first, second = list_proposals(api)

    assert "Nothing was forgotten" in pages.post(f"/memory/proposals/{first['id']}/dismiss").text
    assert_ok(api.patch(f"/api/memory/facts/{fact['id']}", {"content": "The user likes pears."}))

    assert list_proposals(api) == [] and ForgetProposal.objects.count() == 1
    assert_ok(api.post(f"/api/memory/proposals/{second['id']}/confirm"))
    assert list_fact_contents(api) == ["The user likes pears."]


def test_steps_and_sources_survive_account_export(api, new_chat, model, stranger, worker):
    source = new_chat(messages=build_history("I play the oboe."))
    reply, _ = call_tools(new_chat(title="Music"), model, ("read_conversation", {"conversation_id": source.id}))
    importer = Importer(create_api_client(stranger), worker)

    importer(download_export(api), "account.zip")

    [chat] = [chat for chat in importer.list_chats() if chat.get_details()["title"] == "Music"]
    imported_reply = chat.list_messages()[-1]
    assert imported_reply["tool_calls"] == reply["tool_calls"]
    memories = chat.list_memories(imported_reply)
    assert [memory["text"] for memory in memories if memory["source"] == "messages"] == ["I play the oboe."]
