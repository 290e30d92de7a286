from datetime import UTC, date, datetime

import pytest
import time_machine

from tests.support.chat import Chat, assert_ok
from tests.support.learning import (
    build_fact,
    filter_requests,
    get_last_prompt,
    list_fact_contents,
    list_facts,
    queue_facts,
    queue_pair_relation,
)

from ..dates import DATE_FIELDS
from ..relative_days import find_relative_day


def get_dates(fact):
    return {name: fact[name] for name in DATE_FIELDS if fact[name]}


@pytest.fixture
def get_facts_section(new_chat, model, settings):
    settings.MEMORY_SOURCES = ["usermemory.facts.source.facts"]

    def get_facts_section(text):
        new_chat().send(text)
        return get_last_prompt(model).partition("<facts>")[2]

    return get_facts_section


def test_model_dates_are_validated_and_text_is_unchanged(api, chat, learn):
    cases = {
        "Sailed yesterday": ({"type": "event", "date": "2026-03-09T10:00"}, {"event_date": "2026-03-09"}),
        "Taught": ({"date": "2019", "until": "2024-06"}, {"valid_from": "2019", "valid_until": "2024-06"}),
        "Will paint": ({"type": "plan", "date": None, "until": "2027-02"}, {"due_date": "2027-02"}),
        "Impossible day": ({"type": "event", "date": "2026-02-30", "until": "soon"}, {}),
        "Ends first": ({"date": "2026-05", "until": "2026-04-30"}, {"valid_from": "2026-05"}),
        "Left undated": ({"type": "event", "date": None}, {}),
    }
    learn(chat, "I sailed yesterday", *(build_fact("I sailed", text, **fields) for text, (fields, _) in cases.items()))
    assert {fact["content"]: get_dates(fact) for fact in list_facts(api)} == {
        text: expected for text, (_, expected) in cases.items()
    }


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Yesterday I fell.", "2027-01-07"),
        ("I came the day before yesterday.", "2027-01-06"),
        ("他大前天到了。", "2027-01-05"),
        ("我们大后天出发。", "2027-01-11"),
        ("明日は休みです。", "2027-01-09"),
        ("友達は明日菜です。", ""),
        ("我之前天天游泳，然后天气变冷了。", ""),
        ("I read Science Tomorrow and India Today.", ""),
        ("I flew yesterday and return tomorrow.", ""),
    ],
)
def test_relative_day_is_found_only_if_unambiguous(sentence, expected):
    assert find_relative_day(sentence, date(2027, 1, 8)) == expected


def test_starter_model_fact_gets_date_in_user_time_zone(api, starter, worker):
    api.patch("/api/account", {"time_zone": "Asia/Tokyo"})
    starter.queue_output("Picks", {"picks": [{"quote": "ran a marathon", "type": "event"}]})
    with time_machine.travel(datetime(2026, 3, 9, 20, tzinfo=UTC)):
        Chat(api).send("I ran a marathon yesterday.")
    worker.run()
    [fact] = list_facts(api)
    assert (fact["content"], get_dates(fact)) == ("I ran a marathon yesterday.", {"event_date": "2026-03-09"})


def test_remember_request_keeps_its_words_and_takes_model_dates(api, chat, learn):
    learn(chat, "Remember that I must file taxes in May", build_fact("file taxes", type="plan", date="2031-05"))
    [fact] = list_facts(api, open=True)
    assert (fact["content"], get_dates(fact)) == ("I must file taxes in May", {"due_date": "2031-05"})


def test_same_text_on_another_date_is_no_duplicate(api, chat, learn):
    for day in ["2026-04-01", "2026-08-01", None]:
        learn(chat, "I gave blood", build_fact("I gave blood", type="event", date=day))
    assert sorted(fact["event_date"] for fact in list_facts(api)) == ["2026-04-01", "2026-08-01"]


@pytest.mark.parametrize("relation", ["contradicts", "corrects"])
def test_superseded_fact_is_history_unless_it_was_a_mistake(api, new_chat, learn, model, get_facts_section, relation):
    learn(new_chat(), "Job news", build_fact("Job news", "The user works at the mill", importance=0.9))
    queue_pair_relation(model, relation)
    learn(new_chat(), "Job news", build_fact("Job news", "The user works at the brewery", date="2025-09"))

    section, is_history = get_facts_section("Where did I work before the brewery?"), relation == "contradicts"
    assert "- The user works at the brewery (since September 2025;" in section
    assert ("- No longer true: The user works at the mill (until September 2025;" in section) == is_history
    assert section.count("mill") == is_history
    assert "mill" not in get_facts_section("Explain how rainbows form")
    end_dates = [fact["valid_until"] for fact in list_facts(api, include_superseded=True, q="mill")]
    assert end_dates == ["2025-09"] * is_history


def test_list_question_gets_all_facts_of_its_tag(api, get_facts_section):
    places = ["Porto", "Ghent", "Kyoto", "Tromsø", "Split", "Leeds", "Quito"]
    for content in [*(f"The user was in {place}" for place in places), "The user's cousin lent them a tent"]:
        assert_ok(api.post("/api/memory/facts", {"content": content, "tags": ["trip"], "importance": 0.3}))
    assert_ok(api.post("/api/memory/facts", {"content": "The user plays the oboe", "importance": 0.3}))
    section = get_facts_section("Could you enumerate each trip that I have told you about?")
    assert [word for word in [*places, "tent", "oboe"] if word in section] == [*places, "tent"]


def test_plan_is_closed_by_later_turn_until_that_turn_is_deleted(api, new_chat, learn, model, get_facts_section):
    learn(new_chat(), "Passport", build_fact("Passport", "The user will renew the passport", type="plan", date="2026"))
    queue_pair_relation(model, "closes")
    message, _ = learn(chat := new_chat(), "Passport done", "The user renewed the passport")
    [plan] = list_facts(api, type="plan")
    assert "due 2026" in filter_requests(model, "Pairs")[0].text
    assert (plan["closed"], plan["closed_by_id"]) == (True, list_facts(api, type="fact")[0]["id"])
    assert "(due 2026; closed " in get_facts_section("Did I renew my passport?")
    assert list_facts(api, open=True) == []

    chat.delete(message)
    assert list_fact_contents(api, open=True) == ["The user will renew the passport"]


def test_api_edits_dates_and_closes_plans(api, chat, model, worker):
    queue_facts(model, build_fact("Paint the shed", type="plan", date="2031-05"))
    chat.send("Paint the shed")
    worker.run()
    url = f"/api/memory/facts/{list_facts(api)[0]['id']}"

    closed = assert_ok(api.patch(url, {"closed": True}))["data"]
    assert (closed["closed"], closed["author"], list_facts(api, open=True)) == (True, "model", [])
    reopened = assert_ok(api.patch(url, {"closed": False, "due_date": None, "valid_from": "2030"}))["data"]
    assert (reopened["closed"], get_dates(reopened)) == (False, {"valid_from": "2030"})
    assert (len(list_facts(api, after="2030-06-01")), list_facts(api, before="2029-12-31")) == (1, [])
    assert api.patch(url, {"due_date": "2030-13"}).json()["fields"].keys() == {"due_date"}
    assert api.patch(url, {"valid_until": "2029"}).json()["code"] == "invalid_date_range"
    assert api.patch(url, {"type": "fact", "closed": True}).json()["code"] == "not_a_plan"
    assert list_facts(api)[0]["type"] == "plan"
