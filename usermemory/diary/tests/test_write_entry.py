from datetime import timedelta
from uuid import UUID

import pytest
import time_machine
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from characters.models import Preset
from memoryproject.llm.tokens import estimate_tokens
from tests.support.chat import Chat, assert_ok, build_history, run_paused_in_thread
from tests.support.server import wait_until
from usermemory.diary.chunking import SEPARATOR, split_into_chunks
from usermemory.diary.models import Job

from .conftest import STORY

BATCH_URL = "/api/characters/memories/batch"


def list_diary_requests(model):
    return [request for request in model.requests if "diary entry" in request.text or "private diary" in request.text]


@pytest.mark.parametrize(
    "size, length", [("small", "two to four sentences"), ("medium", "two paragraphs"), ("large", "four paragraphs")]
)
def test_entry_size_sets_length_instruction(keeper, story, model, size, length):
    model.queue_reply("They found the key.")

    response = keeper.post_entry(story, size=size).json()

    entry = response["memory"]
    assert (response["success"], entry["content"], entry["size"]) == (True, "They found the key.", size)
    assert UUID(entry["id"]).version == 4 and entry["source_chat"] == str(story.id)
    for expected in [length, "first person", "Keeper tends the light.", "owner: I found a brass key"]:
        assert expected in model.requests[-1].text


def test_entry_from_posted_messages_stores_no_messages(keeper, model, api):
    parts = [{"type": "image_url"}, {"type": "text", "text": "Look at this shell."}]
    messages = [
        {"role": "user", "content": parts},
        {"role": "assistant", "character": "Old Keeper", "content": "Pretty."},
    ]

    entry = keeper.write_entry(messages=messages, characterName="Old Keeper", size="small")

    assert "owner: Look at this shell.\n\nOld Keeper: Pretty." in model.requests[-1].text
    assert entry["source_chat"].startswith("old-keeper_")
    assert assert_ok(api.get("/api/conversations"))["results"] == []


def test_generation_ignores_preset_reply_limit_and_stop_strings(keeper, story, model, user):
    model.set_protocol("openai")
    Preset.objects.create(owner=user, name="Terse", is_default=True, reply_tokens=20, stop=["."], temperature=1.4)

    keeper.write_entry(story)

    body = model.requests[-1].body
    assert body["temperature"] == 0.7 and body["max_tokens"] > 500 and not body.get("stop")


def test_generation_uses_preset_model(keeper, story, model, user):
    Preset.objects.create(owner=user, name="Cheap", is_default=True, model="claude-haiku-5-5")

    keeper.write_entry(story)

    assert model.requests[-1].model == "claude-haiku-5-5"


@pytest.mark.parametrize("failure", ["overloaded", "cut_off", "refusal", "ends_early", "empty"])
def test_failed_or_truncated_generation_returns_502_and_saves_nothing(keeper, story, model, failure):
    model.queue_failure(failure)

    response = keeper.post_entry(story)

    assert (response.status_code, response.json()["success"]) == (502, False)
    assert keeper.list_entries() == []


def test_invalid_request_is_rejected_without_model_call(keeper, pilot, story, api, model):
    assert keeper.post_entry().status_code == 400
    assert keeper.post_entry(messages=[]).status_code == 400
    assert keeper.post_entry(story, size="huge").status_code == 400
    assert pilot.post_entry(story).json()["code"] == "no_diary_source"
    assert api.post("/api/characters/999999/memories", {"messages": STORY}).status_code == 404
    assert model.requests == []


def test_prompt_excludes_hidden_and_forgotten_messages(keeper, story, model):
    story.update_message(story.initial_messages[0], hidden=True)
    story.forget(story.initial_messages[2])

    keeper.write_entry(story)

    assert "keep it safe" in model.requests[-1].text
    assert "brass key" not in model.requests[-1].text and "spring" not in model.requests[-1].text


def test_next_entry_covers_new_messages_or_whole_chat(keeper, story, model):
    def get_covered_words(**body):
        keeper.write_entry(story, **body)
        return [word for word in ["brass key", "storm"] if word in model.requests[-1].text]

    assert get_covered_words() == get_covered_words() == ["brass key"]
    story.send("A storm is coming.")
    assert get_covered_words() == ["storm"]
    story.send("It has passed.")
    assert get_covered_words(whole=True) == ["brass key", "storm"]


def test_chat_longer_than_context_is_summarised_in_chunks(keeper, new_chat, model, settings):
    settings.CHAT_CONTEXT_TOKENS = 2000
    lines = [f"Event {number}. " + "The tide came in. " * 30 for number in range(40)]
    chat = new_chat(characters=[keeper.id], messages=build_history(*lines))
    model.queue_reply(*(f"Note {number}." for number in range(20)), prompt_contains="Write the notes")

    keeper.write_entry(chat)

    *parts, last = [request.text for request in model.requests]
    assert len(parts) > 3
    assert all(f"Event {number}." in "".join(parts) for number in range(40))
    assert all(f"Note {number}." in last for number in range(len(parts)))
    assert max(map(estimate_tokens, parts)) < 2000 - 400


@given(st.lists(st.text("ab 白", max_size=60)), st.integers(2, 30))
def test_chunks_preserve_text_and_fit_token_limit(texts, max_tokens):
    chunks = split_into_chunks(texts, max_tokens)

    assert "".join(chunks).replace(SEPARATOR, "") == "".join(texts)
    assert all(estimate_tokens(chunk) <= max_tokens for chunk in chunks)


def test_entry_is_not_saved_if_source_changes_during_generation(keeper, story, model):
    with run_paused_in_thread(model.pause_response(), keeper.post_entry, story) as future:
        story.delete(story.initial_messages[0])

    assert future.result().status_code == 409
    assert keeper.list_entries() == []


def test_batch_writes_entries_concurrently_from_witnessed_messages(keeper, pilot, story, model, api):
    assert_ok(api.post(f"{story.url}/members", {"character": pilot.id}))
    story.send("Pilot, mind the reef.")
    model.queue_reply("Keeper's view.", prompt_contains="Keeper opens")
    model.queue_reply("Pilot's view.", prompt_contains="Pilot opens")
    body = {"conversation": story.id, "characters": [{"filename": keeper.id}, {"filename": pilot.id}]}

    with run_paused_in_thread(model.pause_response(prompt_contains="Keeper opens"), api.post, BATCH_URL, body) as batch:
        wait_until(pilot.list_entries)

    written = [(item["characterName"], item["memory"]["content"]) for item in batch.result().json()["memories"]]
    assert written == [("Keeper", "Keeper's view."), ("Pilot", "Pilot's view.")]
    assert [
        "Keeper opens" in request.text for request in list_diary_requests(model) if "brass key" in request.text
    ] == [True]


def test_batch_failure_keeps_other_entries(keeper, pilot, model, api):
    body = {"messages": STORY, "characters": [keeper.id, pilot.id]}
    model.queue_failure("overloaded", prompt_contains="Pilot opens")

    response = api.post(BATCH_URL, body)

    assert response.status_code == 200
    assert [item["characterName"] for item in response.json()["memories"]] == ["Keeper"]
    assert [item["characterName"] for item in response.json()["errors"]] == ["Pilot"]

    model.queue_failure("overloaded", times=2)
    assert api.post(BATCH_URL, body).status_code == 502


def test_page_enqueues_jobs_and_shows_progress(keeper, pilot, new_chat, model, pages, worker):
    chat = new_chat(characters=[keeper.id, pilot.id], messages=STORY)
    model.queue_failure("overloaded", prompt_contains="Pilot opens")
    url = f"/chats/{chat.id}/diary"

    pages.post(url, {"size": "small"})
    assert "Keeper is writing" in pages.post(url, {"size": "small"}).text
    worker.run()

    assert (len(keeper.list_entries()), len(pilot.list_entries())) == (1, 0)
    assert "Keeper wrote" in pages.get(url).text and "No entry from Pilot" in pages.get(url).text
    assert pages.post(url, {"dismiss": "yes"}).text.strip() == ""


def test_poll_reclaims_diary_job_after_lease_expires(keeper, story, pages, worker):
    pages.post(f"/chats/{story.id}/diary", {"size": "small"})
    worker.drain_queues()
    Job.objects.update(attempts=1, leased_until=timezone.now() + timedelta(seconds=45))
    worker.poll_and_run()
    assert keeper.list_entries() == []

    with time_machine.travel(timezone.now() + timedelta(minutes=1)):
        worker.poll_and_run()

    assert len(keeper.list_entries()) == 1


def test_automatic_entries_require_schedule(keeper, story, model, worker, api):
    story.send("One more thing.")
    worker.run()
    assert keeper.list_entries() == []

    assert_ok(api.put(f"/api/characters/{keeper.id}/diary-habit", {"every": 6}))
    reply = story.send("The latest news.")
    worker.run()
    story.regenerate(reply)
    story.send("Too soon for another.")
    worker.run()

    assert [(entry["size"], entry["outdated"]) for entry in keeper.list_entries()] == [("small", False)]
    assert "latest news" not in list_diary_requests(model)[0].text


def test_starter_model_uses_smaller_chunks_for_token_dense_language(keeper, api, starter, settings):
    lines = ["어제 언니와 함께 시장에 갔지만 문이 닫혀 있었습니다. " * 3] * 60

    keeper.write_entry(Chat(api, characters=[keeper.id], messages=build_history(*lines)))

    assert 2 * max(estimate_tokens(request.text) for request in starter.requests) < settings.STARTER_CONTEXT_TOKENS


def test_null_field_uses_default(keeper, model):
    entry = keeper.write_entry(conversation=None, size=None, messages=[{"role": "user", "content": "Hello"}])

    assert entry["size"] == "medium"


def test_page_confirms_large_input(keeper, pilot, new_chat, pages):
    chat = new_chat(characters=[keeper.id, pilot.id], messages=build_history(*["The tide is out. " * 1000] * 10))

    html = pages.post(f"/chats/{chat.id}/diary", {"size": "small"}).text
    assert "10 messages, once for each character: about 110,000 tokens, or $0.23" in html
    assert not Job.objects.exists()

    pages.post(f"/chats/{chat.id}/diary", {"size": "small", "sure": "yes"})
    assert Job.objects.count() == 2
