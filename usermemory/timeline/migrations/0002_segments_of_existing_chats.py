"""Partitions the existing chats into digests without text. No job is created, so an upgrade calls no model."""

from datetime import UTC, datetime
from itertools import batched, groupby
from operator import itemgetter
from zoneinfo import ZoneInfo

from django.db import migrations
from django.db.models import BooleanField, ExpressionWrapper, Q

MAX_POSITION_COUNT = 60
MIN_TIME, MAX_TIME = datetime(1900, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
IS_REMEMBERABLE = Q(
    forgotten=False,
    hidden=False,
    role__in=["user", "assistant"],
    current__status="complete",
    current__forgotten=False,
    current__withdrawn=False,
)


def create_digests(apps, schema_editor):
    digest_model = apps.get_model("timeline", "Digest")
    for batch in batched(iterate_digests(apps, digest_model), 1000, strict=False):
        digest_model.objects.bulk_create(batch)


def iterate_digests(apps, digest_model):
    chat_rows = apps.get_model("conversations", "Conversation").objects.values_list(
        "pk", "owner", "owner__time_zone", "title", "title_source"
    )
    chats = {pk: (owner_id, zone, bool(title and not source)) for pk, owner_id, zone, title, source in chat_rows}
    messages = apps.get_model("conversations", "Message").objects.filter(deleted=False)
    rows = messages.order_by("conversation", "position").values_list(
        "conversation", "position", "witnesses", "created_at", ExpressionWrapper(IS_REMEMBERABLE, BooleanField())
    )
    for chat_id, chat_messages in groupby(rows.iterator(), itemgetter(0)):
        owner_id, zone, has_untraced_title = chats[chat_id]
        digests, last_key, hides_title = [], None, False
        for _, position, witnesses, created_at, is_rememberable in chat_messages:
            created_at = min(max(created_at, MIN_TIME), MAX_TIME)
            key = (witnesses, created_at.astimezone(ZoneInfo(zone)).date())
            if key != last_key or position - digests[-1].first_position >= MAX_POSITION_COUNT:
                fields = {"first_position": position, "started_at": created_at, "ended_at": created_at}
                digests.append(
                    digest_model(
                        owner_id=owner_id, conversation_id=chat_id, witnesses=witnesses, has_sources=False, **fields
                    )
                )
            digest, last_key = digests[-1], key
            digest.last_position = position
            digest.started_at, digest.ended_at = min(digest.started_at, created_at), max(digest.ended_at, created_at)
            digest.has_sources |= is_rememberable
            hides_title |= set(witnesses) != set(digests[0].witnesses) or (has_untraced_title and not is_rememberable)
        for digest in digests:
            digest.hides_title = hides_title
            yield digest


class Migration(migrations.Migration):
    dependencies = [("timeline", "0001_initial")]

    operations = [migrations.RunPython(create_digests, migrations.RunPython.noop)]
