"""Writers that wait for their account's lock: what they hold meanwhile, and how the wait ends."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connection, transaction

from conversations.models import Version
from memoryproject.accounts.erasure import erase_account
from memoryproject.accounts.models import ErasureReceipt, lock_account
from memoryproject.core.database import call_and_release_connection
from memoryproject.core.outages import AccountBusyError
from tests.support.chat import Chat, assert_ok, build_history
from tests.support.server import wait_until
from tests.support.users import create_api_client


@contextmanager
def hold_account_lock(user):
    with transaction.atomic():
        lock_account(user.pk)
        yield


def count_lock_waiters():
    with connection.cursor() as cursor:
        return cursor.execute("SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted").fetchone()[0]


@pytest.fixture
def run_in_thread(db):
    with ThreadPoolExecutor(16) as executor:
        yield lambda function, *args: executor.submit(call_and_release_connection, function, *args)


def test_twelve_blocked_sends_leave_the_pool_to_other_accounts(user, stranger, model, run_in_thread, settings):
    chats = [Chat(create_api_client(user)) for _ in range(12)]
    other_chat = Chat(create_api_client(stranger))

    with hold_account_lock(user):
        sends = [run_in_thread(chat.post, "Hello") for chat in chats]
        wait_until(lambda: count_lock_waiters() >= settings.MAX_ACCOUNT_CONNECTIONS)
        assert run_in_thread(other_chat.post, "Hello").result().status_code == 201
        assert count_lock_waiters() == settings.MAX_ACCOUNT_CONNECTIONS

    assert [len(assert_ok(send.result())["replies"]) for send in sends] == [1] * 12
    assert [len(chat.list_texts()) for chat in chats] == [2] * 12


def test_requests_that_wait_for_the_model_do_not_use_the_quota(user, model, run_in_thread, settings):
    settings.MAX_ACCOUNT_CONNECTIONS, settings.ACCOUNT_LOCK_TIMEOUT_SECONDS = 1, 0.1
    chat = Chat(create_api_client(user))

    with model.pause_response() as hold:
        send = run_in_thread(chat.post, "Hello")
        hold.wait()
        assert create_api_client(user).post("/api/conversations", {}).status_code == 201

    assert send.result().status_code == 201


def test_write_past_the_timeout_is_refused_and_stores_nothing(user, model, run_in_thread, settings):
    settings.MAX_ACCOUNT_CONNECTIONS, settings.ACCOUNT_LOCK_TIMEOUT_SECONDS = 1, 0.2
    chats = [Chat(create_api_client(user)) for _ in range(4)]

    with hold_account_lock(user):
        sends = [run_in_thread(chat.post, "Hello") for chat in chats]
        responses = [send.result() for send in sends]

    assert {(response.status_code, response.json()["code"]) for response in responses} == {(429, "account_busy")}
    assert not Version.objects.exists()
    assert chats[0].post("Hello").status_code == 201


def test_waiters_past_the_limit_give_up_their_connection(user, run_in_thread, settings):
    settings.MAX_ACCOUNT_CONNECTIONS = 1
    acquire_lock = transaction.atomic(lambda: lock_account(user.pk))

    with hold_account_lock(user):
        waiters = [run_in_thread(acquire_lock) for _ in range(2)]
        wait_until(lambda: count_lock_waiters() == 2)
        with pytest.raises(AccountBusyError, match="within 2 s"):
            run_in_thread(acquire_lock).result()

    assert [waiter.exception() for waiter in waiters] == [None, None]


def test_reply_that_ends_during_a_long_write_is_stored_whole(user, model, run_in_thread, settings):
    settings.ACCOUNT_LOCK_TIMEOUT_SECONDS = 0.3
    chat = Chat(create_api_client(user))
    model.queue_reply("Every word of this reply is kept.")
    hold = model.pause_response()
    send = run_in_thread(chat.post, "Hello")
    hold.wait()

    with hold_account_lock(user):
        hold.release()
        for expected_count in (1, 0, 1):  # It waits, times out and waits again.
            wait_until(lambda count=expected_count: count_lock_waiters() == count)

    assert send.result().status_code == 201
    assert chat.list_texts() == ["Hello", "Every word of this reply is kept."]


@pytest.mark.parametrize("action", ["forget", "send", "create_chat", "create_story"])
def test_write_during_erasure_is_refused(user, api, model, run_in_thread, action):
    chat = Chat(api, messages=build_history("One", "Two"))
    message_id = chat.list_messages()[0]["id"]
    write = {
        "forget": lambda: api.post(f"/api/messages/{message_id}/forget"),
        "send": lambda: chat.post("Three"),
        "create_chat": lambda: api.post("/api/conversations", {}),
        "create_story": lambda: api.post("/api/stories", {"title": "A title", "premise": "A premise"}),
    }[action]
    assert_ok(api.get("/api/account"))

    with transaction.atomic():
        erase_account(user, ErasureReceipt.Requester.OWNER)
        request = run_in_thread(write)
        wait_until(count_lock_waiters)

    assert (request.result().status_code, request.result().json()["code"]) == (409, "account_erased")
