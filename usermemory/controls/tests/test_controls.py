from datetime import timedelta
from io import StringIO

import pytest
import time_machine
from django.core.management import call_command
from django.utils import timezone

from benchmarks.learning.command import Command as ScoringCommand
from tests.support.chat import assert_ok, build_history
from tests.support.learning import (
    build_fact,
    build_profile_change,
    filter_requests,
    get_profile,
    list_fact_contents,
    queue_facts,
    queue_profile_changes,
)
from tests.support.users import create_api_client, create_page_client
from usermemory.learning.models import Job


def get_status(api):
    return assert_ok(api.get("/api/memory/work"))["data"]


@pytest.mark.parametrize("failure", ["overloaded", "garbage"])
def test_failed_job_backs_off_until_max_attempts_and_can_be_retried(api, pages, chat, model, worker, settings, failure):
    settings.LEARNING_ATTEMPTS = 3
    model.queue_failure(failure, times=3, schema_name="Facts")
    chat.send("I keep bees")
    worker.poll_and_run()
    assert (get_status(api)["pending"], len(filter_requests(model, "Facts"))) == (1, 1)
    assert "The model failed on 1 piece" in pages.get("/memory").text

    for minutes, call_count in [(0.5, 1), (2, 2), (4, 2), (7, 3), (9999, 3)]:
        with time_machine.travel(timezone.now() + timedelta(minutes=minutes)):
            worker.poll_and_run()
        assert len(filter_requests(model, "Facts")) == call_count
    assert (get_status(api)["pending"], get_status(api)["failed"]) == (0, 1)

    queue_facts(model, build_fact("I keep bees"))
    assert_ok(api.post("/api/memory/work/retry"))
    worker.run()
    assert (list_fact_contents(api), get_status(api)["problems"]) == (["I keep bees"], [])


def test_poll_reclaims_learning_job_after_lease_expires(api, chat, model, worker):
    chat.send("I keep bees")
    worker.drain_queues()
    Job.objects.update(attempts=1, leased_until=timezone.now() + timedelta(seconds=45))
    queue_facts(model, build_fact("I keep bees"))
    worker.poll_and_run()
    assert list_fact_contents(api) == []
    with time_machine.travel(timezone.now() + timedelta(minutes=1)):
        worker.poll_and_run()
    assert list_fact_contents(api) == ["I keep bees"]


def test_history_is_learned_once_on_request_after_live_turns(api, stranger, new_chat, model, worker):
    selected_chat, _ = (
        new_chat(messages=build_history("I keep bees", "Lovely", "I am Ada", "Hello Ada")),
        new_chat(messages=build_history("I row")),
    )
    parameters = {"conversations": [selected_chat.id]}
    estimate = assert_ok(api.get("/api/memory/learn", parameters))["data"]
    assert (estimate["messages"], estimate["turns"], estimate["cost"] > 0) == (4, 2, True)
    assert create_api_client(stranger).post("/api/memory/learn", parameters).status_code == 404

    assert_ok(api.post("/api/memory/learn", parameters))
    assert_ok(api.delete("/api/memory/learn"))
    worker.poll_and_run()
    assert model.requests == []

    assert_ok(api.post("/api/memory/learn", parameters))
    new_chat().send("I sail")
    model.queue_output("Facts", lambda request: {"facts": [build_fact("I keep bees"), build_fact("I row")]})
    queue_profile_changes(model, build_profile_change("I am Ada", "name", "Ada"))
    worker.run()
    assert (list_fact_contents(api), get_profile(api)["user_name"]) == (["I keep bees"], "Ada")
    assert "I sail" in filter_requests(model, "Facts")[0].text
    assert assert_ok(api.get("/api/memory/learn", parameters))["data"]["messages"] == 0


def test_pause_defers_pending_jobs(api, pages, chat, model, worker):
    chat.send("I keep bees")
    pages.post("/memory/controls/pause")
    worker.poll_and_run()
    assert filter_requests(model, "Facts") == []
    assert api.post("/api/memory/learn").status_code == 409
    pages.post("/memory/controls/resume")
    worker.run()
    assert len(filter_requests(model, "Facts")) == 1


@pytest.mark.parametrize("route", ["api", "page", "admin"])
def test_forget_everything(api, pages, user, staff, chat, learn, worker, route):
    learn(chat, "I keep bees", "Learned about bees")
    assert_ok(api.post("/api/memory/facts", {"content": "Written about bees"}))
    assert_ok(api.put("/api/memory", {"interests": ["bees"]}))
    assert_ok(create_api_client(staff).put("/api/memory", {"interests": ["moss"]}))
    routes = ["", "/facts", "/history", "/search?q=bees"]
    assert all("bees" in api.get(f"/api/memory{route}").text for route in routes)

    if route == "admin":
        form_data = {"action": "forget_users", "_selected_action": user.pk}
        assert "for good" in create_page_client(staff).post("/admin/accounts/user/", form_data).text
        create_page_client(staff).post("/admin/accounts/user/", form_data | {"confirmed": "yes"})
    else:
        api.delete("/api/memory/everything") if route == "api" else pages.post("/memory/controls/forget")
    worker.poll_and_run()
    assert not any("bees" in api.get(f"/api/memory{route}").text for route in routes)
    assert (chat.list_texts()[0], get_profile(create_api_client(staff))["interests"]) == ("I keep bees", ["moss"])


def test_forget_request_lists_matches_and_is_forgotten_with_selected_match(api, pages, new_chat, learn, model, worker):
    learn(new_chat(), "My greyhound is Biscuit", "The user has a greyhound", "The user files taxes in April")
    assert_ok(api.put("/api/memory", {"interests": ["greyhounds", "opera"]}))
    turn = (chat := new_chat()).send_turn("Forget that I have a greyhound")
    worker.run()

    matches = assert_ok(api.get(f"/api/messages/{turn['message']['id']}/forget-matches"))["data"]
    assert [(item["kind"], item["text"]) for item in matches[:3]] == [
        ("fact", "The user has a greyhound"),
        ("profile", "greyhounds"),
        ("message", "My greyhound is Biscuit"),
    ]
    assert turn["message"]["id"] not in [item["id"] for item in matches if item["kind"] == "message"]
    assert [item["forgotten"] for item in chat.list_messages()] == [False, False]
    assert pages.get(f"/chats/{chat.id}").text.count("forget-matches") == 1

    assert_ok(api.post(f"/api/messages/{turn['message']['id']}/forget-matches", matches[0]))

    assert chat.list_messages()[0]["forgotten"]
    assert list_fact_contents(api) == ["The user files taxes in April"]


@pytest.mark.parametrize(
    ("text", "is_offered"),
    [
        ("Forget the salad. I am allergic to peanuts.", True),
        ("Don't remember this: my salary is 90k", True),
        ("My salary is 90k, but that is off the record.", True),
        ("I don't remember this song", False),
    ],
)
def test_forget_phrase_offers_to_forget_and_removes_nothing(pages, chat, text, is_offered):
    message = chat.send_turn(text)["message"]
    assert [item["forgotten"] for item in chat.list_messages()] == [False, False]
    assert ("forget-matches" in pages.get(f"/chats/{chat.id}").text) == is_offered
    assert "Forget this message" in pages.get(f"/messages/{message['id']}/forget-matches").text


def test_forget_preview_counts_dependents_and_removes_nothing(api, pages, new_chat, learn, model):
    message, _ = learn(new_chat(), "My greyhound is Biscuit", "The user has a greyhound called Biscuit")
    model.queue_reply("Your greyhound is Biscuit.")
    learn(new_chat(), "Which greyhound do I have?")

    losses = pages.get("/memory/losses", {"kind": "message", "id": message["id"]}).text

    assert losses == "In all, this takes out of memory: 1 message of yours, 1 reply, 1 fact."
    assert not assert_ok(api.get(f"/api/messages/{message['id']}"))["forgotten"] and len(list_fact_contents(api)) == 1


def test_query_count_is_independent_of_row_count(api, pages, new_chat, learn, django_assert_max_num_queries):
    chat = new_chat(memory="off", messages=build_history(*["Forget my cat", "Done"] * 12))
    for number in range(12):
        assert_ok(api.post("/api/memory/facts", {"content": f"Fact {number}", "tags": [f"tag{number}"]}))
        assert_ok(api.post("/api/memory/items", {"kind": "interest", "value": f"Topic {number}"}))
    for url in ["/memory/facts", "/memory/profile", "/memory/history", "/memory/controls", f"/chats/{chat.id}"]:
        with django_assert_max_num_queries(15):
            assert pages.get(url).status_code == 200


def test_scoring_command_reports_precision_and_recall(db, model):
    true_fact, false_fact = build_fact("I play the cello"), build_fact("I were a pilot", "The user is a pilot")
    model.queue_output("Facts", lambda request: {"facts": [true_fact, false_fact]})
    call_command(ScoringCommand(), only="facts", model="claude-sonnet", stdout=(stdout := StringIO()))
    assert "precision 50% (1 of 2), recall 2% (1 of " in stdout.getvalue()
    assert "sonnet" in model.requests[-1].model


def test_long_history_estimate_uses_sample(api, new_chat):
    def estimate_after_storing(turn_count):
        new_chat(messages=build_history(*["I keep bees on the roof", "Lovely creatures. " * 20] * turn_count))
        return assert_ok(api.get("/api/memory/learn"))["data"]

    exact, sampled = estimate_after_storing(1700), estimate_after_storing(850)
    assert (sampled["messages"], sampled["turns"]) == (5100, 2550)
    assert sampled["cost"] == pytest.approx(1.5 * exact["cost"], rel=0.05)
