"""Appending messages to a conversation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from memoryproject.accounts.models import lock_account
from memoryproject.core.bulk import copy_rows, reserve_ids
from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ConflictError, TooLargeError

from ..changes import Change, MessagesChanged, publish_change
from ..models import Conversation, Message, Version
from ..witnesses import ASSISTANT_WITNESS


@dataclass
class MessageDraft:
    """A message to store, with its unsaved versions."""

    role: str
    versions: Sequence[Version]
    selected: int = 0
    created_at: datetime = field(default_factory=timezone.now)
    witnesses: list[int] | None = None  # None means the conversation's current members.
    hidden: bool = False
    forgotten: bool = False
    send_key: str = ""


def check_message_length(content: str) -> None:
    if len(content) > settings.MAX_MESSAGE_CHARACTERS:
        raise TooLargeError(
            f"This message has {len(content):,} characters; the limit is {settings.MAX_MESSAGE_CHARACTERS:,}.",
            code="message_too_long",
        )


def lock_conversation(conversation: Conversation) -> Conversation:
    """Take the account's lock, then refresh `conversation` in place and return it."""
    lock_account(conversation.owner_id)
    return refresh_or_raise(conversation, "This chat has been deleted.", Conversation.objects.select_related("owner"))


def publish_finalized(message: Message) -> None:
    messages = Message.objects.filter(pk=message.pk)
    publish_change(MessagesChanged(message.owner_id, Change.FINALIZED, messages, finalized_message=message))


@transaction.atomic
def store_messages(conversation: Conversation, drafts: Sequence[MessageDraft], learn: bool = False) -> list[Message]:
    """Append imported or copied history and publish IMPORTED. The query count is independent of `len(drafts)`."""
    for draft in drafts:
        for version in draft.versions:
            check_message_length(version.content)
    lock_account(conversation.owner_id)
    messages = append_messages(conversation, drafts)
    if messages:
        new_messages = conversation.messages.filter(position__gte=messages[0].position)
        publish_change(MessagesChanged(conversation.owner_id, Change.IMPORTED, new_messages, learn=learn))
    return messages


@transaction.atomic
def append_history(
    conversation: Conversation, drafts: Sequence[MessageDraft], learn: bool = False, key: str = ""
) -> tuple[list[Message], bool]:
    """Append turns that were generated elsewhere. Returns the messages, and whether `key` had stored them before."""
    lock_conversation(conversation)
    if key and (first := Message.objects.filter(owner=conversation.owner_id, send_key=key).first()):
        if first.conversation_id != conversation.pk:
            raise ConflictError("This Idempotency-Key was used in another chat.", code="idempotency_key_reused")
        return list(first.filter_self_and_later().order_by("position")[: len(drafts)]), True
    if Version.objects.filter(streaming_in=conversation).exists():
        raise ConflictError("A reply is still being written. Wait for it, or stop it.", code="reply_in_progress")
    for draft in drafts:
        draft.forgotten |= not conversation.include_memory
    drafts[0].send_key = key
    return store_messages(conversation, drafts, learn), False


def append_messages(
    conversation: Conversation, drafts: Sequence[MessageDraft], last_message: Message | None = None
) -> list[Message]:
    """Insert `drafts` after the last message. The caller holds the account's lock and publishes the change.

    A caller that has read `last_message` under that lock passes it to save a query.
    """
    if not drafts:
        return []
    first_position = last_message.position + 1 if last_message else get_next_position(conversation)
    get_default_witnesses = cache(lambda: conversation.character_ids or [ASSISTANT_WITNESS])
    versions = [version for draft in drafts for version in draft.versions]
    for version, pk in zip(versions, reserve_ids(Version, len(versions)), strict=True):
        version.pk = pk
    message_ids = reserve_ids(Message, len(drafts))
    messages = [
        Message(
            pk=pk,
            owner=conversation.owner,
            conversation=conversation,
            position=position,
            role=draft.role,
            current=draft.versions[draft.selected],
            witnesses=get_default_witnesses() if draft.witnesses is None else draft.witnesses,
            hidden=draft.hidden,
            forgotten=draft.forgotten or not conversation.remembers,
            send_key=draft.send_key,
            created_at=draft.created_at,
        )
        for position, (pk, draft) in enumerate(zip(message_ids, drafts, strict=True), first_position)
    ]
    for message, draft in zip(messages, drafts, strict=True):
        for version in draft.versions:
            version.message, version.owner_id = message, conversation.owner_id
    copy_rows(Message, messages)
    copy_rows(Version, versions)
    conversation.updated_at = min(drafts[-1].created_at, timezone.now())
    conversation.save(update_fields=["updated_at"])
    return messages


def get_next_position(conversation: Conversation) -> int:
    last_position = conversation.messages.order_by("-position").values_list("position", flat=True).first()
    return 0 if last_position is None else last_position + 1
