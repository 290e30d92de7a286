"""Deletions of more than MAX_SYNCHRONOUS_DELETE_MESSAGES messages."""

import pytest
from django.db.models import F

from conversations.actions.purge import PURGE_BATCH_SIZE, PURGE_STALL_TIMEOUT
from conversations.models import Conversation, Message, Version
from memoryproject.accounts.models import User
from tests.support.account import download_export, find_marker_locations, read_zip_members
from tests.support.chat import Chat, assert_ok, build_history, run_paused_in_thread

TEXT = "My dog is called Biscuit."


@pytest.fixture
def large_chat(api, worker, settings):
    settings.MAX_SYNCHRONOUS_DELETE_MESSAGES = 3
    chat = Chat(api, messages=build_history(TEXT, "A good name.", "He is a beagle.", "They love walks."))
    worker.run()
    return chat


def count_stored_rows():
    return Conversation.including_deleted.count(), Message.including_deleted.count(), Version.objects.count()


def test_large_chat_is_unreachable_before_its_rows_are_purged(large_chat, api, pages, model, worker):
    message_id = large_chat.list_messages()[0]["id"]
    Chat(api, messages=build_history("An unrelated chat."))

    def read_everything():
        return [
            api.get("/api/memory/search", {"q": "dog"}).text,
            pages.get("/chats", {"q": "dog"}).text,
            b"".join(read_zip_members(download_export(api)).values()).decode(),
        ]

    assert ["Biscuit" in text for text in read_everything()] == [True] * 3

    assert_ok(api.delete(large_chat.url))

    assert count_stored_rows() == (2, 5, 5)
    assert ["Biscuit" in text for text in read_everything()] == [False] * 3
    assert find_marker_locations("biscuit") == set()
    tombstone = Conversation.including_deleted.get(deleted=True)
    for url in (large_chat.url, f"/api/messages/{message_id}", f"/api/conversations/{tombstone.pk}"):
        assert api.get(url).status_code == 404
    exported = read_zip_members(download_export(api))
    for table in ("conversation", "message", "version"):
        assert len(exported[f"tables/conversations.{table}.jsonl"].splitlines()) == 1

    worker.run()

    assert count_stored_rows() == (1, 1, 1)


def test_small_chat_is_deleted_synchronously(api):
    chat = Chat(api, messages=build_history(TEXT))
    assert count_stored_rows() == (1, 1, 1)

    assert_ok(api.delete(chat.url))

    assert count_stored_rows() == (0, 0, 0)


def test_purge_runs_in_batches_and_resumes_after_its_task_is_lost(api, worker, settings):
    settings.MAX_SYNCHRONOUS_DELETE_MESSAGES = 3
    assert_ok(api.delete(Chat(api, messages=build_history(*[TEXT] * (PURGE_BATCH_SIZE + 1))).url))
    [first_batch] = worker.drain_queues(["model"])
    worker.run_task(first_batch)
    assert count_stored_rows() == (1, 1, 1)
    assert worker.drain_queues(["model"])

    Conversation.including_deleted.update(updated_at=F("updated_at") - PURGE_STALL_TIMEOUT)
    worker.poll_and_run()

    assert count_stored_rows() == (0, 0, 0)


def test_erasure_removes_unpurged_rows(large_chat, api, user, worker):
    assert_ok(api.delete(large_chat.url))
    assert count_stored_rows() == (1, 4, 4)

    assert_ok(api.delete("/api/account", {"confirm": user.username}))

    assert (count_stored_rows(), User.objects.count()) == ((0, 0, 0), 0)
    worker.run()


def test_deleting_large_fork_while_it_streams_keeps_the_original(large_chat, api, model, worker):
    fork = large_chat.fork(large_chat.list_messages()[-1])
    model.queue_reply("A reply about Zanzibar that never ends.")

    with run_paused_in_thread(model.pause_response(), fork.post, "Tell me about Zanzibar."):
        assert find_marker_locations("zanzibar")
        assert_ok(api.delete(fork.url))

    assert find_marker_locations("zanzibar") == set()
    worker.run()
    assert count_stored_rows() == (1, 4, 4)
    assert "Biscuit" in api.get("/api/memory/search", {"q": "dog"}).text
