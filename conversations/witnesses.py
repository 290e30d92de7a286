"""The visibility rule: which rows a speaker may know in a conversation."""

from typing import Any, NamedTuple, Self
from uuid import UUID

from django.db.models import Model, Q

from characters.models import Character

from .projects.models import PartitionedQuerySet

# The assistant's id in a `witnesses` array. The other values are character ids.
ASSISTANT_WITNESS = 0
WITNESSED_BY_ASSISTANT = Q(witnesses__overlap=[ASSISTANT_WITNESS])


def get_witness_id(speaker: Character | None) -> int:
    return speaker.pk if speaker else ASSISTANT_WITNESS


class VisibilityScope(NamedTuple):
    """One speaker in one conversation. `Conversation.get_visibility_scope` builds it."""

    owner_id: int
    chat: int
    family: UUID | None
    witness: int
    includes_other_chats: bool
    knows_user: bool  # The speaker shares the assistant's recall and, outside isolated projects, the profile.
    required_witnesses: list[int] | None = None  # If set, only rows that all of these witnessed are visible.
    partition_id: int | None = None


class WitnessedQuerySet[Row: Model](PartitionedQuerySet[Row]):
    """For any model with `owner`, `conversation` and `witnesses`. A row with no conversation is for all chats."""

    def witnessed_in(self, conversation_id: int, witness: int) -> Self:
        return self.filter(conversation=conversation_id, witnesses__contains=[witness])

    def witnessed_by_all(self, witnesses: list[int] | None) -> Self:
        """Keep the rows that every one of `witnesses` saw. None keeps all rows."""
        return self if witnesses is None else self.filter(witnesses__contains=witnesses)

    def visible_to(self, scope: VisibilityScope) -> Self:
        """Keep the rows that the speaker of `scope` may know. This is the only implementation of that rule."""
        rows = self.filter(owner=scope.owner_id).witnessed_by_all(scope.required_witnesses)
        is_local = Q(conversation=scope.chat, witnesses__contains=[scope.witness])
        if not scope.includes_other_chats:
            return rows.filter(is_local)
        rows = rows.in_partition(scope.partition_id)
        is_witnessed = Q(witnesses__overlap=[scope.witness])
        if scope.knows_user and scope.witness != ASSISTANT_WITNESS:
            is_witnessed |= WITNESSED_BY_ASSISTANT
        is_unshared = Q(remembers=False) | Q(isolated=True) | Q(pk=scope.chat)
        if scope.family is not None:
            is_unshared |= Q(family=scope.family)
        # Few conversations are unshared, so this subquery is faster than a join for each row.
        conversation_model: Any = self.model._meta.get_field("conversation").related_model
        unshared_chats = conversation_model.objects.filter(
            is_unshared, owner=scope.owner_id, partition=scope.partition_id
        )
        return rows.filter(is_witnessed, ~Q(conversation__in=unshared_chats) | is_local)
