from django.db.models import Q

from conversations.changes import Change, MessagesChanged
from conversations.models import Conversation, Message
from conversations.signals import conversation_forked

from . import actions


def handle_messages_changed(event: MessagesChanged) -> None:
    message = event.finalized_message
    if event.change.removes_text:
        actions.invalidate_parts(event.owner_id, event.messages)
    # Storing a reply moves the window, and plans its next move.
    if event.change == Change.CHANGED or (message and message.role == Message.Role.ASSISTANT):
        planned_chat_ids = event.messages.filter(current__generation__next_start__gt=0).values("conversation")
        chats = Conversation.objects.filter(pk__in=event.messages.values("conversation"))
        for chat in chats.filter(Q(window_start__gt=0) | Q(pk__in=planned_chat_ids)):
            actions.request_summary(chat)


conversation_forked.connect(actions.copy_to_fork)
