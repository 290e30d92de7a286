from datetime import UTC, datetime

import pytest
import time_machine

from tests.support.chat import Chat, build_history
from tests.support.learning import (
    build_fact,
    filter_requests,
    get_last_prompt,
    list_fact_contents,
    list_facts,
    queue_facts,
)


def test_fact_records_turn_and_quote(api, chat, learn, model):
    message, reply = learn(
        chat,
        "Well,  I keep BEES on the roof.",
        build_fact("i keep bees", "The user keeps bees", tags=["Hobby"], importance=7),
    )

    [fact_data] = list_facts(api, message=reply["id"])
    assert (
        fact_data | {"content": "The user keeps bees", "quote": "I keep BEES", "tags": ["hobby"], "importance": 1}
        == fact_data
    )
    assert (fact_data["related_message_id"], fact_data["quoted_message_id"], fact_data["witnesses"]) == (
        reply["id"],
        message["id"],
        [0],
    )
    assert "haiku" in filter_requests(model, "Facts")[0].model


def test_fact_with_unverified_quote_is_dropped(api, chat, learn):
    learn(
        chat,
        "I keep bees",
        build_fact("I keep wasps"),
        build_fact("", "No quote"),
        build_fact("I", "Too short"),
        "Bees",
    )
    assert list_fact_contents(api) == ["Bees"]


def test_reply_events_are_kept_and_guesses_dropped(api, chat, learn, model):
    model.queue_reply("Why did the chicken cross the road? You are surely a farmer. I will ask you about it on Monday.")
    learn(
        chat,
        "Tell me a joke",
        build_fact("Why did the chicken cross the road", "The assistant told the chicken joke", type="event"),
        build_fact("a farmer", "Ada is a farmer"),
        build_fact("surely a farmer", "Ada took up farming", type="event"),
        build_fact("I will ask you about it", "The assistant will ask again", type="promise"),
    )
    assert list_fact_contents(api) == ["The assistant told the chicken joke", "The assistant will ask again"]


def test_injected_memory_is_not_extracted_again(api, new_chat, learn, model):
    learn(new_chat(), "My greyhound Biscuit won a race", "Biscuit the greyhound won a race")
    model.queue_reply("Biscuit won a race.")
    _, reply = learn(new_chat(), "Which greyhound won?", build_fact("Biscuit won a race", type="event"))

    assert "Biscuit" in get_last_prompt(model)
    assert "greyhound Biscuit" not in filter_requests(model, "Facts")[-1].text
    assert list_fact_contents(api, message=reply["id"]) == []


def test_model_gets_message_date_in_user_time_zone(api, user, chat, model, worker):
    api.patch("/api/account", {"time_zone": "Asia/Tokyo"})
    with time_machine.travel(datetime(2026, 3, 9, 20, tzinfo=UTC)):
        chat.send("I ran a marathon yesterday")
    queue_facts(model, build_fact("ran a marathon", "The user ran a marathon", type="event", date="2026-03-09"))
    worker.run()

    assert "2026-03-10" in filter_requests(model, "Facts")[0].text
    assert [fact["event_date"] for fact in list_facts(api)] == ["2026-03-09"]


def test_small_talk_makes_no_model_call(api, chat, learn, model):
    model.queue_reply("Good morning!")
    learn(chat, "Hi there, thanks!", "The user says hello")
    assert (list_fact_contents(api), filter_requests(model, "Facts")) == ([], [])


def test_secret_is_excluded_from_extraction_prompt_and_facts(api, chat, learn, model):
    model.queue_reply("Hunter-22 is weak.")
    learn(
        chat,
        "I sail. My password is Hunter-22",
        build_fact("I sail"),
        build_fact("My password is", "Their password is Hunter-22"),
    )

    assert "Hunter-22" not in filter_requests(model, "Facts")[0].text
    assert list_fact_contents(api) == ["I sail"]
    assert api.post("/api/memory/facts", {"content": "Card 4111 1111 1111 1111"}).status_code == 400


@pytest.mark.parametrize("reason", ["request", "chat", "server", "paused"])
def test_each_memory_setting_disables_learning(api, chat, model, worker, settings, reason):
    settings.MEMORY_ENABLED = reason != "server"
    chat.update(memory="off" if reason == "chat" else "on")
    api.patch("/api/account", {"learning_paused": reason == "paused"})
    chat.send("I keep bees", memory_enabled=reason != "request")

    settings.MEMORY_ENABLED = True
    api.patch("/api/account", {"learning_paused": False})
    worker.poll_and_run()
    assert filter_requests(model, "Facts") == []


def test_editing_stored_history_does_not_trigger_extraction(new_chat, model, worker):
    chat = new_chat(messages=build_history("I keep bees", "Lovely creatures"))
    chat.update_message(chat.initial_messages[0], content="I keep wasps")
    worker.poll_and_run()
    assert model.requests == []


def test_starter_model_keeps_only_user_self_statements(api, starter, worker):
    starter.queue_output(
        "Picks", {"picks": [{"quote": quote, "type": "fact"} for quote in ["keep bees", "were a pilot"]]}
    )
    Chat(api).send("I keep bees on my roof. If I were a pilot I'd fly.")
    worker.run()
    assert list_fact_contents(api) == ["I keep bees on my roof."]

    Chat(api).send("Which insects are on my roof, bees?")
    assert "I keep bees on my roof." in get_last_prompt(starter)
    assert "<facts>" not in get_last_prompt(starter)


def test_guess_about_user_is_dropped_for_any_type(api, chat, learn, model):
    model.queue_reply("Sounds like a recent trip to Rome. Next comes a move there. Two cats walk into a bar.")
    learn(
        chat,
        "Any tips for carbonara?",
        build_fact("a recent trip to Rome", "The user went to Rome", type="event"),
        build_fact("a move there", "The user will move to Rome", type="promise"),
        build_fact("Two cats walk into a bar", "User asked for tips, AI told a cat joke", type="event"),
    )
    assert list_fact_contents(api) == ["User asked for tips, AI told a cat joke"]


@pytest.mark.parametrize("prefix", ["", "Remember that "])
def test_secret_flagged_only_by_model_is_not_stored(api, chat, model, worker, prefix):
    chat.send(f"{prefix}the vault opens to marzipan. I sail.")
    assert len(list_fact_contents(api)) == bool(prefix)

    queue_facts(
        model, build_fact("vault opens to marzipan", secret=True), build_fact("opens to marzipan"), build_fact("I sail")
    )
    worker.run()
    assert list_fact_contents(api) == ["I sail"]


def test_starter_model_contradiction_hides_older_fact(api, starter, worker):
    for text in ["I live in Graz.", "I live in Linz now."]:
        Chat(api).send(text)
        worker.run()
        assert list_fact_contents(api) == [text]


def test_starter_model_quotes_reply_events(api, starter, worker, character):
    starter.queue_reply("Mira sips her tea. Oswin stole the map. He might have killed for it. I swear I will find him.")
    Chat(api, characters=[character("Mira")]).send("What happened?")
    worker.run()
    starter.queue_reply("Two cats walk into a bar.")
    Chat(api).send("Tell me a joke")
    worker.run()
    assert list_fact_contents(api) == [
        "From Mira: Oswin stole the map.",
        "Mira promised: I swear I will find him.",
        "The assistant, asked for a joke, said: Two cats walk into a bar.",
    ]
