"""Forgetting a fact or profile item: its source messages, and the replies that reveal it."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Q, QuerySet
from django.dispatch import Signal

from conversations.actions.messages import mark_forgotten
from conversations.changes import Change, MessagesChanged, publish_change
from conversations.models import Message, Version
from conversations.provenance.dependencies import find_derived_keys
from conversations.provenance.keys import SourceKind
from conversations.provenance.messages import filter_copies
from conversations.provenance.removals import Cause, Reach, Removal
from conversations.provenance.withdrawals import withdraw_dependents
from memoryproject.search.disclosure import RemovedText

# Sent with `owner_id`, `removed` (a RemovedText) and `version_ids`, the fact's sources, when its content is edited.
fact_corrected = Signal()


@dataclass(frozen=True)
class ForgottenMemory:
    owner_id: int
    texts: Collection[str]  # The memory's text and that of its duplicates.
    keys: Collection[int]
    version_ids: Collection[int]  # The source versions.


def forget_memory(memory: ForgottenMemory) -> None:
    """Forget the memory's source messages and withdraw the replies that reveal it.

    Other facts and profile items made from those messages stay, unless they restate it.
    """
    # Remember again on the first source message undoes these withdrawals.
    first_source = Message.objects.filter(versions__in=memory.version_ids).order_by("pk").first()
    reach, cause = build_reach(memory), Cause(first_source.pk if first_source else None)
    removals = [Removal(RemovedText(text, is_memory=True), reach, cause) for text in dict.fromkeys(memory.texts)]
    message_ids = mark_forgotten(memory.owner_id, _filter_source_turns(memory))
    withdraw_dependents(memory.owner_id, removals)
    if message_ids:
        messages = Message.objects.filter(pk__in=message_ids)
        publish_change(
            MessagesChanged(memory.owner_id, Change.WITHDRAWN, messages, removed=[removal.text for removal in removals])
        )


def _filter_source_turns(memory: ForgottenMemory) -> QuerySet[Message]:
    sources = Message.objects.filter(versions__in=memory.version_ids)
    in_turn = Q(pk__in=list(sources.values_list("pk", flat=True)))
    # A reply tends to repeat what it answers.
    for conversation_id, position in sources.filter(role=Message.Role.USER).values_list("conversation", "position"):
        in_turn |= Q(conversation=conversation_id, position=position + 1, role=Message.Role.ASSISTANT)
    return Message.objects.filter(in_turn)


def build_reach(memory: ForgottenMemory) -> Reach:
    sources = Version.objects.filter(pk__in=memory.version_ids)
    rows = list((sources | filter_copies(memory.owner_id, sources)).values_list("message", "message__conversation"))
    message_ids = {message_id for message_id, _ in rows}
    keys = {*memory.keys, *map(SourceKind.MESSAGE.build_key, message_ids)}
    keys.update(key for _, key in find_derived_keys(message_ids))
    # The whole chat, because the user may have mentioned it before the turn that it was learned from.
    return Reach(keys, {conversation_id: -1 for _, conversation_id in rows})
