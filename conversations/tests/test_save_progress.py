import psycopg
from django.db import connection

from conversations.actions import chats, replies
from conversations.actions.replies import ReplyProgress
from conversations.memory import MemoryOptions
from conversations.models import Version


def test_save_progress_uses_one_query_and_skips_locked_rows(user, django_assert_num_queries):
    streaming, stopped, locked = (
        replies.send_message(chats.create_conversation(user)[0], "Hello", MemoryOptions()).reply.version
        for _ in range(3)
    )
    replies.end_reply(stopped, Version.Status.STOPPED)
    progress_by_id = {
        version.pk: ReplyProgress('Half "a" 猫\\', {"model": "big"}) for version in (streaming, stopped, locked)
    }

    with psycopg.connect(**connection.get_connection_params()) as other_connection, django_assert_num_queries(1):
        other_connection.execute("SELECT FROM conversations_version WHERE id = %s FOR UPDATE", [locked.pk])
        assert replies.save_progress(progress_by_id) == {streaming.pk, locked.pk}

    saved_rows = Version.objects.filter(pk__in=progress_by_id).values_list("content", "generation")
    assert [*saved_rows] == [('Half "a" 猫\\', {"model": "big"}), ("", None), ("", None)]
