"""Deleting the rows of messages: at once if they are few, and otherwise in the background.

Deleting a row costs a lookup in every table that can refer to it, which is too slow for a request at this scale. So a
large deletion blanks its rows and moves them to a tombstone conversation, which a worker then purges in batches.
"""

from datetime import timedelta

from celery import shared_task
from django.conf import settings
from django.db import models, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from memoryproject.accounts.models import lock_account
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.jobs.queue import enqueue_on_commit

from ..models import Conversation, Message, Version

PURGE_BATCH_SIZE = 250
# A tombstone that no batch has updated for this long is assumed to have lost its task.
PURGE_STALL_TIMEOUT = timedelta(seconds=30)
POSITION_MODULUS = 2**31


def delete_message_rows(owner_id: int, messages: QuerySet[Message]) -> None:
    """The caller holds the account's lock, and has removed all that was derived from `messages`."""
    if messages.count() <= settings.MAX_SYNCHRONOUS_DELETE_MESSAGES:
        messages.only("pk").delete()
        return
    versions = Version.objects.filter(message__in=messages)
    _remove_references(versions)
    _remove_references(messages)
    versions.update(
        content="",
        name="",
        error="",
        origin=None,
        generation=None,
        variables=None,
        dependencies=None,
        status=Version.Status.STOPPED,
        streaming_in=None,
    )
    tombstone = Conversation.objects.create(owner_id=owner_id, deleted=True)
    # The messages may come from several chats, and positions must be unique within the tombstone.
    messages.update(deleted=True, conversation=tombstone, position=F("pk") % POSITION_MODULUS, send_key="")
    enqueue_on_commit(purge_batch, tombstone.pk)


def _remove_references(rows: QuerySet[Message] | QuerySet[Version]) -> None:
    """Apply the `on_delete` of each foreign key to `rows`, with one statement per table."""
    for relation in rows.model._meta.get_fields(include_hidden=True):
        if not isinstance(relation, models.ManyToOneRel) or relation.related_model in (Message, Version):
            continue
        field_name = relation.field.name
        referrers = relation.related_model._base_manager.filter(**{f"{field_name}__in": rows.order_by().values("pk")})
        if relation.on_delete is models.SET_NULL:
            referrers.update(**{field_name: None})
        elif relation.on_delete is models.CASCADE:
            referrers.delete()


def enqueue_stalled_purges(**kwargs: object) -> None:
    stalled = Conversation.including_deleted.filter(deleted=True, updated_at__lt=timezone.now() - PURGE_STALL_TIMEOUT)
    for tombstone_id in stalled.values_list("pk", flat=True):
        enqueue_on_commit(purge_batch, tombstone_id)


@shared_task
@transaction.atomic
def purge_batch(tombstone_id: int) -> None:
    """Delete PURGE_BATCH_SIZE of the tombstone's messages and enqueue the next batch, or delete it once it is empty."""
    tombstones = Conversation.including_deleted.filter(pk=tombstone_id, deleted=True)
    if not (tombstone := tombstones.first()):
        return
    lock_account(tombstone.owner_id)
    remaining = Message.including_deleted.filter(conversation=tombstone).order_by("position")
    if message_ids := list(remaining.values_list("pk", flat=True)[:PURGE_BATCH_SIZE]):
        Message.including_deleted.filter(pk__in=build_id_subquery(message_ids)).only("pk").delete()
        tombstones.update(updated_at=timezone.now())
        enqueue_on_commit(purge_batch, tombstone_id)
    else:
        tombstones.delete()
