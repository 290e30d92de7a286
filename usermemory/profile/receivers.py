from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.dispatch import receiver

from conversations.changes import Change, MessagesChanged
from conversations.models import Message
from conversations.projects.changes import PartitionChanged
from conversations.signals import conversation_forked
from memoryproject.core.jobs.queue import periodic_poll
from memoryproject.search.disclosure import RemovedText
from usermemory.learning.forgetting import fact_corrected

from . import actions, scheduling
from .models import Item, MessageAnalysisState


def handle_messages_changed(event: MessagesChanged) -> None:
    message = event.finalized_message
    if event.change == Change.WITHDRAWN:
        actions.erase_revealing_items(event.owner_id, Item.objects.filter_made_from(event.messages), event.removed)
    elif event.change.removes_text:
        scheduling.transfer_sources(event.owner_id, event.surviving_copies)
        scheduling.invalidate_items(event.owner_id, event.messages, changed=event.change == Change.CHANGED)
    elif message and settings.MEMORY_ENABLED:
        scheduling.queue_message_for_analysis(message)
    if event.learn and settings.MEMORY_ENABLED:
        scheduling.queue_history_for_analysis(event.owner_id, event.messages)


def handle_partition_changed(event: PartitionChanged) -> None:
    """Erase what isolated chats had fed the profile, or analyse the learned turns that are no longer isolated."""
    if event.old_partition_id is None:
        scheduling.invalidate_items(event.owner_id, event.messages, changed=False)
        MessageAnalysisState.objects.filter(message__in=event.messages).delete()
    elif event.new_partition_id is None and settings.MEMORY_ENABLED:
        scheduling.queue_history_for_analysis(event.owner_id, event.messages.filter(in_turn__isnull=False))


@receiver(fact_corrected)
def handle_fact_corrected(owner_id: int, removed: RemovedText, version_ids: Sequence[int], **kwargs: Any) -> None:
    items = Item.objects.filter_made_from(Message.objects.filter(versions__in=version_ids))
    actions.erase_revealing_items(owner_id, items, [removed])


conversation_forked.connect(scheduling.copy_to_fork)
periodic_poll.connect(actions.remove_expired_items)
