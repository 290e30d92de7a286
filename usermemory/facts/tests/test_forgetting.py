import pytest

from tests.support.chat import assert_ok, run_paused_in_thread
from tests.support.learning import build_fact, get_last_prompt, list_fact_contents, list_facts


@pytest.fixture
def source_chat(chat, learn):
    learn(chat, "I have a greyhound called Biscuit", "The user has a greyhound called Biscuit")
    return chat


def forget_fact(api):
    assert_ok(api.delete(f"/api/memory/facts/{list_facts(api, q='has a greyhound')[0]['id']}"))


def is_forgotten(chat, reply):
    return next(message["forgotten"] for message in chat.list_messages() if message["id"] == reply["id"])


@pytest.mark.parametrize("reply_text", ["You have a greyhound called Biscuit.", "That would be Biscuit, of course."])
def test_reply_that_repeats_fact_is_forgotten(api, source_chat, new_chat, learn, model, worker, reply_text):
    model.queue_reply(reply_text)
    other_chat = new_chat()
    _, reply = learn(other_chat, "I sail. Which dog do I have?", build_fact("I sail", "The user sails"))
    assert other_chat.list_memories(reply)

    forget_fact(api)
    worker.poll_and_run()
    new_chat().send("Which dog do I have?")
    assert (is_forgotten(other_chat, reply), "Biscuit" in get_last_prompt(model)) == (True, False)
    assert list_fact_contents(api) == ["The user sails"]


def test_reply_that_received_fact_without_repeating_it_is_kept(api, source_chat, new_chat, learn, model):
    assert_ok(api.patch(f"/api/memory/facts/{list_facts(api)[0]['id']}", {"pinned": True}))
    model.queue_reply("Rinse the rice first.")
    _, reply = learn(other_chat := new_chat(), "How is rice cooked?")
    assert other_chat.list_memories(reply)
    forget_fact(api)
    assert not is_forgotten(other_chat, reply)


def test_reply_that_never_received_fact_is_kept(api, source_chat, new_chat, learn, model, character):
    model.queue_reply("I once had a greyhound called Biscuit.")
    _, reply = learn(other_chat := new_chat(characters=[character("Mira")]), "Tell me of your dog")
    forget_fact(api)
    assert not is_forgotten(other_chat, reply)


def test_selecting_version_that_repeats_fact_does_not_restore_it(api, source_chat, model):
    model.queue_reply("Your greyhound is called Biscuit.")
    reply = source_chat.send("Which dog do I have?")
    source_chat.regenerate(reply)
    forget_fact(api)
    assert not is_forgotten(source_chat, reply)
    source_chat.update_message(reply, version=0)
    assert is_forgotten(source_chat, reply)


def test_later_reply_in_source_chat_cannot_restore_fact(api, source_chat, model):
    forget_fact(api)
    model.queue_reply("Your greyhound is called Biscuit.")
    assert is_forgotten(source_chat, source_chat.send("Which dog do I have?"))
    model.queue_reply("You should rinse the rice.")
    assert not is_forgotten(source_chat, source_chat.send("How is rice cooked?"))


def test_reply_in_progress_that_repeats_fact_is_forgotten(api, source_chat, new_chat, model):
    model.queue_reply("You have a greyhound called Biscuit.")
    other_chat = new_chat()
    with run_paused_in_thread(
        model.pause_response(prompt_contains="Which dog"), other_chat.send, "Which dog do I have?"
    ) as reply:
        forget_fact(api)
    assert is_forgotten(other_chat, reply.result())
