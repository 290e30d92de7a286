from django.conf import settings

from conversations.changes import Change, MessagesChanged
from conversations.models import Message
from conversations.signals import conversation_forked, saved_texts_requested
from memoryproject.core.jobs.queue import periodic_poll

from . import index, turns
from .actions import pin_if_requested
from .source import facts


def handle_messages_changed(event: MessagesChanged) -> None:
    message = event.finalized_message
    if event.change == Change.WITHDRAWN:
        turns.delete_revealing_facts(event.messages, event.removed)
    elif event.change.removes_text:
        if event.change == Change.FORGOTTEN and not event.keep_adopted:
            turns.delete_quoting_facts(event.owner_id, event.messages)
        elif event.change == Change.DELETED:
            turns.delete_redundant_copies(event.messages)
        turns.invalidate_facts(event.owner_id, event.messages)
    if not settings.MEMORY_ENABLED:
        return
    if message and not (message.is_excluded_from_memory or message.hidden):
        _process_message(message, is_new=True)
    elif event.change == Change.CHANGED:
        for changed_message in event.messages.filter(hidden=False).select_related("current", "owner"):
            if not changed_message.is_excluded_from_memory:
                _process_message(changed_message, is_new=False)
    if event.learn:
        turns.queue_history_turns(event.owner_id, event.messages)


def _process_message(message: Message, is_new: bool) -> None:
    if message.role == Message.Role.USER:
        pin_if_requested(message)
    facts.record_access(message.current)
    # Stored history is learned only on request, but a reply that is regenerated in it counts as new.
    is_regenerated = not is_new and message.current.generation and not message.current.origin
    if (is_new or is_regenerated) and not message.owner.learning_paused:
        turns.add_message_to_turn(message)


conversation_forked.connect(turns.copy_to_fork)
saved_texts_requested.connect(turns.list_saved_texts)
periodic_poll.connect(index.embed_stale_facts)
