"""How a fact from `save_memory` follows its sources, and how it relates to learned facts."""

import pytest

from tests.support.chat import assert_ok, build_history
from tests.support.learning import build_fact, list_fact_contents, list_facts, queue_facts, queue_pair_relation
from usermemory.service import MemoryService

from .support import call_tools
from .test_reading import upload_document

TEXT, FACT = "My landlord is Mr Quibble.", "The user's landlord is Mr Quibble."
SAVE_CALL = ("save_memory", {"content": FACT})


@pytest.fixture
def save_after(chat, model):
    """Return a function that has the model make `calls`, save `FACT`, and give a reply that reveals nothing."""

    def save_after(*calls):
        model.queue_tool_calls(*calls, text="")
        return call_tools(chat, model, SAVE_CALL, question="Save what matters there.", answer="Done.")[0]

    return save_after


def test_saved_fact_and_its_repeats_are_removed_with_their_document(api, chat, new_chat, model, worker, save_after):
    document_id, other_id = upload_document(api, "The landlord is Mr Quibble."), upload_document(api, "No pets.")
    worker.run()
    reply = save_after(*[("read_document", {"document_id": pk}) for pk in (document_id, other_id)])
    chat.fork(reply)
    later_chat = new_chat()
    call_tools(later_chat, model, ("list_facts", {}), answer="Your landlord is Mr Quibble.")

    assert_ok(api.delete(f"/api/documents/{other_id}"))
    assert list_fact_contents(api) == [FACT]
    assert_ok(api.delete(f"/api/documents/{document_id}"))

    assert list_facts(api, include_hidden=True) == []
    assert later_chat.list_messages()[-1]["withdrawn"]


@pytest.mark.parametrize("removal", ["close", "delete"])
def test_saved_fact_and_its_fork_copy_are_removed_with_their_chat(removal, api, chat, new_chat, save_after):
    source = new_chat(messages=build_history(TEXT))
    chat.fork(save_after(("read_conversation", {"conversation_id": source.id})))
    assert list_fact_contents(api) == [FACT]

    assert_ok(api.patch(source.url, {"memory": "chat"}) if removal == "close" else api.delete(source.url))

    assert list_facts(api, include_hidden=True) == []


def test_saved_fact_is_removed_although_its_reply_was_withdrawn_before(api, user, chat, model):
    memory = MemoryService(user)
    facts = [memory.save_fact(content=text) for text in ["Keeps a quokka named Zephyr.", "Rents from Mr Quibble."]]
    model.queue_tool_calls(("list_facts", {}), text="")
    call_tools(chat, model, SAVE_CALL, answer="You keep a quokka named Zephyr.")
    memory.forget_memory("fact", facts[0].pk)
    assert chat.list_messages()[-1]["withdrawn"] and FACT in list_fact_contents(api)

    memory.forget_memory("fact", facts[1].pk)

    assert list_facts(api) == []


def test_pinned_saved_fact_outlives_its_reply_but_not_forgetting(api, chat, model):
    reply, _ = call_tools(chat, model, SAVE_CALL, question=TEXT)
    assert_ok(api.patch(f"/api/memory/facts/{list_facts(api)[0]['id']}", {"pinned": True}))

    chat.regenerate(reply)
    assert list_fact_contents(api) == [FACT]
    chat.forget(chat.list_messages()[0])
    assert list_facts(api) == []


def test_saved_fact_is_not_listed_twice_and_can_be_superseded(api, chat, new_chat, model, worker, learn):
    queue_facts(model, build_fact(TEXT, FACT))
    call_tools(chat, model, SAVE_CALL, question=TEXT)
    worker.run()
    assert list_fact_contents(api) == [FACT]

    queue_pair_relation(model, "contradicts")
    learn(new_chat(), "My landlord is now Ms Varga.", "The user's landlord is now Ms Varga.")

    assert list_fact_contents(api) == ["The user's landlord is now Ms Varga."]
