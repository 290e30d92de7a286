from datetime import timedelta

import pytest
from django.db import IntegrityError
from django.utils import timezone

from conversations.actions import replies
from conversations.memory import MemoryOptions
from conversations.models import Conversation, Version
from memoryproject.llm.models import Usage
from tests.support.chat import assert_ok, parse_events, run_paused_in_thread
from tests.support.server import wait_until


@pytest.mark.parametrize("protocol", ["claude", "openai"])
def test_send_stores_message_and_reply(chat, model, protocol):
    model.set_protocol(protocol)
    model.queue_reply("Hello there.")

    response = chat.post("  Hi\n")

    assert response.status_code == 201
    assert response.json()["message"]["content"] == "  Hi\n"
    assert [reply["content"] for reply in response.json()["replies"]] == ["Hello there."]
    assert [message["role"] for message in chat.list_messages()] == ["user", "assistant"]
    assert Usage.objects.get().purpose == "reply"


def test_send_streams_events(chat, model):
    model.queue_reply("One two three four")
    model.delay = 0.02

    events = parse_events(chat.post("Count", stream=True))

    names = [name for name, _ in events]
    assert (names[:2], names[-1]) == (["message", "reply"], "done")
    assert "".join(data["text"] for name, data in events if name == "delta") == "One two three four"
    assert events[-1][1]["status"] == "complete"


def test_model_error_keeps_message_and_regenerate_retries(chat, model):
    model.queue_failure("overloaded")

    response = chat.post("Do not lose this")

    assert (response.status_code, response.json()["success"]) == (502, False)
    assert response.json()["code"] == "model_unavailable"
    user_message, failed_reply = chat.list_messages()
    assert user_message["content"] == "Do not lose this"
    assert (failed_reply["status"], failed_reply["error"]) == ("failed", response.json()["error"])

    model.queue_reply("Got it.")
    assert [version["content"] for version in chat.regenerate(failed_reply)["versions"]] == ["Got it."]


def test_empty_failed_reply_is_deleted_on_next_send(chat, model):
    model.queue_failure("overloaded")
    chat.post("First")
    model.queue_reply("Both, then.")

    chat.send("Second")

    assert chat.list_texts() == ["First", "Second", "Both, then."]


def test_interrupted_stream_keeps_partial_text(chat, model):
    model.queue_reply("one two three four five six")
    model.queue_failure("ends_early")

    events = parse_events(chat.post("Count", stream=True))

    reply = chat.list_messages()[1]
    assert (events[-1][0], events[-1][1]["code"]) == ("error", "model_unavailable")
    assert reply["status"] == "failed"
    assert reply["content"] and "one two three four five six".startswith(reply["content"])


def test_partial_text_is_checkpointed_and_kept_on_stop(chat, model):
    model.queue_reply("one two three four")
    hold = model.pause_response(after_words=2)

    with run_paused_in_thread(hold, chat.post, "Count") as future:
        wait_until(lambda: chat.list_texts()[1].strip() == "one two")
        assert_ok(chat.api.post(f"{chat.url}/stop"))
        hold.wait_for_disconnect()

    [reply] = future.result().json()["replies"]
    assert (reply["status"], reply["content"].strip()) == ("stopped", "one two")


def test_second_send_is_rejected_while_reply_streams(chat, model):
    with run_paused_in_thread(model.pause_response(), chat.post, "Hello"):
        assert chat.post("Hello").status_code == 409

    assert len(chat.list_messages()) == 2


def test_repeated_idempotency_key_stores_nothing(chat, model):
    def send_with_key():
        return chat.api.post(f"{chat.url}/messages", {"content": "Once"}, headers={"Idempotency-Key": "k"})

    first, second = send_with_key(), send_with_key()

    assert (first.status_code, second.status_code) == (201, 200)
    assert first.json() == second.json()
    assert len(chat.list_messages()) == 2
    assert len(model.requests) == 1


def test_constraint_allows_one_streaming_version_per_chat(chat):
    version = replies.send_message(Conversation.objects.get(), "Hello", MemoryOptions()).reply.version

    with pytest.raises(IntegrityError):
        version.message.versions.create(owner=version.message.owner, status="streaming", streaming_in_id=chat.id)


def test_periodic_poll_fails_abandoned_reply(chat, worker):
    version = replies.send_message(Conversation.objects.get(), "Hello", MemoryOptions()).reply.version
    replies.save_progress({version.pk: replies.ReplyProgress("Half a", None)})
    worker.poll_and_run()
    assert chat.list_messages()[1]["status"] == "streaming"

    Version.objects.update(saved_at=timezone.now() - timedelta(minutes=1))
    worker.poll_and_run()

    reply = chat.list_messages()[1]
    assert (reply["status"], reply["content"]) == ("failed", "Half a")
    assert "interrupted" in reply["error"]


def test_abandoned_reply_does_not_block_chat_without_worker(chat):
    replies.send_message(Conversation.objects.get(), "Hello", MemoryOptions())
    Version.objects.update(saved_at=timezone.now() - timedelta(minutes=1))

    assert chat.send("Anyone there?")["status"] == "complete"


def test_deleting_chat_cancels_its_reply(chat, model):
    hold = model.pause_response()
    with run_paused_in_thread(hold, chat.post, "Hello"):
        assert_ok(chat.api.delete(chat.url))
        hold.wait_for_disconnect()

    assert not Version.objects.exists()


@pytest.mark.parametrize(
    "content, status, code, named_value",
    [
        ("", 400, "validation_failed", "content"),
        (" \n", 400, "validation_failed", "content"),
        (None, 400, "validation_failed", "content"),
        ("x" * 200_001, 413, "message_too_long", "200,000"),
    ],
    ids=["empty", "spaces", "null", "long"],
)
def test_invalid_content_is_rejected(chat, content, status, code, named_value):
    response = chat.post(content)

    assert (response.status_code, response.json()["code"]) == (status, code)
    assert named_value in response.json()["error"]
    assert chat.list_messages() == []


def test_nul_and_lone_surrogate_are_sanitized(chat):
    body = r'{"content": "a\u0000b\ud800c"}'

    response = chat.api.post(f"{chat.url}/messages", body, content_type="application/json")

    assert response.json()["message"]["content"] == "ab\ufffdc"


def test_rate_limited_send_stores_nothing(chat, settings):
    settings.MAX_REPLIES_A_MINUTE = 1
    chat.send("One")

    assert chat.post("Two").status_code == 429
    assert len(chat.list_messages()) == 2


def test_null_optional_field_is_treated_as_omitted(new_chat):
    chat = new_chat(title=None, characters=None, memory=None, messages=None)

    reply = chat.send("Hello", memory_enabled=None, memory_max_results=None, stream=None)

    assert not reply["forgotten"]
    assert chat.post(None).status_code == 400
