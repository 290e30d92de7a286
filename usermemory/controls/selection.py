from collections.abc import Sequence

from django.db.models import QuerySet
from django.http import Http404

from conversations.models import Conversation, Message
from memoryproject.accounts.models import User


def select_messages(
    owner: User, conversations: Sequence[int] = (), first: int | None = None, last: int | None = None
) -> QuerySet[Message]:
    """Return the messages of `conversations` and of the chat ids from `first` to `last`. End users' are opt-in."""
    messages = Message.objects.for_user(owner)
    if conversations:
        if Conversation.objects.for_user(owner).filter(pk__in=conversations).count() != len(set(conversations)):
            raise Http404
        messages = messages.filter(conversation__in=conversations)
    else:
        messages = messages.filter(conversation__in=Conversation.objects.exclude_end_users(owner))
    bounds = {"conversation__gte": first, "conversation__lte": last}
    return messages.filter(**{name: value for name, value in bounds.items() if value is not None})
