from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from tests.support.chat import assert_ok, build_history, run_paused_in_thread
from tests.support.learning import (
    build_profile_change,
    filter_requests,
    get_last_prompt,
    get_profile,
    queue_profile_changes,
)


def advance_time(**duration):
    return time_machine.travel(timezone.now() + timedelta(**duration))


def list_history(api):
    return assert_ok(api.get("/api/memory/history"))["data"]


@pytest.fixture
def learn_item(model, worker, settings):
    """Return a function that sends one message and analyses it immediately."""
    settings.PROFILE_EVERY_MESSAGES = settings.PROFILE_MIN_MESSAGES = 1

    def learn_item(chat, text, kind, value, **fields):
        queue_profile_changes(model, build_profile_change(text, kind, value, **fields))
        turn = chat.send_turn(text)
        worker.run()
        return turn["message"]

    return learn_item


def test_analysis_runs_every_ten_new_messages(api, chat, model, worker, settings):
    settings.MEMORY_SOURCES = ["usermemory.profile.source.profile"]
    queue_profile_changes(
        model, build_profile_change("I am Ada", "name", "Ada"), build_profile_change("never said", "role", "spy")
    )
    for number in range(20):
        chat.send("I am Ada" if number == 0 else f"Note number {number}.")
        if number in (8, 9, 18, 19):
            worker.run(["model"])
            assert len(filter_requests(model, "ProfileNews")) == (number + 1) // 10

    assert (get_profile(api)["user_name"], get_profile(api)["user_role"]) == ("Ada", None)
    assert [request.text.count("<message") for request in filter_requests(model, "ProfileNews")] == [10, 10]
    assert len(filter_requests(model, "ProfileChanges")) == 1
    assert "User: Ada" in str(filter_requests(model, None)[-1].body["system"])
    assert [(row["change_type"], row["trigger_source"], row["trigger_id"]) for row in list_history(api)] == [
        ("initial", "chat", str(chat.id))
    ]


def test_analysis_runs_after_idle_timeout_with_three_messages(new_chat, model, worker):
    for count in (2, 3):
        chat = new_chat()
        for number in range(count):
            chat.send(f"Note {number} of {count}")
    with advance_time(minutes=29):
        worker.poll_and_run()
    assert filter_requests(model, "ProfileNews") == []
    with advance_time(minutes=31):
        worker.poll_and_run()
    assert [request.text.count(" of 3") for request in filter_requests(model, "ProfileNews")] == [3]


def test_profile_is_used_only_by_speakers_that_know_user(api, new_chat, character, model, worker, learn_item):
    mira, oswin = character("Mira"), character("Oswin", knows_user=True)
    learn_item(new_chat(characters=[oswin]), "I am Ada", "name", "Ada")
    assert get_profile(api)["user_name"] == "Ada"
    for fields in [{"characters": [mira]}, {"characters": [oswin, mira]}, {"memory": "chat"}, {"memory": "off"}]:
        new_chat(**fields).send("I am the Dark Lord")
        worker.run()
        assert "User: Ada" not in get_last_prompt(model)
    assert len(filter_requests(model, "ProfileNews")) == 1


def test_concurrent_updates_are_both_applied(api, chat, model, worker, learn_item):
    queue_profile_changes(model, build_profile_change("I sail", "interest", "sailing"))
    chat.send("I sail")
    with run_paused_in_thread(model.pause_response(schema_name="ProfileChanges"), worker.run):
        queue_profile_changes(model, build_profile_change("I knit", "interest", "knitting"))
        assert_ok(api.post("/api/memory/analyze", {"messages": [{"role": "user", "content": "I knit"}]}))
    assert sorted(get_profile(api)["interests"]) == ["knitting", "sailing"]


@pytest.mark.parametrize("action", ["edit", "erase"])
def test_analysis_stores_nothing_if_source_changes_during_call(api, chat, model, worker, learn_item, action):
    queue_profile_changes(model, build_profile_change("I sail", "interest", "sailing"))
    message = chat.send_turn("I sail")["message"]
    with run_paused_in_thread(model.pause_response(schema_name="ProfileChanges"), worker.run):
        chat.update_message(message, content="I row") if action == "edit" else assert_ok(api.delete("/api/memory"))
    assert get_profile(api)["interests"] == []


def test_user_written_item_is_not_overwritten(api, chat, learn_item):
    assert_ok(api.put("/api/memory", {"user_name": "Ada", "preferences": {"style": "brief"}}))
    learn_item(chat, "Call me Bob", "name", "Bob")
    learn_item(chat, "Be wordy", "preference", "wordy", key="length", replaces=2)
    learn_item(chat, "Drop my style", "preference", "", replaces=2)
    assert (get_profile(api)["user_name"], get_profile(api)["preferences"]) == ("Ada", {"style": "brief"})


def test_learned_context_expires(api, chat, learn_item, worker):
    learn_item(chat, "I am moving house", "context", "moving house", key="project")
    assert_ok(api.post("/api/memory/items", {"kind": "context", "key": "study", "value": "a degree"}))
    with advance_time(days=29):
        assert len(get_profile(api)["context"]) == 2
    with advance_time(days=31):
        assert get_profile(api)["context"] == [{"key": "study", "value": "a degree"}]
        worker.poll_and_run()
    assert list_history(api)[0]["trigger_source"] == "system"


def test_full_profile_accepts_correction(api, chat, model, worker, learn_item):
    learn_item(chat, "I am a baker", "role", "baker")
    queue_profile_changes(
        model,
        *(
            build_profile_change("many things", "interest", f"subject {number} " + "in depth " * 12)
            for number in range(30)
        ),
    )
    chat.send("I like many things")
    worker.run()
    assert 500 < get_profile(api)["token_count"] <= 600

    learn_item(chat, "No, a pastry chef", "role", "head pastry chef at a large hotel by the sea", replaces=1)
    assert get_profile(api)["user_role"].startswith("head pastry chef")
    assert get_profile(api)["token_count"] <= 500
    assert_ok(api.put("/api/memory", {"memory_content": "word " * 300}))
    assert get_profile(api)["token_count"] <= 600


def test_deleting_source_blanks_history_and_relearns_older_value(api, chat, model, worker, learn_item):
    learn_item(chat, "I am a baker", "role", "baker")
    message = learn_item(chat, "I am a spy now", "role", "spy", replaces=1)
    assert (list_history(api)[0]["previous_content"], list_history(api)[0]["new_content"]) == (
        "Role: baker",
        "Role: spy",
    )

    chat.delete(message)
    assert "spy" not in str(list_history(api)) + str(get_profile(api))
    queue_profile_changes(model, build_profile_change("I am a baker", "role", "baker"))
    worker.run()
    assert get_profile(api)["user_role"] == "baker"


def test_forget_item_removes_it_from_history_and_recall(api, chat, new_chat, model, worker, learn_item):
    queue_profile_changes(
        model, build_profile_change("I am Ada", "name", "Ada"), build_profile_change("a spy", "role", "spy")
    )
    message = chat.send_turn("I am Ada, a spy")["message"]
    worker.run()
    role = next(item for item in assert_ok(api.get("/api/memory/items"))["data"] if item["kind"] == "role")
    assert role["message_ids"] == [message["id"]]

    assert_ok(api.delete(f"/api/memory/items/{role['id']}"))
    new_chat().send("Am I a secret agent, Ada?")
    assert "User: Ada" in get_last_prompt(model)
    assert "spy" not in str(list_history(api)) + get_last_prompt(model)


def test_after_delete_old_messages_are_not_analysed_again(api, chat, model, worker, learn_item):
    message = learn_item(chat, "I am Ada", "name", "Ada")
    assert assert_ok(api.delete("/api/memory")) == {"success": True, "message": "Memory deleted successfully"}
    chat.update_message(message, hidden=True)
    chat.update_message(message, hidden=False)
    assert_ok(api.post("/api/memory/learn"))
    chat.send("I took up pottery")
    worker.poll_and_run()

    assert ["Ada" in request.text for request in filter_requests(model, "ProfileNews")] == [True, False]
    assert [(row["previous_content"], row["new_content"]) for row in list_history(api)] == [(None, None)]


def test_starter_model_stores_verbatim_sentences(api, starter):
    picks = [{"quote": quote, "type": "fact"} for quote in ["keep bees", "a pilot", "never said"]]
    starter.queue_output("Picks", {"picks": picks})
    text = "My name is Ada. I keep bees on my roof. If I were a pilot I'd fly."
    assert_ok(api.post("/api/memory/analyze", {"messages": [{"role": "user", "content": text}]}))
    assert get_profile(api)["formatted"] == 'User: Ada\n\nIn their own words:\n- "I keep bees on my roof."'


def test_starter_model_keeps_sentences_with_same_prefix(api, starter):
    texts = ["I really love to eat ripe pears.", "I really love to eat smoked eel."]
    for text in [*texts, texts[1]]:
        starter.queue_output("Picks", {"picks": [{"quote": text, "type": "preference"}]})
        assert_ok(api.post("/api/memory/analyze", {"messages": [{"role": "user", "content": text}]}))
    assert list(get_profile(api)["preferences"].values()) == texts


def test_forget_item_forgets_all_source_messages(api, chat, new_chat, model, worker, learn_item):
    learn_item(chat, "I love falconry", "interest", "falconry")
    assert_ok(api.put("/api/memory", {"interests": []}))
    learn_item(chat, "I took up falconry again", "interest", "falconry")
    assert_ok(api.delete(f"/api/memory/items/{assert_ok(api.get('/api/memory/items'))['data'][0]['id']}"))
    new_chat().send("Do I love falconry?")
    assert get_last_prompt(model).count("falconry") == 1


def test_short_answer_is_learned_with_its_question_as_source(api, new_chat, model, worker, settings):
    settings.PROFILE_EVERY_MESSAGES = settings.PROFILE_MIN_MESSAGES = 2
    chat = new_chat(messages=build_history("Help me with dinner", "Are you vegetarian?"))
    model.queue_reply("Do you cook daily?")
    chat.send("Yes")
    chat.send("Yes")
    queue_profile_changes(
        model,
        build_profile_change("Yes", "preference", "vegetarian", key="diet"),
        build_profile_change("Help me with dinner", "interest", "dinners"),
    )
    worker.run()
    assert '<context from="assistant">Are you vegetarian?' in filter_requests(model, "ProfileChanges")[0].text
    assert (get_profile(api)["preferences"], get_profile(api)["interests"]) == ({"diet": "vegetarian"}, [])

    chat.delete(chat.initial_messages[1])
    assert get_profile(api)["preferences"] == {}
