"""Creating, changing, forking and deleting conversations."""

import copy
import uuid
from collections.abc import Sequence
from typing import Any

from django.contrib.postgres.functions import RandomUUID
from django.db import transaction
from django.db.models import Prefetch
from django.utils import timezone

from characters.actions.personas import get_default_persona
from characters.models import Character, Lorebook
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.errors import ConflictError

from ..models import Conversation, Member, Message, TitleJob, Version, Withdrawal
from ..projects.actions import move_conversation
from ..projects.lookup import refresh_project
from ..provenance.messages import sync_conversation_dependents
from ..signals import conversation_forked
from .history import MessageDraft, lock_conversation, store_messages
from .macros import build_greeting_drafts
from .messages import delete_messages, lock_message


@transaction.atomic
def create_conversation(
    owner: User,
    characters: Sequence[Character] = (),
    drafts: Sequence[MessageDraft] | None = None,
    lorebooks: Sequence[Lorebook] = (),
    **fields: Any,
) -> tuple[Conversation, list[Message]]:
    """Create a conversation whose messages are `drafts`, or the characters' greetings if `drafts` is None.

    With `characters`, `persona` defaults to the account's default. A `persona_id` (from a fork) is used even if None.
    """
    lock_account(owner.pk)
    if project := fields.get("project"):
        refresh_project(project)
    if characters and "persona_id" not in fields:
        fields["persona"] = fields.get("persona") or get_default_persona(owner.pk)
    conversation = Conversation.objects.create(owner=owner, **fields)
    characters = list(dict.fromkeys(characters))
    Member.objects.bulk_create(Member(conversation=conversation, character=character) for character in characters)
    conversation.lorebooks.add(*lorebooks)
    if drafts is None:
        drafts = build_greeting_drafts(conversation, characters)
    return conversation, store_messages(conversation, drafts)


@transaction.atomic
def change_conversation(conversation: Conversation, **fields: Any) -> Conversation:
    if "project" in fields:
        move_conversation(conversation, fields.pop("project"))
    was_shared = lock_conversation(conversation).memory == "on"
    if "lorebooks" in fields:
        conversation.lorebooks.set(fields.pop("lorebooks"))
    if fields.get("title", conversation.title) != conversation.title:
        fields["title_source"] = None
        TitleJob.objects.filter(conversation=conversation).delete()
    for name, value in fields.items():
        setattr(conversation, name, value)
    conversation.save()
    if was_shared != (conversation.memory == "on"):
        sync_conversation_dependents(conversation)
    return conversation


@transaction.atomic
def fork_conversation(message: Message) -> Conversation:
    """Copy the history up to `message` to a new conversation. Each copied version shares its original's `origin`."""
    original = lock_message(message).conversation
    history = original.messages.filter(position__lte=message.position)
    if history.filter(current__status=Version.Status.STREAMING).exists():
        raise ConflictError(
            "A reply is still being written. Wait for it, or stop it, and then fork.", code="reply_in_progress"
        )
    if original.family is None:
        original.family = uuid.uuid4()
        original.save(update_fields=["family"])
    finished_versions = Version.objects.exclude(status=Version.Status.STREAMING)
    finished_versions.filter(message__in=history, origin=None).update(origin=RandomUUID())

    member_indexes = {pk: index for index, pk in enumerate(original.character_ids)}
    witnesses = original.owner.characters.filter(pk__in=message.witnesses) or original.characters.all()
    members = sorted(witnesses, key=lambda witness: (member_indexes.get(witness.pk, len(member_indexes)), witness.pk))
    fields = {name: getattr(original, name) for name in Conversation.FORK_INHERITED_FIELDS}
    fork, _ = create_conversation(original.owner, members, [], list(original.lorebooks.all()), **fields)
    fork.members.filter(character__in=original.members.filter(muted=True).values("character")).update(muted=True)
    messages = list(history.order_by("position").prefetch_related(Prefetch("versions", finished_versions)))
    drafts = [_copy_message(original_message) for original_message in messages]
    copies = store_messages(fork, drafts)
    _copy_withdrawals(original, messages, drafts)
    fork.remembers, fork.updated_at = original.remembers, timezone.now()
    _copy_title(original, fork)
    fork.save()
    conversation_forked.send(Conversation, original=original, fork=fork, pairs=list(zip(messages, copies, strict=True)))
    return fork


def _copy_message(message: Message) -> MessageDraft:
    return MessageDraft(
        message.role,
        [copy.copy(version) for version in message.versions.all()],
        selected=message.current_index,
        created_at=message.created_at,
        witnesses=message.witnesses,
        hidden=message.hidden,
        forgotten=message.forgotten,
    )


def _copy_withdrawals(
    original: Conversation, messages: Sequence[Message], stored_drafts: Sequence[MessageDraft]
) -> None:
    version_ids: dict[int, int] = {}
    message_ids: dict[int, int] = {}
    for message, draft in zip(messages, stored_drafts, strict=True):
        message_ids[message.pk] = draft.versions[0].message_id
        version_ids |= {old.pk: new.pk for old, new in zip(message.versions.all(), draft.versions, strict=True)}
    withdrawals = Withdrawal.objects.filter(version__message__conversation=original)
    Withdrawal.objects.bulk_create(
        Withdrawal(
            version_id=version_ids[withdrawal.version_id],
            offsets=withdrawal.offsets,
            cause_message_id=message_ids.get(withdrawal.cause_message_id or 0, withdrawal.cause_message_id),
            cause_conversation_id=withdrawal.cause_conversation_id,
        )
        for withdrawal in withdrawals
        if withdrawal.version_id in version_ids
    )


def _copy_title(original: Conversation, fork: Conversation) -> None:
    if original.title_source_id:
        origin = Version.objects.filter(pk=original.title_source_id).values("origin")
        fork.title_source = Version.objects.filter(message__conversation=fork, origin__in=origin).first()
    if original.title and (fork.title_source or not original.title_source_id):
        fork.title = f"{original.title.removesuffix(' (fork)')[:193]} (fork)"


@transaction.atomic
def delete_conversation(conversation: Conversation, keep_diary: bool = False, include_copies: bool = False) -> None:
    lock_account(conversation.owner_id)
    delete_messages(conversation.owner_id, conversation.messages.all(), keep_diary, include_copies)
    Conversation.objects.filter(pk=conversation.pk).delete()
