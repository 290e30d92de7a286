"""Keeps each chat's messages partitioned into digests. Callers hold the account's lock."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import copy
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from django.contrib.postgres.functions import RandomUUID
from django.db.models import Exists, OuterRef, Q, QuerySet

from conversations.models import Conversation, Message, Version
from memoryproject.accounts.models import User
from memoryproject.core.bulk import build_id_subquery

from .models import MAX_POSITION_COUNT, Digest, DigestQuerySet, filter_outer_sources

BATCH_SIZE = 1_000
RANGE_FIELDS = ["first_position", "last_position", "started_at", "ended_at"]
# An imported time in the year 1 or 9999 would overflow when it is converted to another time zone.
MIN_TIME, MAX_TIME = datetime(1900, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


def extend_segments(owner: User, conversation_ids: Collection[int]) -> list[Digest]:
    """Assign the messages that follow each chat's last digest to digests, and return those created or extended."""
    chat_ids, zone = build_id_subquery(conversation_ids), ZoneInfo(owner.time_zone)
    stored = Digest.objects.filter(conversation__in=chat_ids).order_by("conversation", "-last_position")
    last_digests = {digest.conversation_id: digest for digest in stored.distinct("conversation")}
    min_position = min((last_digests[pk].last_position if pk in last_digests else -1) for pk in conversation_ids)
    messages = Message.objects.filter(conversation__in=chat_ids, position__gt=min_position)
    # The next message deletes a reply that ended without text, publishes no change, and takes its position.
    messages = messages.exclude(~Q(current__status=Version.Status.COMPLETE), current__content="")
    rows = messages.order_by("conversation", "position").values_list(
        "conversation", "position", "witnesses", "created_at", "forgotten"
    )
    changed: list[Digest] = []
    mixed_chat_ids, partly_forgotten_chat_ids = set(), set()
    for chat_id, position, witnesses, created_at, is_forgotten in rows:
        digest, created_at = last_digests.get(chat_id), clamp_time(created_at)
        if digest and position <= digest.last_position:
            continue
        if digest and set(digest.witnesses) != set(witnesses):
            mixed_chat_ids.add(chat_id)
        if is_forgotten:
            partly_forgotten_chat_ids.add(chat_id)
        if not (digest and _can_extend(digest, position, witnesses, created_at.astimezone(zone).date(), zone)):
            digest = last_digests[chat_id] = Digest(
                owner=owner,
                conversation_id=chat_id,
                witnesses=witnesses,
                first_position=position,
                started_at=created_at,
                ended_at=created_at,
                hides_title=bool(digest and digest.hides_title),
            )
        digest.last_position = position
        digest.started_at, digest.ended_at = min(digest.started_at, created_at), max(digest.ended_at, created_at)
        if not changed or changed[-1] is not digest:
            changed.append(digest)
    Digest.objects.bulk_update([digest for digest in changed if digest.pk], RANGE_FIELDS, BATCH_SIZE)
    Digest.objects.bulk_create([digest for digest in changed if not digest.pk], BATCH_SIZE)
    update_has_sources(filter_by_ids([digest.pk for digest in changed]))
    if mixed_chat_ids:
        Digest.objects.filter(conversation__in=build_id_subquery(mixed_chat_ids)).update(hides_title=True)
    if partly_forgotten_chat_ids:
        hide_untraced_titles(Conversation.objects.filter(pk__in=build_id_subquery(partly_forgotten_chat_ids)))
    return changed


def _can_extend(digest: Digest, position: int, witnesses: list[int], day: date, zone: ZoneInfo) -> bool:
    is_sealed = digest.text or digest.forgotten or digest.origin
    return (
        not is_sealed
        and position - digest.first_position < MAX_POSITION_COUNT
        and witnesses == digest.witnesses
        and day == digest.started_at.astimezone(zone).date()
    )


def clamp_time(value: datetime) -> datetime:
    return min(max(value, MIN_TIME), MAX_TIME)


def filter_by_ids(digest_ids: Collection[int]) -> DigestQuerySet:
    return Digest.objects.filter(pk__in=build_id_subquery(digest_ids))


def filter_covering(owner_id: int, messages: QuerySet[Message]) -> DigestQuerySet:
    """Return the digests whose range contains one of `messages`."""
    covered_messages = messages.filter(
        conversation=OuterRef("conversation"), position__range=(OuterRef("first_position"), OuterRef("last_position"))
    )
    return Digest.objects.filter(
        Exists(covered_messages), owner=owner_id, conversation__in=messages.values("conversation")
    )


def update_has_sources(digests: DigestQuerySet) -> None:
    digests.update(has_sources=Exists(filter_outer_sources()))


def hide_untraced_titles(chats: QuerySet[Conversation]) -> None:
    """Stop using the typed or imported titles of `chats`. An automatic title is cleared with its source instead."""
    untraced_chats = chats.filter(title_source=None).exclude(title="")
    Digest.objects.filter(conversation__in=untraced_chats, hides_title=False).update(hides_title=True)


def shrink_segments(digests: Sequence[Digest], deleted_messages: QuerySet[Message]) -> None:
    """Fit each range to the messages that outlast `deleted_messages`, because new messages reuse deleted positions."""
    deleted_ids = set(deleted_messages.values_list("pk", flat=True))
    messages = Message.objects.filter(
        conversation__in=build_id_subquery({digest.conversation_id for digest in digests}),
        position__gte=min(digest.first_position for digest in digests),
        position__lte=max(digest.last_position for digest in digests),
    )
    times_by_chat: dict[int, dict[int, datetime]] = defaultdict(dict)
    for pk, chat_id, position, created_at in messages.values_list("pk", "conversation", "position", "created_at"):
        if pk not in deleted_ids:
            times_by_chat[chat_id][position] = clamp_time(created_at)
    retained, empty_ids = [], []
    for digest in digests:
        times = times_by_chat[digest.conversation_id]
        last_position = min(digest.last_position, digest.first_position + MAX_POSITION_COUNT - 1)
        if positions := [position for position in range(digest.first_position, last_position + 1) if position in times]:
            digest.first_position, digest.last_position = positions[0], positions[-1]
            retained_times = [times[position] for position in positions]
            digest.started_at, digest.ended_at = min(retained_times), max(retained_times)
            retained.append(digest)
        else:
            empty_ids.append(digest.pk)
    Digest.objects.bulk_update(retained, RANGE_FIELDS, BATCH_SIZE)
    filter_by_ids(empty_ids).delete()


def copy_to_fork(
    original: Conversation, fork: Conversation, pairs: Sequence[tuple[Message, Message]], **kwargs: object
) -> None:
    """Replace the fork's new digests with copies of the original's, which keeps their text and what was forgotten."""
    extend_segments(original.owner, [original.pk])
    fork.digests.all().delete()
    positions = [message.position for message, _ in pairs]
    digests = original.digests.filter(first_position__lte=positions[-1])
    digests.filter(origin=None).update(origin=RandomUUID())
    copies = []
    for digest in digests:
        first_index, end_index = (
            bisect_left(positions, digest.first_position),
            bisect_right(positions, digest.last_position),
        )
        if not (messages := [message_copy for _, message_copy in pairs[first_index:end_index]]):
            continue
        copies.append(digest_copy := copy(digest))
        digest_copy.pk, digest_copy.conversation = None, fork
        digest_copy.first_position, digest_copy.last_position = messages[0].position, messages[-1].position
        if digest.last_position > positions[-1]:
            digest_copy.text, digest_copy.written_at = "", None
            digest_copy.ended_at = clamp_time(max(message.created_at for message in messages))
    Digest.objects.bulk_create(copies, BATCH_SIZE)
    update_has_sources(Digest.objects.filter(conversation=fork))
