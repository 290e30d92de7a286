"""Memory follows the conversation, and deleting leaves no trace."""

import threading

import pytest
from django.db import connection, transaction

from conversations.actions import chats, messages
from conversations.models import Message
from memoryproject.accounts.models import lock_account
from tests.support.server import wait_until
from usermemory.recall import actions
from usermemory.recall.models import SearchIndex

from .support import count_index_rows

SECRET = "My locker code is zanzibar"
REMOVALS = {
    "hide": messages.hide_message,
    "forget": messages.forget_message,
    "delete": messages.delete_message,
    "delete the chat": lambda message: chats.delete_conversation(message.conversation),
    "clear": lambda message: actions.clear_recall(message.owner),
}
CHANGES = REMOVALS | {"edit": lambda message: messages.edit_message(message, "I like plums")}


@pytest.mark.parametrize("remove", REMOVALS.values(), ids=REMOVALS)
def test_removal_clears_index_in_same_transaction_and_permanently(account, worker, remove):
    [message] = account.add_indexed_chat(SECRET)
    assert account.search_texts("zanzibar") == [SECRET]

    with transaction.atomic():
        remove(message)
        assert count_index_rows() == SearchIndex.objects.get().size == 0

    SearchIndex.objects.update(has_gaps=True)
    worker.poll_and_run()
    assert count_index_rows() == 0


def test_edit_reindexes_and_version_switch_restores_text(account, worker):
    [message] = account.add_indexed_chat(SECRET)

    messages.edit_message(message, "I like plums")
    assert account.search_texts("zanzibar") == []
    worker.run()
    assert account.search_texts("zanzibar") == ["I like plums"]

    messages.select_version(message, 0)
    worker.run()
    assert account.search_texts("plums") == [SECRET]


def test_unhide_reindexes_message(account, worker):
    [message] = account.add_indexed_chat(SECRET)
    messages.hide_message(message)

    messages.hide_message(message, False)
    worker.run()

    assert account.search_texts("zanzibar") == [SECRET]


def count_lock_waiters():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
        return cursor.fetchone()[0]


@pytest.mark.parametrize("stage", ["terms", "vector"])
@pytest.mark.parametrize("change", CHANGES)
def test_worker_discards_text_that_changed_during_batch(account, worker, stage, change):
    [message] = account.add_chat(SECRET)
    if stage == "vector":
        worker.run_task(*worker.drain_queues(["index"]))
    [job] = worker.drain_queues(["index"])
    worker_thread = threading.Thread(target=lambda: (worker.run_task(job), connection.close()))

    with transaction.atomic():
        lock_account(account.user.pk)
        worker_thread.start()
        # By then the worker has read and analysed the old text.
        wait_until(count_lock_waiters)
        CHANGES[change](message)
    worker_thread.join()

    assert count_index_rows() == (change == "edit")
    worker.run()
    assert account.search_texts("zanzibar") == (["I like plums"] if change == "edit" else [])


def test_clear_keeps_chats_other_accounts_and_later_messages(account, other):
    account.add_indexed_chat(SECRET)
    other.add_indexed_chat("Their own")

    assert account.api.delete("/api/memory/clear").json() == {"success": True}
    account.add_indexed_chat("I like plums")

    assert account.search_texts("zanzibar") == ["I like plums"]
    assert other.search_texts("own") == ["Their own"]
    assert Message.objects.filter(current__content=SECRET).exists()


def test_account_erasure_empties_index(account):
    account.add_indexed_chat(SECRET)
    account.add_chat("Still waiting")
    assert count_index_rows() == 4

    account.user.delete()

    assert count_index_rows() == SearchIndex.objects.count() == 0
