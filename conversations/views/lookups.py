from contextlib import suppress

from django.shortcuts import get_object_or_404

from memoryproject.accounts.http import PageRequest

from ..models import Conversation, Message


def get_chat_or_404(request: PageRequest, pk: int) -> Conversation:
    return get_object_or_404(Conversation.objects.for_user(request.user), pk=pk)


def get_message_or_404(request: PageRequest, pk: int) -> Message:
    return get_object_or_404(Message.objects.for_user(request.user).select_related("current", "conversation"), pk=pk)


def get_integer_parameter(request: PageRequest, name: str) -> int | None:
    with suppress(KeyError, ValueError):
        return int(request.GET[name])
    return None
