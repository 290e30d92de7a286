"""Chooses the digests and dated facts for a reply."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from django.db.models import F, Q, Value
from django.db.models.functions import Coalesce, NullIf
from django.db.models.lookups import LessThan
from django.utils import timezone

from conversations.memory import RetrievalContext
from memoryproject.search.text.dates import Period
from usermemory.facts.dates import build_overlap_condition
from usermemory.facts.listing import filter_period
from usermemory.facts.models import Fact
from usermemory.facts.states import FactState
from usermemory.service import SpeakerMemoryService

from .entries import DEFAULT_TOKENS, DigestEntry, load_entries
from .intents import Intent, detect_intents
from .models import Digest, DigestQuerySet
from .periods import find_period

RECENT_CHAT_COUNT = 3
# The latest digests among which the recent chats are sought. One chat may have many.
RECENT_CANDIDATE_COUNT = 100
DUE_SOON_COUNT, DUE_SOON_DAYS, OVERDUE_DAYS = 4, 14, 3
MAX_LOADED_PLANS, CANDIDATES_PER_PLAN = 200, 5
DETAILED_TOKENS, MIN_ENTRY_TOKENS = 300, 22
# For the date, title and speakers' names of one entry.
ENTRY_OVERHEAD_TOKENS = 28
# For a message that names a period but asks about something specific, which the message search answers.
MENTIONED_PERIOD_TOKENS, MENTIONED_PERIOD_FACT_COUNT = 250, 5
SHORT_CUE_CHARACTERS = 40  # Too short to name both a period and something specific.
RECAP_FACT_COUNT = 20
UNDATED_RECAP_COUNT = 15


class EntryGroup(NamedTuple):
    heading: str
    entries: Sequence[DigestEntry]  # Best first.
    entry_tokens: int
    omitted_count: int = 0


@dataclass(frozen=True)
class TimelineSelector:
    turn: RetrievalContext

    @cached_property
    def memory(self) -> SpeakerMemoryService:
        return SpeakerMemoryService(self.turn)

    @cached_property
    def now(self) -> datetime:
        return timezone.localtime(timezone=ZoneInfo(self.turn.owner.time_zone))

    @property
    def today(self) -> date:
        return self.now.date()

    @property
    def midnight(self) -> datetime:
        return self.now.replace(hour=0, minute=0, second=0, microsecond=0)

    @property
    def cue(self) -> str:
        return self.turn.recent_texts[-1] if self.turn.recent_texts else ""

    @cached_property
    def intents(self) -> list[Intent]:
        return detect_intents(self.cue, self.turn.prefetch.embeddings)

    @cached_property
    def period(self) -> Period | None:
        # In a question about plans, "in May" is the next May.
        if self.intents[:1] == [Intent.UPCOMING]:
            return None
        return find_period(self.cue, self.now, Intent.RECAP in self.intents)

    def select_recent_entries(self) -> list[DigestEntry]:
        """Return the latest digest of the last few other chats, as it was when this chat began today.

        Later messages and texts are ignored, so that the section stays cached. Removals still apply at once.
        """
        fields = ["pk", "conversation", "origin", "started_at", "created_at"]
        latest = self.memory.list_digests().order_by("-started_at", "-pk").values_list(*fields, named=True)
        rows, chat_id = list(latest[:RECENT_CANDIDATE_COUNT]), self.turn.conversation.pk
        own_rows = [row for row in rows if row.conversation == chat_id and row.started_at >= self.midnight]
        started_at = min([self.now, *(row.started_at for row in own_rows)])
        created_at = min([self.now, *(row.created_at for row in own_rows)])
        digest_ids, seen_keys = [], {chat_id}
        for row in rows:
            is_earlier = row.started_at <= started_at and row.created_at <= created_at
            keys = {row.conversation, row.origin} - {None}
            if is_earlier and seen_keys.isdisjoint(keys):
                digest_ids.append(row.pk)
                seen_keys |= keys
        if not digest_ids:
            return []
        digests = Digest.objects.filter_usable().filter(pk__in=digest_ids[:RECENT_CHAT_COUNT])
        turn_condition = self.memory.build_turn_condition() & Q(created_at__lte=started_at)
        return load_entries(digests.order_by("-started_at", "-pk"), turn_condition, written_before=started_at)

    def select_due_facts(self) -> list[FactState]:
        """Return the plans and events of the coming days that were known when this chat began today."""
        today, last_day = str(self.today), str(self.today + timedelta(DUE_SOON_DAYS))
        is_due = Q(type__in=Fact.PLAN_TYPES, due_date__range=(str(self.today - timedelta(OVERDUE_DAYS)), last_day))
        is_due |= Q(type=Fact.Type.EVENT, event_date__range=(today, last_day)) & ~Q(event_date="")
        # Far cheaper to build than the query that applies visibility, and usually empty.
        if not Fact.objects.filter(is_due, owner=self.turn.owner, partition=self.memory.partition_id).exists():
            return []
        own_digests = Digest.objects.filter(conversation=self.turn.conversation.pk, started_at__gte=self.midnight)
        started_at = min([self.now, *own_digests.values_list("started_at", flat=True)])
        return self._load_nearest_plans(is_due & Q(said_at__lt=started_at), DUE_SOON_COUNT)

    def _load_nearest_plans(self, condition: Q, count: int) -> list[FactState]:
        """Return the open plans and the events that match `condition`: those from today on, then the overdue ones."""
        facts: Any = self.memory.list_facts(include_hidden=True).filter(condition, closed_at=None)
        facts = facts.alias(day=Coalesce(NullIf("due_date", Value("")), "event_date"))
        # A month or a year sorts before its days, so it follows them too.
        facts = facts.alias(is_past=LessThan(F("day"), str(self.today))).order_by("is_past", "day", "-pk")
        # More are loaded than are needed, because a newer fact may have closed, replaced or repeated some.
        candidates = list(facts.defer("embedding", "signs", "terms")[: count * CANDIDATES_PER_PLAN])
        repeated_origins = {origin for fact in candidates for origin in fact.repeats}
        states = {
            state.fact.origin: state
            for state in self.memory.resolve_fact_states(candidates)
            if not (state.superseded_by or state.closed_by or state.fact.origin in repeated_origins)
        }
        return list(states.values())[:count]

    def select_entry_groups(self, token_budget: int) -> list[EntryGroup]:
        """Return the digests that the message asks for. Runs no query for any other message."""
        groups = []
        for intent in self.intents:
            if intent == Intent.FIRST:
                groups += self._select_first_entries()
            elif intent == Intent.RESUME and (group := self._select_subject_entries()):
                groups.append(group)
            elif intent in (Intent.LAST, Intent.RESUME) and not self.period:
                groups.append(EntryGroup("The latest earlier chat", self._load_latest(1), DETAILED_TOKENS))
        used_tokens = sum(len(group.entries) * (group.entry_tokens + ENTRY_OVERHEAD_TOKENS) for group in groups)
        remaining_tokens = max(token_budget - used_tokens, MENTIONED_PERIOD_TOKENS)
        if self.period:
            is_general = self.intents or len(self.cue) <= SHORT_CUE_CHARACTERS
            period_tokens = remaining_tokens if is_general else MENTIONED_PERIOD_TOKENS
            groups.append(self._select_period_entries(self.period, period_tokens))
        elif Intent.RECAP in self.intents:
            entries = self._load_latest(min(UNDATED_RECAP_COUNT, _count_fitting_entries(remaining_tokens)))
            groups.append(EntryGroup("The latest chats", entries, _divide_budget(remaining_tokens, len(entries))))
        return groups

    def _load(self, digests: DigestQuerySet) -> list[DigestEntry]:
        return load_entries(digests, self.memory.build_turn_condition())

    def _filter_earlier_digests(self) -> DigestQuerySet:
        digests = self.memory.list_digests().exclude_copies()
        return digests.exclude(conversation=self.turn.conversation.pk, started_at__gte=self.midnight)

    def _load_latest(self, count: int) -> list[DigestEntry]:
        digests = self._filter_earlier_digests().filter(started_at__lte=self.now)
        return self._load(digests.order_by("-ended_at", "-pk")[:count])

    def _select_first_entries(self) -> list[EntryGroup]:
        """Quote the turns even of a digest with a text, because the question is about the very first words."""
        digests = self.memory.list_digests().order_by("started_at", "pk")
        entries_by_heading = {"The first chat, from its first message": self._load(digests[:1])}
        if self.turn.window_start:
            own_digests = digests.filter(conversation=self.turn.conversation.pk)
            entries_by_heading["The start of this chat"] = self._load(own_digests[:1])
        return [
            EntryGroup(heading, [replace(entry, text="") for entry in entries], DETAILED_TOKENS)
            for heading, entries in entries_by_heading.items()
        ]

    def _select_subject_entries(self) -> EntryGroup | None:
        listings = self.memory.list_conversations(self.cue, limit=RECENT_CHAT_COUNT)
        entries = [listing.entries[-1] for listing in listings if listing.conversation_id != self.turn.conversation.pk]
        return EntryGroup("Where the chats on this subject stopped", entries, DEFAULT_TOKENS) if entries else None

    def _select_period_entries(self, period: Period, token_budget: int) -> EntryGroup:
        """Shorten the period's entries to fit `token_budget`. If there are still too many, take an even sample."""
        digests = self.memory.list_digests().exclude_copies().filter_by_period(period.start, period.end)
        digest_ids = list(digests.order_by("started_at", "pk").values_list("pk", flat=True))
        count = min(len(digest_ids), _count_fitting_entries(token_budget))
        sample_ids = [digest_ids[(2 * index + 1) * len(digest_ids) // (2 * count)] for index in range(count)]
        entries = self._load(Digest.objects.filter_usable().filter(pk__in=sample_ids).order_by("-started_at", "-pk"))
        first_day, last_day = _get_days(period)
        heading = f"Chats on {first_day}" if first_day == last_day else f"Chats from {first_day} to {last_day}"
        if count < len(digest_ids):
            heading += f" ({count} of {len(digest_ids)})"
        return EntryGroup(heading, entries, _divide_budget(token_budget, count), len(digest_ids) - count)

    def select_dated_facts(self) -> list[FactState]:
        """Return the plans or the period's facts that the message asks for, best first."""
        states = []
        for intent in self.intents:
            if intent == Intent.UPCOMING:
                is_upcoming = Q(type__in=Fact.PLAN_TYPES) & build_overlap_condition("due_date", self.today, None)
                is_upcoming |= Q(type=Fact.Type.EVENT) & build_overlap_condition("event_date", self.today, None)
                states += self._load_nearest_plans(is_upcoming, RECAP_FACT_COUNT)
            elif intent == Intent.UNFINISHED:
                plans = self.memory.find_open_plans(limit=MAX_LOADED_PLANS)[::-1]
                states += sorted(plans, key=lambda state: state.fact.due_date > self.today.isoformat())
        if self.period:
            states += self._select_period_facts(*_get_days(self.period))
        return list({state.fact.origin: state for state in states}.values())

    def _select_period_facts(self, first_day: date, last_day: date) -> list[FactState]:
        if Intent.RECAP not in self.intents:
            embedding = self.turn.prefetch.embeddings.get_embedding(self.cue)
            return self.memory.find_facts(
                self.cue,
                after=first_day,
                before=last_day,
                include_superseded=True,
                limit=MENTIONED_PERIOD_FACT_COUNT,
                vector=embedding.vector if embedding else None,
            )
        zone = ZoneInfo(self.turn.owner.time_zone)
        facts: Any = filter_period(self.memory.list_fact_history(), first_day, last_day, zone)
        # `origin` is random, which spreads equally important facts over the period.
        facts = facts.alias(is_undated=Q(event_date="")).order_by("is_undated", "-importance", "origin")
        return self.memory.resolve_fact_states(facts.defer("embedding", "signs", "terms")[:RECAP_FACT_COUNT])


def _get_days(period: Period) -> tuple[date, date]:
    return period.start.date(), (period.end - timedelta(microseconds=1)).date()


def _count_fitting_entries(token_budget: int) -> int:
    return max(token_budget // (MIN_ENTRY_TOKENS + ENTRY_OVERHEAD_TOKENS), 1)


def _divide_budget(token_budget: int, entry_count: int) -> int:
    return max(min(token_budget // max(entry_count, 1) - ENTRY_OVERHEAD_TOKENS, DETAILED_TOKENS), MIN_ENTRY_TOKENS)
