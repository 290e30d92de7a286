import pytest

from tests.support.chat import assert_ok, build_history, run_paused_in_thread
from tests.support.learning import build_fact, filter_requests, list_fact_contents, list_facts, queue_facts

DOG = "The user's dog is called Pretzel"


@pytest.fixture
def answered_chat(new_chat, learn, api):
    chat = new_chat(messages=build_history("I adopted a dog", "Lovely! What's your dog's name?"))
    learn(chat, "Pretzel", DOG)
    assert list_fact_contents(api) == [DOG]
    return chat


def get_context(model):
    return filter_requests(model, "Facts")[-1].blocks[-1][1].rpartition("</context>")[0]


def test_context_is_what_remains_of_previous_two_exchanges(new_chat, learn, model):
    long_reply = f"Opening. {'Filler words here. ' * 200}Closing?"
    chat = new_chat(messages=build_history("Apples", "Boats", "Cats", "Dunes", "Eels", long_reply))
    learn(chat, "Ferns grow here")
    assert [word for word in ["Boats", "Cats", "Opening", "Closing"] if word in get_context(model)] == [
        "Cats",
        "Opening",
        "Closing",
    ]
    assert len(get_context(model)) < 1_200

    chat.forget(chat.initial_messages[4])
    learn(chat, "Gulls nest here")
    assert [word for word in ["Dunes", "Eels", "Closing", "Ferns"] if word in get_context(model)] == ["Ferns"]


def test_context_excludes_what_a_witness_did_not_see(api, new_chat, character, learn, model):
    chat = new_chat(characters=[character("Mira")])
    learn(chat, "The key is under the stone")
    learn(chat, "The map is in the attic")
    assert "stone" in get_context(model)
    assert_ok(api.post(f"{chat.url}/members", {"character": character("Oswin")}))
    learn(chat, "Mira, the boat is ready")
    assert "stone" not in get_context(model)


@pytest.mark.parametrize("action", ["edit", "hide", "delete", "forget"])
def test_changing_context_removes_fact_and_extracts_turn_again(api, answered_chat, model, worker, action):
    question = answered_chat.initial_messages[1]
    if action in ("edit", "hide"):
        answered_chat.update_message(question, **{"edit": {"content": "Snack?"}, "hide": {"hidden": True}}[action])
    else:
        getattr(answered_chat, action)(question)
    assert list_fact_contents(api) == []

    queue_facts(model, build_fact("Pretzel", "The user wants a pretzel"))
    worker.run()
    assert ("name?" in get_context(model), list_fact_contents(api)) == (False, ["The user wants a pretzel"])


def test_fork_copy_follows_its_own_context(api, answered_chat):
    fork = answered_chat.fork(answered_chat.list_messages()[-1])
    assert list_fact_contents(api, conversation=fork.id) == [DOG]
    fork.delete(fork.list_messages()[1])
    assert [list_fact_contents(api, conversation=chat.id) for chat in (fork, answered_chat)] == [[], [DOG]]


def test_forgetting_fact_keeps_unrelated_context(api, answered_chat):
    assert_ok(api.delete(f"/api/memory/facts/{list_facts(api)[0]['id']}"))
    assert [message["forgotten"] for message in answered_chat.list_messages()][::2] == [False, True]


def test_context_deleted_during_extraction_yields_no_fact(api, new_chat, model, worker):
    chat = new_chat(messages=build_history("I adopted a dog", "What's your dog's name?"))
    chat.send("Pretzel")
    worker.run(["index"])
    queue_facts(model, build_fact("Pretzel", DOG))
    with run_paused_in_thread(model.pause_response(schema_name="Facts"), worker.run):
        chat.delete(chat.initial_messages[1])
    assert (len(filter_requests(model, "Facts")) > 0, list_fact_contents(api)) == (True, [])


def test_short_answers_are_learned(api, chat, learn, model):
    answers = {"Yes, badly": "The user snores", "41": "The user is 41", "No": "The user has no car"}
    model.queue_reply("Do you snore?", "How old are you?", "Do you have a car?", "Okay!")
    learn(chat, "I am tired all day")
    for answer, content in answers.items():
        learn(chat, answer, content, build_fact("4", "Part of a number"))
    assert list_fact_contents(api) == sorted(answers.values())


def test_character_statement_about_player_may_span_an_action(api, new_chat, character, learn, model):
    model.queue_reply('"You were born *she lowers her voice* in the palace. Maybe you are a mage."')
    learn(
        new_chat(characters=[character("Mira")]),
        "Tell me about my past",
        build_fact("You were born in the palace", "The user was born in the palace"),
        build_fact("you are a mage", "The user is a mage"),
    )
    assert list_fact_contents(api) == ["The user was born in the palace"]
