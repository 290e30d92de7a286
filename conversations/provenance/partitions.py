"""The removals for replies that recalled a memory which is now in another partition."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from memoryproject.core.bulk import build_id_subquery
from memoryproject.search.disclosure import RemovedText

from ..models import Conversation, Message, Version
from ..signals import foreign_texts_requested
from .keys import SourceKind
from .removals import Cause, Reach, Removal


def build_crossing_removals(conversation: Conversation) -> list[Removal]:
    """Return a removal for each source outside the partition of `conversation` that one of its replies recalled."""
    versions = Version.objects.filter(message__conversation=conversation, dependencies__len__gt=0).order_by()
    version_ids_by_key = defaultdict(set)
    for version_id, keys in versions.values_list("pk", "dependencies"):
        for key in keys or ():
            version_ids_by_key[key].add(version_id)
    if not version_ids_by_key:
        return []
    cause = Cause(conversation_id=conversation.pk)
    return [
        Removal(text, Reach(version_ids=version_ids_by_key[key]), cause)
        for key, text in _find_foreign_texts(conversation, version_ids_by_key)
    ]


def _find_foreign_texts(conversation: Conversation, keys: Collection[int]) -> Iterator[tuple[int, RemovedText]]:
    owner_id, partition_id = conversation.owner_id, conversation.partition_id
    messages = Message.objects.filter(owner=owner_id, pk__in=build_id_subquery(SourceKind.MESSAGE.select_ids(keys)))
    for pk, content in messages.exclude(conversation__partition=partition_id).values_list("pk", "current__content"):
        yield SourceKind.MESSAGE.build_key(pk), RemovedText(content)
    responses: list[tuple[object, Any]] = list(
        foreign_texts_requested.send(Conversation, owner_id=owner_id, partition_id=partition_id, keys=keys)
    )
    for _, pairs in responses:
        yield from pairs
