"""Writing, listing and invalidating digests."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from tests.support.chat import assert_ok, build_history, run_paused_in_thread
from tests.support.learning import filter_requests
from usermemory.learning.models import Job
from usermemory.timeline.models import Digest

from .support import build_dated_history, list_texts, queue_digest, run_digest_jobs


@pytest.fixture
def digested(chat, model, worker):
    """A turn whose digest has been written."""
    turn = chat.send_turn("Help me plan the greenhouse. My password is Zq7#kestrel!")
    queue_digest(model, "Planning a greenhouse.", "Chose cedar.", "Glazing is next.")
    run_digest_jobs(worker)
    return turn


def test_digest_replaces_turns_once_chat_is_idle(chat, user, model, worker):
    chat.send("Help me plan the greenhouse. My password is Zq7#kestrel!")
    worker.poll_and_run()
    assert not filter_requests(model, "ChatDigest")
    [fallback] = list_texts(user)
    assert "Help me plan the greenhouse" in fallback and "stand-in's answer" in fallback and "kestrel" not in fallback

    queue_digest(model, "Planning a greenhouse.", "Chose cedar.", "Glazing is next.")
    run_digest_jobs(worker)

    assert list_texts(user) == [f"{timezone.localdate()}: Planning a greenhouse. Chose cedar. Glazing is next."]
    [request] = filter_requests(model, "ChatDigest")
    assert "greenhouse" in request.text and "kestrel" not in request.text


@pytest.mark.parametrize("change", ["edit", "swipe", "hide", "forget", "delete", "clear"])
def test_removing_a_source_removes_the_text(change, digested, chat, user, api):
    assert "cedar" in list_texts(user)[0]
    message = digested["message"]

    {
        "edit": lambda: chat.update_message(message, content="Help me plan the shed."),
        "swipe": lambda: chat.regenerate(digested["replies"][0]),
        "hide": lambda: chat.update_message(message, hidden=True),
        "forget": lambda: chat.forget(message),
        "delete": lambda: chat.delete(message),
        "clear": lambda: assert_ok(api.delete("/api/memory/clear")),
    }[change]()

    assert not Digest.objects.exclude(text="").exists()
    assert ("greenhouse" in str(list_texts(user))) == (change == "swipe")


def test_edit_during_model_call_discards_the_text(chat, user, model, worker):
    message = chat.send_turn("Help me plan the greenhouse.")["message"]
    queue_digest(model, "Planning a greenhouse.")
    queue_digest(model, "Planning a shed.")

    with run_paused_in_thread(model.pause_response(schema_name="ChatDigest"), run_digest_jobs, worker):
        chat.update_message(message, content="Help me plan the shed.")

    assert list_texts(user) == [f"{timezone.localdate()}: Planning a shed."]


def test_stored_history_is_digested_only_on_request(new_chat, user, api, model, worker):
    new_chat(messages=build_dated_history(3, "Which oven?", "A gas one.") + build_dated_history(1, "Which tiles?"))
    assert not Job.objects.exists()

    queue_digest(model, "Tiles.")
    queue_digest(model, "Ovens.")
    assert_ok(api.post("/api/memory/learn", {}))
    worker.run(["model"])

    assert [line.partition(": ")[2] for line in list_texts(user)[0].splitlines()] == ["Ovens.", "Tiles."]


def test_list_conversations_filters_and_orders(new_chat, user):
    new_chat(
        title="Budget tracker", messages=build_dated_history(9, "Start on it.") + build_dated_history(2, "Charts.")
    )
    new_chat(messages=build_dated_history(5, "Which oven?"))
    four_days_ago = timezone.now() - timedelta(days=4)

    assert ["Charts" in text for text in list_texts(user)] == [True, False]
    assert ["Start on it" in text for text in list_texts(user, order="oldest", limit=1)] == [True]
    assert ["Charts" in text for text in list_texts(user, "budgets")] == [True]
    [recent_text] = list_texts(user, after=four_days_ago)
    assert "Charts" in recent_text and "Start on it" not in recent_text
    assert "Charts" not in str(list_texts(user, before=four_days_ago))


def test_new_message_does_not_join_the_segment_of_a_deleted_position(new_chat, user):
    chat = new_chat(messages=build_dated_history(3, "Which oven?", "A gas one.", "Which tiles?", "Blue ones."))
    for message in chat.initial_messages[2:]:
        chat.delete(message)

    chat.send("Which lamp?")

    old_line, new_line = list_texts(user)[0].splitlines()
    assert "oven" in old_line and "lamp" not in old_line
    assert new_line.startswith(str(timezone.localdate())) and "lamp" in new_line


def test_retried_reply_joins_its_segment(chat, user, model):
    model.queue_failure("bad_key")
    assert chat.post("Which oven?").status_code == 502
    assert Digest.objects.get().last_position == 0

    model.queue_reply("A gas one.")
    chat.regenerate(chat.list_messages()[-1])

    assert "A gas one." in list_texts(user)[0]


def test_fork_keeps_digest_without_listing_it_twice(digested, chat, user, api):
    chat.fork(digested["replies"][0])
    assert len(list_texts(user)) == 1

    assert_ok(api.delete(chat.url))

    assert ["cedar" in text for text in list_texts(user)] == [True]


def test_migration_partitions_existing_chats_like_new_ones(new_chat):
    long_history = build_history(*map(str, range(70)))
    new_chat(messages=build_dated_history(2, "One", "Two") + long_history)
    forgotten_chat = new_chat(title="Typed", messages=build_history("Three"))
    forgotten_chat.forget(forgotten_chat.initial_messages[0])
    fields = ["conversation", "first_position", "last_position", "started_at", "ended_at", "has_sources", "hides_title"]
    rows = Digest.objects.order_by(*fields).values_list(*fields)
    expected = list(rows)
    Digest.objects.all().delete()

    import_module("usermemory.timeline.migrations.0002_segments_of_existing_chats").create_digests(apps, None)

    assert list(rows.all()) == expected and len(expected) == 4
    assert not Job.objects.exists()
