"""An account's digests and dated facts as one list, newest first, for the Timeline page and its API route."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.db.models import F, Q
from django.utils import timezone

from conversations.models import Conversation
from usermemory.facts.dates import parse_partial_date
from usermemory.facts.listing import filter_period
from usermemory.facts.models import Fact
from usermemory.facts.states import describe_dates
from usermemory.service import MemoryService

from .entries import OWNER_LABELS, load_entries
from .models import Digest

MAX_OFFSET = 10_000_000
TEXT_TOKENS, TURN_TOKENS = 250, 120
IS_DATED = Q(type__in=[*Fact.PLAN_TYPES, Fact.Type.EVENT]) | ~Q(event_date="", valid_from="", due_date="")


@dataclass(frozen=True, kw_only=True)
class TimelineItem:
    first_day: date
    precision: str = "day"
    kind: str
    id: int  # The ref of a digest, or the id of a fact.
    title: str = ""
    text: str
    conversation_id: int | None
    message_id: int | None
    quotes_turns: bool = False  # A digest that has no text yet.
    notes: Sequence[str] = ()  # The dates and status of a fact.


def load_feed(
    memory: MemoryService, after: datetime | None, before: datetime | None, offset: int, limit: int
) -> tuple[list[TimelineItem], bool]:
    """Return `limit` items from `offset` on, and whether more follow. Only those items' text is read."""
    zone, end = ZoneInfo(memory.owner.time_zone), offset + limit
    digests = memory.list_digests().exclude_copies().filter_by_period(after, before).order_by("-started_at", "-pk")
    keys = [
        (started_at.astimezone(zone).date().isoformat(), False, pk)
        for pk, started_at in digests.values_list("pk", "started_at")[: end + 1]
    ]
    first_day = after.astimezone(zone).date() if after else None
    last_day = (before - timedelta(microseconds=1)).astimezone(zone).date() if before else None
    facts: Any = filter_period(memory.list_fact_history().filter(IS_DATED), first_day, last_day, zone)
    # Fork copies are dropped here, because `exclude_copies` would run the whole query twice.
    rows = facts.annotate(day=F("timeline_date")).order_by("-pk").values_list("origin", "day", "pk")
    keys += {origin: (day, True, pk) for origin, day, pk in rows}.values()
    keys.sort(key=lambda key: key[:2], reverse=True)
    page_keys = [(is_fact, pk) for _, is_fact, pk in keys[offset:end]]
    chat_items = _load_chat_items([pk for is_fact, pk in page_keys if not is_fact], zone)
    fact_items = _load_fact_items(memory, [pk for is_fact, pk in page_keys if is_fact], zone)
    items = [(fact_items if is_fact else chat_items).get(pk) for is_fact, pk in page_keys]
    return [item for item in items if item], len(keys) > end


def _load_chat_items(digest_ids: Sequence[int], zone: ZoneInfo) -> dict[int, TimelineItem]:
    entries = load_entries(Digest.objects.filter_usable().filter(pk__in=digest_ids))
    chats = (
        Conversation.objects.with_labels().only("title").in_bulk({entry.digest.conversation_id for entry in entries})
    )
    return {
        entry.digest.pk: TimelineItem(
            first_day=entry.digest.started_at.astimezone(zone).date(),
            kind="chat",
            id=entry.ref,
            title=chat.label,
            text=entry.format_text(None, TEXT_TOKENS if entry.text else TURN_TOKENS, OWNER_LABELS),
            conversation_id=chat.pk,
            message_id=entry.message_id,
            quotes_turns=not entry.text,
        )
        for entry in entries
        if (chat := chats.get(entry.digest.conversation_id))
    }


def _load_fact_items(memory: MemoryService, fact_ids: Sequence[int], zone: ZoneInfo) -> dict[int, TimelineItem]:
    states = memory.resolve_fact_states(Fact.objects.filter(pk__in=fact_ids).defer("embedding", "signs", "terms"))
    items, today = {}, timezone.localdate(timezone=zone)
    for state in states:
        fact, partial_date = state.fact, parse_partial_date(state.timeline_date)
        items[fact.pk] = TimelineItem(
            first_day=partial_date.first_day if partial_date else state.said_on,
            precision=partial_date.precision if partial_date else "day",
            kind="plan" if fact.is_plan else "event" if fact.type == Fact.Type.EVENT else "fact",
            id=fact.pk,
            text=fact.content,
            conversation_id=fact.conversation_id,
            message_id=fact.quoted_id,
            notes=describe_dates(state, today),
        )
    return items
