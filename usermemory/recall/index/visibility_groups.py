"""Maintains the passage count of each visibility group. Callers hold the account's lock."""

from collections import Counter
from collections.abc import Mapping, Sequence

from django.db.models import F, Q

from conversations.models import Message
from conversations.witnesses import ASSISTANT_WITNESS

from ..models import Page, SearchIndex, VisibilityGroup

type GroupKey = tuple[int | None, tuple[int, ...]]  # (conversation id, witnesses)


def get_group_key(source: Message | Page) -> GroupKey:
    if isinstance(source, Message):
        return source.conversation_id, tuple(source.witnesses)
    conversation_id = source.document.conversation_id
    return conversation_id, () if conversation_id else (ASSISTANT_WITNESS,)


def assign_groups(search_index: SearchIndex, keys: Sequence[GroupKey]) -> list[int]:
    """Count one new passage for each of `keys`, creating groups as needed, and return each key's group number."""
    if not keys:
        return []
    counts = Counter(keys)
    groups = search_index.groups.filter(Q(conversation__in={key[0] for key in counts}) | Q(conversation=None))
    numbers = {(group.conversation_id, tuple(group.witnesses)): group.number for group in groups}
    if new_keys := [key for key in counts if key not in numbers]:
        search_index.refresh_from_db(fields=["last_group_number"])
        numbers |= {key: number for number, key in enumerate(new_keys, search_index.last_group_number + 1)}
        search_index.last_group_number += len(new_keys)
        search_index.save(update_fields=["last_group_number"])
        shared_fields = {"search_index": search_index, "owner_id": search_index.owner_id}
        VisibilityGroup.objects.bulk_create(
            VisibilityGroup(conversation_id=key[0], witnesses=key[1], number=numbers[key], **shared_fields)
            for key in new_keys
        )
    resize_groups(search_index, {numbers[key]: count for key, count in counts.items()})
    return [numbers[key] for key in keys]


def resize_groups(search_index: SearchIndex, deltas: Mapping[int, int]) -> None:
    """Add `deltas`, which are keyed by group number, to the groups' sizes, and delete the groups that are empty."""
    # One UPDATE per distinct delta. Even a large import has few of those.
    for delta in set(deltas.values()):
        numbers = [number for number in deltas if deltas[number] == delta]
        search_index.groups.filter(number__in=numbers).update(size=F("size") + delta)
    if min(deltas.values()) < 0:
        search_index.groups.filter(size=0).delete()
    SearchIndex.objects.filter(pk=search_index.pk).update(size=F("size") + sum(deltas.values()))
