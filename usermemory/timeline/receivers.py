from django.conf import settings

from conversations.changes import Change, MessagesChanged
from conversations.models import Message
from conversations.signals import conversation_forked
from memoryproject.accounts.models import User

from . import actions, segments
from .models import Digest


def handle_messages_changed(event: MessagesChanged) -> None:
    if message := event.finalized_message:
        # A reply is waiting for this transaction, and extends the digest when it ends. In a group, none may follow.
        if message.role != Message.Role.USER or message.has_multiple_witnesses:
            _handle_finalized(event, message)
        return
    if event.change.removes_text:
        actions.invalidate_digests(event)
    if event.change in (Change.IMPORTED, Change.CHANGED):  # A reply that failed gets its first text by a change.
        chat_ids = list(event.messages.order_by().values_list("conversation", flat=True).distinct())
        owner = User.objects.get(pk=event.owner_id)
        digests = segments.extend_segments(owner, chat_ids) if chat_ids else []
        if event.change == Change.CHANGED or event.learn:
            _schedule_if_learning(owner, digests)


def _handle_finalized(event: MessagesChanged, message: Message) -> None:
    digests = segments.extend_segments(message.owner, [message.conversation_id])
    if not digests:  # The reply joined a segment while it streamed.
        digests = list(segments.filter_covering(event.owner_id, event.messages))
        segments.update_has_sources(segments.filter_by_ids([digest.pk for digest in digests]))
    if not message.is_forgotten:
        _schedule_if_learning(message.owner, digests)


def _schedule_if_learning(owner: User, digests: list[Digest]) -> None:
    if settings.MEMORY_ENABLED and not owner.learning_paused:
        actions.schedule_digests(owner.pk, digests)


conversation_forked.connect(segments.copy_to_fork)
