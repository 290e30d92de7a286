from typing import Any

from django.conf import settings
from django.db.models.signals import pre_delete
from django.dispatch import receiver

from conversations.changes import Change, MessagesChanged
from conversations.models import Message
from conversations.provenance.withdrawals import withdraw_dependents
from memoryproject.core.jobs.queue import periodic_poll

from . import provenance
from .index import maintenance, updates
from .models import Document, Passage, SearchIndex


def handle_messages_changed(event: MessagesChanged) -> None:
    message = event.finalized_message
    rows: Any = event.messages
    partitions = [(message.conversation.partition_id, rows)] if message else rows.split_by_partition()
    for partition_id, messages in partitions:
        search_index = updates.get_or_create_index(event.owner_id, SearchIndex.Kind.MESSAGES, partition_id)
        if event.change.removes_text:
            updates.remove_messages(search_index, messages)
        if message and message.role == Message.Role.USER and settings.MEMORY_ENABLED:
            updates.add_unanswered_message(search_index, message)
        elif event.change in (Change.IMPORTED, Change.FINALIZED, Change.CHANGED):
            updates.add_messages(search_index, messages, is_live=event.change != Change.IMPORTED)


@receiver(pre_delete, sender=Document)
def withdraw_quoting_replies(instance: Document, **kwargs: Any) -> None:
    withdraw_dependents(instance.owner_id, provenance.build_document_removals(instance))


@receiver(pre_delete, sender=Document)
def remove_document_passages(instance: Document, **kwargs: Any) -> None:
    """The cascade would delete the passages too, but would not update the index's sizes."""
    for search_index in SearchIndex.objects.filter(
        owner=instance.owner_id, kind=SearchIndex.Kind.DOCUMENTS, partition=instance.partition_id
    ):
        updates.remove_passages(search_index, Passage.objects.filter(page__document=instance))


@receiver(periodic_poll)
def maintain_indexes(**kwargs: Any) -> None:
    maintenance.maintain_indexes()
