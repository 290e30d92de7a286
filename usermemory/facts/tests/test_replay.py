import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memoryproject.core.database import call_and_release_connection
from tests.support.chat import Chat, run_paused_in_thread
from tests.support.learning import build_fact, filter_requests, list_fact_contents, queue_facts

JOKE = "Tell me a joke"


@pytest.fixture
def regenerate_reply(chat, model, worker):
    def regenerate_reply(reply, *facts):
        queue_facts(model, *(build_fact(JOKE, content) for content in facts))
        chat.regenerate(reply)
        worker.run()

    return regenerate_reply


def test_send_creates_facts_of_turn(api, chat, learn):
    _, reply = learn(chat, JOKE, "Apples", "Boats")
    assert list_fact_contents(api, message=reply["id"]) == ["Apples", "Boats"]


def test_regenerate_replaces_facts_of_turn(api, chat, learn, regenerate_reply):
    _, reply = learn(chat, JOKE, "Apples", "Boats")
    for expected in [["Cats", "Dunes", "Eels"], ["Ferns"], ["Gulls", "Hats", "Inks", "Jams"]]:
        regenerate_reply(reply, *expected)
        assert list_fact_contents(api) == expected


def test_regenerate_keeps_facts_of_other_turns(api, chat, learn, regenerate_reply):
    _, first = learn(chat, JOKE, "Apples", "Boats")
    _, second = learn(chat, "Another one about trains", "Cats", "Dunes", "Eels")
    regenerate_reply(first, "Ferns")
    assert list_fact_contents(api, message=first["id"]) == ["Ferns"]
    assert list_fact_contents(api, message=second["id"]) == ["Cats", "Dunes", "Eels"]


@pytest.mark.parametrize("message_index", [0, 1])
@pytest.mark.parametrize("action", ["edit", "hide", "delete", "forget"])
def test_message_change_deletes_facts_in_same_transaction(api, chat, learn, action, message_index):
    message = learn(chat, JOKE, "Apples")[message_index]
    learn(chat, "Another one about trains", "Boats")
    if action in ("edit", "hide"):
        chat.update_message(message, **{"edit": {"content": "Other words"}, "hide": {"hidden": True}}[action])
    else:
        getattr(chat, action)(message)
    assert list_fact_contents(api) == ["Boats"]


def test_extraction_of_stale_version_stores_nothing(api, chat, model, worker):
    reply = chat.send(JOKE)
    worker.run(["index"])
    queue_facts(model, build_fact(JOKE, "From version one"))
    with run_paused_in_thread(model.pause_response(schema_name="Facts"), worker.run):
        queue_facts(model, build_fact(JOKE, "From version two"))
        chat.regenerate(reply)
        worker.run()
        assert list_fact_contents(api) == ["From version two"]
    assert list_fact_contents(api, include_hidden=True) == ["From version two"]


def test_fork_copies_facts_without_model_call(api, chat, learn, model, worker):
    message, reply = learn(chat, "I keep bees", "Apples")
    learn(chat, "I sail", "Boats")
    fork = chat.fork(reply)
    worker.run()
    assert (list_fact_contents(api, conversation=fork.id), len(filter_requests(model, "Facts"))) == (["Apples"], 2)
    assert list_fact_contents(api) == ["Apples", "Boats"]

    queue_facts(model, build_fact("I keep wasps", "Cats"))
    fork.update_message(fork.list_messages()[0], content="I keep wasps")
    worker.run()
    assert (list_fact_contents(api, conversation=fork.id), list_fact_contents(api, conversation=chat.id)) == (
        ["Cats"],
        ["Apples", "Boats"],
    )

    assert chat.list_messages()[0]["withdrawn"]
    fork.update_message(fork.list_messages()[0], version=0)
    worker.run()

    partial_fork = chat.fork(message)
    assert list_fact_contents(api, conversation=partial_fork.id) == []
    queue_facts(model, build_fact("I keep bees", "Dunes"))
    partial_fork.send("And more besides")
    worker.run()
    assert list_fact_contents(api, conversation=partial_fork.id) == ["Dunes"]


WORD = re.compile(r"word\d+")
ACTIONS = ["send", "send", "regenerate", "edit", "swipe", "hide", "show", "delete", "fork", "work", "fail", "race"]


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(steps=st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 20)), min_size=6, max_size=12))
def test_facts_always_match_the_current_text(api, model, worker, settings, steps):
    settings.MAX_REPLIES_A_MINUTE, settings.MEMORY_SOURCES, settings.RECALL_EMBEDDER = 10_000, [], ""
    model.reset()
    unique_words = (f"word{number}" for number in range(1000))
    model.default = lambda request: next(unique_words)
    races = []

    def extract_words(request):
        if races:  # A message changes while the model is answering.
            chat, message = races.pop()
            call_and_release_connection(chat.change, message, content=next(unique_words))
        return {"facts": [build_fact(word) for word in WORD.findall(request.text)]}

    model.queue_output("Facts", extract_words)
    chats = [Chat(api)]
    chats[0].send(next(unique_words))

    def get_state(chat):
        message_texts = {
            item["content"] for item in chat.list_messages() if not item["hidden"] and not item["forgotten"]
        }
        return set(list_fact_contents(api, conversation=chat.id, include_hidden=True)), message_texts

    for action, index in steps:
        chat = chats[index % len(chats)]
        message = (messages := chat.list_messages()) and messages[index % len(messages)]
        if action == "send" or not message:
            chat.send(next(unique_words))
        elif action == "regenerate" and message["role"] == "assistant":
            chat.regenerate(message)
        elif action == "edit":
            chat.update_message(message, content=next(unique_words))
        elif action == "swipe":
            chat.update_message(message, version=0)
        elif action in ("hide", "show"):
            chat.update_message(message, hidden=action == "hide")
        elif action == "delete" and len(chats) == 1:
            chat.delete(message)
        elif action == "fork" and message["role"] == "assistant":
            chats.append(chat.fork(message))
        elif action == "race":
            races.append((chat, message))
            worker.run(["model"])
            races.clear()
        elif action in ("work", "fail"):
            model.queue_failure("garbage", times=action == "fail", schema_name="Facts")
            for job in worker.drain_queues(["model"])[::-1][: 1 + index % 3]:
                worker.run_task(job)
        for checked_chat in chats:
            fact_texts, message_texts = get_state(checked_chat)
            assert fact_texts <= message_texts

    for _ in range(len(steps)):
        if not api.post("/api/memory/work/retry").json()["data"]["pending"]:
            break
        worker.poll_and_run()
    for checked_chat in chats:
        fact_texts, message_texts = get_state(checked_chat)
        assert fact_texts == message_texts
