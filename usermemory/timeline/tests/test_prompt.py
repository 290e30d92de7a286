"""What a reply is given of the timeline."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import time_machine
from django.utils import timezone

from memoryproject.search.query_embedding import QueryEmbeddingCache
from tests.support.chat import assert_ok
from tests.support.learning import filter_requests, get_last_prompt
from usermemory.service import MemoryService
from usermemory.timeline.intents import Intent, detect_intents, read_examples
from usermemory.timeline.periods import find_period

from .support import build_dated_history, queue_digest, run_digest_jobs


@pytest.fixture
def ask(new_chat, model):
    """Return a function that sends `text` in a new chat, and returns the prompt's section with `tag`."""

    def ask(text, tag, **fields):
        new_chat(**fields).send(text)
        return get_last_prompt(model).partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]

    return ask


def find_memory(chat, reply, source):
    return next(item for item in chat.list_memories(reply) if item["source"] == source)


def test_prompt_has_local_date_without_memory(chat, user, model):
    user.time_zone = "Pacific/Auckland"
    user.save()

    with time_machine.travel(datetime(2027, 3, 5, 20, tzinfo=UTC)):
        chat.send("Hello", memory_enabled=False)

    assert "Today is Saturday, 6 March 2027" in get_last_prompt(model)


def test_recent_chats_stay_cached_until_something_is_forgotten(new_chat, model, worker):
    other = new_chat()
    message = other.send_turn("Help me plan the greenhouse.")["message"]
    chat = new_chat()
    chat.send("Hello")
    first_system = filter_requests(model, None)[-1].body["system"]
    assert "greenhouse" in str(first_system)

    other.send("And the cold frame.")
    new_chat().send("Something else entirely.")
    model.queue_output("ChatDigest", lambda request: {"subject": "A greenhouse.", "decisions": "", "stopped_at": ""})
    run_digest_jobs(worker)
    chat.send("Thanks")
    assert filter_requests(model, None)[-1].body["system"] == first_system

    other.forget(message)
    chat.send("Thanks again")
    assert "greenhouse" not in get_last_prompt(model)


def test_questions_about_the_course_of_chats(new_chat, ask):
    new_chat(messages=build_dated_history(300, "How do tides work?", "The moon pulls the sea."))
    new_chat(title="Budget tracker", messages=build_dated_history(40, "Add the totals.", "Charts come next."))
    new_chat(messages=build_dated_history(5, "Which oven?", "A gas one.") + build_dated_history(1, "Which tiles?"))
    month = f"{timezone.localdate() - timedelta(days=300):%B}"

    assert "Which tiles?" in ask("What was our last conversation about?", "timeline")
    yesterday = ask("What did we talk about yesterday?", "timeline")
    assert "Which tiles?" in yesterday and "oven" not in yesterday
    assert "Charts come next." in ask("Where did we leave off on the budget tracker?", "timeline")
    assert "How do tides work?" in ask("What did I first ask you?", "timeline")
    assert "tides" in ask(f"Summarise my {month}", "timeline")
    assert not ask("How do black holes form?", "timeline")


def test_questions_about_plans(user, ask):
    def save_plan(content, days_ahead=None):
        due_date = "" if days_ahead is None else str(timezone.localdate() + timedelta(days=days_ahead))
        MemoryService(user).save_fact(content=content, type="plan", due_date=due_date, importance=0.1)

    save_plan("Renew the passport", 6)
    save_plan("Sit the exam", 60)
    save_plan("Return the ladder", -30)
    save_plan("Call Aunt Vera")

    due_soon = ask("Hello", "due_soon")
    assert "passport" in due_soon and "exam" not in due_soon and "ladder" not in due_soon
    upcoming = ask("What's coming up next week?", "dated_facts")
    assert upcoming.index("passport") < upcoming.index("exam")
    past_month = ask(f"Summarise my {timezone.localdate() - timedelta(days=30):%B}", "dated_facts")
    assert "ladder" in past_month and "exam" not in past_month
    unfinished = ask("Is there anything I said I'd do and haven't?", "dated_facts")
    assert "ladder" in unfinished and "overdue" in unfinished and "Vera" in unfinished


def test_character_gets_only_what_it_witnessed(new_chat, character, api, ask):
    early_id, late_id = character("Ada"), character("Bo")
    group = new_chat(title="The poisoned well", characters=[early_id], messages=[])
    group.send("I hid the vial.")
    assert_ok(api.post(f"{group.url}/members", {"character": late_id}))
    group.send("Welcome to the inn.")
    new_chat(messages=build_dated_history(1, "My tax return is late."))
    new_chat(characters=[late_id], memory="chat", messages=build_dated_history(1, "An isolated word."))

    section = ask("Hello", "recent_chats", characters=[late_id])

    assert "Welcome to the inn" in section
    assert not [word for word in ["poisoned", "vial", "tax", "isolated"] if word in section]
    assert "vial" in ask("What did I first ask you?", "timeline", characters=[early_id])


@pytest.mark.parametrize("is_written", [True, False])
def test_forgotten_digest_does_not_come_back(is_written, new_chat, api, model, worker, ask):
    source = new_chat(title="Greenhouse")
    source.fork(source.send("Help me plan the greenhouse in Kirkwall."))
    if is_written:
        queue_digest(model, "Planning a greenhouse in Kirkwall.")
        run_digest_jobs(worker)
    model.queue_reply("We were planning a greenhouse in Kirkwall.")
    chat = new_chat()
    reply = chat.send("What was our last conversation about?")
    memory = find_memory(chat, reply, "timeline")
    assert "Kirkwall" in memory["text"]

    assert_ok(api.delete(f"/api/messages/{reply['id']}/memories/timeline/{memory['ref']}"))
    assert_ok(api.post("/api/memory/learn", {}))
    assert_ok(api.delete(source.url))
    worker.run(["model"])

    assert "greenhouse" not in str(assert_ok(api.get("/api/memory/timeline"))).lower()
    assert "greenhouse" not in ask("Hello", "recent_chats").lower()


def test_deleting_a_source_withdraws_the_reply_that_repeated_its_digest(new_chat, api, model, ask):
    source = new_chat(messages=build_dated_history(1, "My parrot is called Zebedee."))
    model.queue_reply("Hello! How is your parrot Zebedee?")
    new_chat().send("Hello")
    assert ask("Hi", "recent_chats").count("Zebedee") == 2

    assert_ok(api.delete(source.url))

    assert "Zebedee" not in ask("Hi", "recent_chats")


def test_intents_of_held_out_messages():
    examples, embeddings = read_examples(Path(__file__).with_name("held_out_intents.txt")), QueryEmbeddingCache()

    errors = [text for text, intent in examples if intent not in (detect_intents(text, embeddings) or [Intent.OTHER])]

    assert len(errors) <= len(examples) // 10, errors


@pytest.mark.parametrize(
    ("text", "start", "day_count"),
    [("Podsumuj mój marzec", "2026-03-01", 31), ("어제 뭐 했지?", "2027-01-08", 1), ("11월 요약", "2026-11-01", 30)],
)
def test_recap_finds_translated_period(text, start, day_count):
    period = find_period(text, datetime(2027, 1, 9, 15, tzinfo=UTC), is_recap=True)

    assert (str(period.start.date()), (period.end - period.start).days) == (start, day_count)
