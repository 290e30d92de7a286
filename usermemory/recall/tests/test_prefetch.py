"""A prefetched search returns the same results as one that is not prefetched."""

from dataclasses import replace

import pytest
from django.db import connection

from conversations.actions.chats import change_conversation
from conversations.actions.messages import delete_message
from usermemory.recall import prefetch
from usermemory.recall.source import past_messages

SECRET, QUESTION = "The treasure is buried under the oak", "Where is the treasure buried?"


def run_prefetch(predicted_turn):
    past_messages.prefetch_candidates(predicted_turn)
    predicted_turn.prefetch.cache_future.exception()
    return predicted_turn


def recall_turn(turn):
    return "".join(memory.text for memory in past_messages.find_memories(turn, past_messages.max_tokens))


def test_matching_prefetch_is_reused(account):
    account.add_indexed_chat(SECRET)
    turn = run_prefetch(account.build_turn(QUESTION))
    scored_pools = prefetch.get_prefetched_cache(turn).scored_pools
    [prefetched_pool] = scored_pools.values()

    assert SECRET in recall_turn(turn)
    assert [pool is prefetched_pool for pool in scored_pools.values()] == [True]


def test_lost_connection_fails_only_one_prefetch(account):
    account.add_indexed_chat(SECRET)
    assert prefetch.get_prefetched_cache(run_prefetch(account.build_turn(QUESTION)))
    with connection.cursor() as cursor:
        others = "pid <> pg_backend_pid() AND backend_type = 'client backend'"
        cursor.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")

    assert SECRET in recall_turn(run_prefetch(account.build_turn(QUESTION)))
    assert prefetch.get_prefetched_cache(run_prefetch(account.build_turn(QUESTION)))


def test_moved_window_discards_prefetch(account):
    chat = account.add_indexed_chat(SECRET, "Noted")[0].conversation
    account.add_indexed_chat("Nothing is buried in the garden")
    predicted_turn = run_prefetch(account.build_turn(QUESTION, chat=chat, window_start=0))

    assert SECRET not in recall_turn(predicted_turn)
    assert SECRET in recall_turn(replace(predicted_turn, window_start=1, window_texts=[]))


def test_prefetched_follow_up_uses_context_turns(account):
    account.add_indexed_chat("Marta's sister lives in Porto")
    predicted_turn = run_prefetch(account.build_turn("and where?"))

    assert "Porto" in recall_turn(
        replace(predicted_turn, recent_texts=["Tell me about Marta's sister", "Gladly.", "and where?"])
    )


@pytest.mark.parametrize(
    "withdraw", [delete_message, lambda message: change_conversation(message.conversation, memory="chat")]
)
def test_message_withdrawn_after_prefetch_is_not_recalled(account, withdraw):
    [message] = account.add_indexed_chat(SECRET)
    account.add_indexed_chat("Nothing is buried in the garden")
    turn = run_prefetch(account.build_turn(QUESTION))
    assert SECRET in recall_turn(turn)

    withdraw(message)

    assert SECRET not in recall_turn(turn)
