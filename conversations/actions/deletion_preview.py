"""The data for the confirmation dialog of a deletion."""

from dataclasses import dataclass

from django.db.models import QuerySet

from ..models import Conversation, Message, Version
from ..provenance import messages as provenance
from ..provenance.withdrawals import count_withdrawals
from ..signals import deletion_planned


@dataclass(frozen=True)
class DeletionPreview:
    retainable_dependents: list[str]  # Descriptions, such as "2 diary entries", of what the owner may choose to keep.
    withdrawn_count: int  # The number of replies that would leave memory but stay readable.
    copy_conversations: list[Conversation]  # The forks that have a copy.


def preview_deletion(owner_id: int, messages: QuerySet[Message], version: Version | None = None) -> DeletionPreview:
    """Describe the effects of deleting `messages`, or only `version` of the one message if it is given."""
    versions = Version.objects.filter(pk=version.pk) if version else Version.objects.filter(message__in=messages)
    surviving_copies = provenance.find_surviving_copies(owner_id, versions)
    removals = provenance.build_deletion_removals(owner_id, versions, surviving_copies)
    copies = provenance.filter_copies(owner_id, versions)
    fork_ids = set(copies.values_list("message__conversation", flat=True).distinct())
    fork_ids.difference_update(messages.values_list("conversation", flat=True).distinct())
    responses = deletion_planned.send(Message, messages=messages, version=version)
    return DeletionPreview(
        retainable_dependents=[description for _, description in responses if description],
        withdrawn_count=count_withdrawals(owner_id, removals, excluded=messages),
        copy_conversations=list(Conversation.objects.filter(pk__in=fork_ids).with_labels().order_by("pk")),
    )
