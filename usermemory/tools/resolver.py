"""Resolves the references to messages that tool results quoted. A ref is a version id."""

from collections.abc import Collection
from typing import Literal

from conversations.actions.messages import forget_messages
from conversations.memory import MemoryDescription
from conversations.models import Conversation, Message, Version
from conversations.provenance.keys import SourceKind
from memoryproject.accounts.models import User


class ReadMessageResolver:
    name = "messages"
    title = "Messages that were looked up"
    slot: Literal["system", "turn"] = "turn"

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        messages = Message.objects.for_user(owner).filter_rememberable().filter(current__in=refs)
        messages_with_text = list(messages.select_related("current"))
        chats = Conversation.objects.with_labels().in_bulk({message.conversation_id for message in messages_with_text})
        return {
            message.current_id: _describe_message(message, chat)
            for message in messages_with_text
            if (chat := chats.get(message.conversation_id))
        }

    def forget_ref(self, owner: User, ref: int) -> None:
        forget_messages(owner.pk, Message.objects.for_user(owner).filter(current=ref))

    def resolve_keys(self, owner_id: int, refs: Collection[int]) -> dict[int, list[int]]:
        rows = Version.objects.filter(owner=owner_id, pk__in=refs).values_list("pk", "message")
        return {version_id: [SourceKind.MESSAGE.build_key(message_id)] for version_id, message_id in rows}


def _describe_message(message: Message, chat: Conversation) -> MemoryDescription:
    speaker = message.current.name or ("You" if message.role == Message.Role.USER else "Assistant")
    return MemoryDescription(
        f"{speaker}, in “{chat.label}”", message.current.content, message.get_absolute_url(), message.created_at
    )


read_messages = ReadMessageResolver()
