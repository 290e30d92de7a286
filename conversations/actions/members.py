"""Managing the members of a conversation, and selecting the next speakers."""

from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.template.defaultfilters import pluralize

from characters.actions.personas import get_default_persona
from characters.models import Character
from characters.signals import character_deletion_planned
from memoryproject.accounts.models import User
from memoryproject.core.errors import ApplicationError, ConflictError

from ..models import Conversation, Member, Message
from ..prompt.chat_context import ChatContext
from ..speakers import SpeakerCandidate, select_speaker_ids
from ..witnesses import ASSISTANT_WITNESS, WITNESSED_BY_ASSISTANT
from .chats import delete_conversation
from .history import lock_conversation


@transaction.atomic
def add_member(conversation: Conversation, character: Character) -> Member:
    """Add `character`. An assistant chat that has no persona gets the account's default persona."""
    lock_conversation(conversation)
    if not (conversation.persona_id or conversation.members.exists() or is_role_play(conversation)):
        conversation.persona = get_default_persona(conversation.owner_id)
        conversation.save(update_fields=["persona"])
    return conversation.members.get_or_create(character=character)[0]


@transaction.atomic
def remove_member(member: Member) -> None:
    if not lock_conversation(member.conversation).members.exclude(pk=member.pk).exists():
        raise ApplicationError(
            "A chat keeps its last character. Add another first, or delete the chat.", code="last_member"
        )
    member.delete()


def mute_member(member: Member, muted: bool) -> Member:
    """Set `member.muted`. A muted member replies only on request, but still witnesses new messages."""
    member.muted = muted
    member.save(update_fields=["muted"])
    return member


def choose_speakers(
    chat_context: ChatContext, text: str, last_message: Message | None = None, is_requested: bool = False
) -> list[Character | None]:
    """Return the speakers who reply to `text`, in order. None stands for the assistant.

    With `is_requested`, the user requested one more reply, so one speaker is chosen even under manual order.
    A caller that has read the chat's `last_message` passes it to save a query.
    """
    conversation, members = chat_context.conversation, chat_context.members
    is_assistant_chat = last_message is not None and last_message.is_witnessed_by_assistant
    if not members and not is_assistant_chat and is_role_play(conversation):
        # A reply by the assistant would add the role-play to the assistant's memory and to the profile.
        raise ConflictError(
            "This chat's characters have been deleted. To go on, add a character under Chat settings.",
            code="no_members",
        )
    if len(members) < 2:
        return [*members] or [None]
    last_speaker_id = conversation.get_last_speaker_id()
    candidates = [
        SpeakerCandidate(member.pk, [member.name, member.nickname], member.pk in chat_context.muted_ids)
        for member in members
    ]
    speaker_ids = select_speaker_ids(candidates, conversation.order, text, last_speaker_id)
    if is_requested:
        # Members often mention their own name, which must not select the last speaker again.
        speaker_ids = [pk for pk in speaker_ids if pk != last_speaker_id][:1]
        speaker_ids = speaker_ids or select_speaker_ids(candidates, Conversation.Order.TURN, "", last_speaker_id)
    members_by_id = {member.pk: member for member in members}
    return [members_by_id[pk] for pk in speaker_ids]


def is_role_play(conversation: Conversation) -> bool:
    """Return whether `conversation` has messages and the assistant witnessed none of them."""
    newest_witnesses = conversation.messages.order_by("-position").values_list("witnesses", flat=True).first()
    if newest_witnesses is None or ASSISTANT_WITNESS in newest_witnesses:
        return False
    return not conversation.messages.filter(WITNESSED_BY_ASSISTANT).exists()


def _filter_sole_member_chats(character: Character) -> QuerySet[Conversation]:
    other_members = Member.objects.filter(conversation=OuterRef("pk")).exclude(character=character)
    return Conversation.objects.filter(~Exists(other_members), members__character=character)


def filter_one_to_one_chats(character: Character) -> QuerySet[Conversation]:
    """Return the chats whose only member is `character`, and in which nobody else has witnessed a message."""
    messages = Message.objects.filter(conversation=OuterRef("pk"))
    shared_messages = messages.exclude(witnesses__contained_by=[character.pk])
    return _filter_sole_member_chats(character).filter(~Exists(shared_messages))


@receiver(character_deletion_planned)
def describe_one_to_one_chats(character: Character, **kwargs: Any) -> str:
    chat_ids = list(filter_one_to_one_chats(character).values_list("pk", flat=True))
    if not chat_ids:
        return ""
    message_count = Message.objects.filter(conversation__in=chat_ids).count()
    return (
        f"{len(chat_ids):,} one-to-one chat{pluralize(len(chat_ids))}, "
        f"with {message_count:,} message{pluralize(message_count)}"
    )


@receiver(pre_delete, sender=Character)
def delete_one_to_one_chats(instance: Character, origin: Any = None, **kwargs: Any) -> None:
    """Delete the one-to-one chats of `instance`. Other chats stay, even if it was their last member."""
    if isinstance(origin, User) or getattr(origin, "model", None) is User:
        return
    for conversation in filter_one_to_one_chats(instance):
        delete_conversation(conversation)
    for conversation in _filter_sole_member_chats(instance).exclude(persona=None):
        if not is_role_play(conversation):
            # The assistant replies again, and must not treat the role-play's persona as the user.
            Conversation.objects.filter(pk=conversation.pk).update(persona=None)
