"""The removals that follow from the state of messages, and from deleting them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import groupby
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.db.models import F, Max, Q, QuerySet

from memoryproject.core.bulk import build_id_subquery
from memoryproject.search.disclosure import RemovedText

from ..changes import SurvivingCopy
from ..models import Conversation, Message, Version, Withdrawal
from ..signals import versions_deleting
from .dependencies import add_dependencies, find_dependents, find_derived_keys
from .keys import SourceKind
from .partitions import build_crossing_removals
from .removals import Cause, Reach, Removal
from .traversal import list_candidates
from .withdrawals import lift_withdrawals, withdraw_dependents


def sync_dependents(owner_id: int, message_ids: Collection[int]) -> None:
    """Withdraw and restore the dependents of these messages to match the messages' present state."""
    retained = Message.objects.filter(
        pk__in=build_id_subquery(message_ids), hidden=False, forgotten=False, current__forgotten=False
    )
    lifted = Withdrawal.objects.filter(cause_message__in=retained)
    withdraw_dependents(owner_id, build_state_removals(owner_id, message_ids), lifted)


def build_state_removals(owner_id: int, message_ids: Collection[int]) -> list[Removal]:
    """Return a removal for each version of these messages that is not in memory."""
    reaches = _build_reaches(message_ids)
    for message_id, key in find_derived_keys(message_ids):
        reaches[message_id].keys.add(key)
    for message_id, copy_ids in _find_outdated_copies(owner_id, message_ids).items():
        reaches[message_id].copy_message_ids = copy_ids
    removals = []
    for message, versions in _load_versions(_filter_with_dependents(owner_id, reaches)):
        [current] = [version for version in versions if version.pk == message.current_id]
        # A withdrawn version passes on only the text that withdrew it, so it does not count as removed here.
        is_retained = not (message.hidden or message.forgotten or current.forgotten)
        for version in versions:
            if version.content and version.streaming_in_id is None and not (is_retained and version == current):
                text = RemovedText(version.content, retained=current.content if is_retained else "")
                written_at = None if version == versions[0] else version.saved_at
                removals.append(Removal(text, reaches[message.pk], Cause(message.pk), written_at))
    return removals


def detach_dependents(owner_id: int, versions: QuerySet[Version], keep_diary: bool) -> list[SurvivingCopy]:
    """Withdraw the dependents of `versions`, which are about to be deleted, or move them to the surviving copies."""
    # Editing or hiding a message withdrew its copies. Deleting it must not make that permanent.
    of_copies = Withdrawal.objects.filter(
        cause_message__current__in=versions, version__origin=F("cause_message__versions__origin")
    )
    if cause_ids := set(of_copies.values_list("cause_message", flat=True)):
        lift_withdrawals(owner_id, Withdrawal.objects.filter(cause_message__in=cause_ids))
    surviving_copies = find_surviving_copies(owner_id, versions)
    _transfer_dependents(owner_id, surviving_copies)
    removals = build_deletion_removals(owner_id, versions, surviving_copies)
    if not keep_diary:
        responses: list[tuple[object, Any]] = list(versions_deleting.send(Version, versions=versions))
        removals += [removal for _, receiver_removals in responses for removal in receiver_removals]
    withdraw_dependents(owner_id, removals)
    return surviving_copies


def build_deletion_removals(
    owner_id: int, versions: QuerySet[Version], surviving_copies: Collection[SurvivingCopy]
) -> list[Removal]:
    """Return a removal for each of the `versions`, which are about to be deleted, unless a copy stays in memory."""
    rows = list(versions.order_by().values_list("pk", "message"))
    surviving = {copy.version_id for copy in surviving_copies}
    deleted_ids = {version_id for version_id, _ in rows}
    reaches = _build_reaches({message_id for version_id, message_id in rows if version_id not in surviving})
    removals = []
    deleted_messages = Message.objects.filter(current__in=versions)
    for message, message_versions in _load_versions(_filter_with_dependents(owner_id, reaches, deleted_messages)):
        retained = "\n".join(
            version.content
            for version in message_versions
            if version.pk in surviving or (version.pk == message.current_id and version.pk not in deleted_ids)
        )
        for version in message_versions:
            if version.pk in deleted_ids and version.pk not in surviving:
                written_at = None if version == message_versions[0] else version.saved_at
                text = RemovedText(version.content, retained)
                removals.append(Removal(text, reaches[message.pk], written_at=written_at))
    return removals


def sync_conversation_dependents(conversation: Conversation) -> None:
    """Withdraw what other chats repeated of a chat that is closed to them, or restore that once it is open again.

    Its own replies are withdrawn for as long as they reveal a memory that is now in another partition.
    """
    removals = build_crossing_removals(conversation)
    if conversation.memory != "on":
        message_ids = conversation.messages.values_list("pk", flat=True)
        reaches = {pk: Reach({SourceKind.MESSAGE.build_key(pk)}) for pk in message_ids}
        for message, versions in _load_versions(_filter_with_dependents(conversation.owner_id, reaches)):
            text = RemovedText(next(version.content for version in versions if version.pk == message.current_id))
            cause = Cause(conversation_id=conversation.pk)
            removals.append(Removal(text, reaches[message.pk], cause, exempt_conversation_id=conversation.pk))
    withdraw_dependents(conversation.owner_id, removals, Withdrawal.objects.filter(cause_conversation=conversation))


def filter_copies(owner_id: int, versions: QuerySet[Version]) -> QuerySet[Version]:
    """Return the versions that share an origin with `versions`, which includes those themselves."""
    # Fetched first: just after a fork, Postgres takes origins to be rare and would compare each with all.
    origins = set(versions.filter(origin__isnull=False).order_by().values_list("origin", flat=True))
    return Version.objects.filter(origin__in=origins, owner=owner_id).order_by()


def find_surviving_copies(owner_id: int, versions: QuerySet[Version]) -> list[SurvivingCopy]:
    rows = list(versions.filter(origin__isnull=False).order_by().values_list("message", "pk", "origin"))
    if not rows:
        return []
    deleted_ids = {version_id for _, version_id, _ in rows}
    in_memory = Message.objects.filter_rememberable().filter(current__in=filter_copies(owner_id, versions))
    copies: dict[UUID | None, tuple[int, int]] = {
        origin: (message_id, version_id)
        for origin, message_id, version_id in in_memory.values_list("current__origin", "pk", "current")
        if version_id not in deleted_ids
    }
    return [SurvivingCopy(message_id, pk, *copies[origin]) for message_id, pk, origin in rows if origin in copies]


def _transfer_dependents(owner_id: int, copies: Collection[SurvivingCopy]) -> None:
    """Make the dependents of each deleted message depend on its surviving copy."""
    copy_keys = {copy.message_id: SourceKind.MESSAGE.build_key(copy.copy_message_id) for copy in copies}
    keys_by_version = defaultdict(list)
    for candidate, message_id in list_candidates(owner_id, _build_reaches(copy_keys)):
        keys_by_version[candidate.version_id].append(copy_keys[message_id])
    add_dependencies(keys_by_version)


def _build_reaches(message_ids: Collection[int]) -> dict[int, Reach]:
    rows = Message.objects.filter(pk__in=build_id_subquery(message_ids)).values_list("pk", "conversation", "position")
    return {pk: Reach({SourceKind.MESSAGE.build_key(pk)}, {chat_id: position}) for pk, chat_id, position in rows}


def _find_outdated_copies(owner_id: int, message_ids: Collection[int]) -> dict[int, set[int]]:
    """Map each of these messages that is hidden or edited to the messages that are its fork copies.

    A regenerated reply is not included: trying another reply in a fork says nothing against the original.
    """
    is_outdated = Q(message__hidden=True) | Q(message__current__edited=True)
    outdated = Version.objects.filter(is_outdated, message__in=build_id_subquery(message_ids), origin__isnull=False)
    rows = list(outdated.values_list("message", "origin"))
    message_ids_by_origin = defaultdict(set)
    for origin, message_id in filter_copies(owner_id, outdated).values_list("origin", "message") if rows else []:
        message_ids_by_origin[origin].add(message_id)
    copy_ids: dict[int, set[int]] = defaultdict(set)
    for message_id, origin in rows:
        copy_ids[message_id] |= message_ids_by_origin[origin] - {message_id}
    return copy_ids


def _filter_with_dependents(
    owner_id: int, reaches: Mapping[int, Reach], deleted: QuerySet[Message] | None = None
) -> list[int]:
    """Return the ids of the messages that have a dependent, so that a large removal reads only their text.

    Empties the `positions` of each reach after which its chat has no reply, other than those in `deleted`.
    """
    keys = {key for reach in reaches.values() for key in reach.keys}
    used_keys = set().union(*find_dependents(owner_id, keys).values())
    positions = [item for reach in reaches.values() for item in reach.positions.items()]
    replies = Message.objects.filter(
        conversation__in={conversation_id for conversation_id, _ in positions},
        position__gt=min((position for _, position in positions), default=0),
        role=Message.Role.ASSISTANT,
        forgotten=False,
    )
    if deleted is not None:
        replies = replies.exclude(pk__in=deleted)
    last_positions = dict(replies.values_list("conversation").annotate(Max("position")))
    for reach in reaches.values():
        reach.positions = {
            conversation_id: position
            for conversation_id, position in reach.positions.items()
            if position < last_positions.get(conversation_id, 0)
        }
    return [
        message_id
        for message_id, reach in reaches.items()
        if reach.positions or reach.copy_message_ids or not used_keys.isdisjoint(reach.keys)
    ]


def _load_versions(message_ids: Collection[int]) -> list[tuple[Message, list[Version]]]:
    if not message_ids:
        return []
    versions = Version.objects.filter(message__in=build_id_subquery(message_ids)).select_related("message")
    ordered = versions.defer("generation", "dependencies").order_by("message", "pk")
    return [(message, list(group)) for message, group in groupby(ordered, attrgetter("message"))]
