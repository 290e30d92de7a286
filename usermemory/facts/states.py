"""Whether a fact still holds and whether a plan is open, and the text that says so.

Both are derived from the newer facts that the reader may know, so deleting a newer fact undoes its effect.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, tzinfo
from uuid import UUID

from django.db.models import Q, Value

from memoryproject.core.bulk import format_array_literal

from .dates import format_partial_date, is_before
from .models import Fact, FactQuerySet


@dataclass(frozen=True)
class FactState:
    fact: Fact
    zone: tzinfo  # The owner's.
    superseded_by: Fact | None = None  # The first fact that contradicts it.
    closed_by: Fact | None = None  # The first fact that reports this plan as done or cancelled.

    @property
    def said_on(self) -> date:
        return self.fact.said_at.astimezone(self.zone).date()

    @property
    def valid_until(self) -> str:
        """The partial date on which it ended or will end: as stated, or else when its successor began."""
        stated_end, successor = self.fact.valid_until, self.superseded_by
        end = self._get_start(successor) if successor and self.fact.origin not in successor.corrects else ""
        return end if not stated_end or is_before(end, stated_end) else stated_end

    @property
    def closed_on(self) -> str:
        if self.fact.closed_at:
            return self.fact.closed_at.astimezone(self.zone).date().isoformat()
        return self._get_start(self.closed_by) if self.closed_by else ""

    @property
    def is_current(self) -> bool:
        return not (self.closed_on or self.superseded_by)

    @property
    def is_open(self) -> bool:
        return self.fact.is_plan and self.is_current

    @property
    def timeline_date(self) -> str:
        """The partial date under which a timeline lists it."""
        return self.fact.due_date or self.fact.event_date or self.fact.valid_from or self.said_on.isoformat()

    def _get_start(self, newer: Fact) -> str:
        stated_start = newer.valid_from or newer.event_date
        return stated_start or newer.said_at.astimezone(self.zone).date().isoformat()


def build_successor_condition(origins: list[UUID]) -> Q:
    """Match the facts that hide or close one of `origins`. The inequalities select the partial indexes."""
    # One parameter, because the ORM would build an expression for each item of a list.
    array = Value(format_array_literal(origins))
    return (~Q(hides=[]) & Q(hides__overlap=array)) | (~Q(closes=[]) & Q(closes__overlap=array))


def resolve_states(
    facts: Iterable[Fact], known_facts: FactQuerySet, zone: tzinfo, hidden_ids: Collection[int] | None = None
) -> list[FactState]:
    """Return the state of each of `facts`, given `known_facts`, which must include the hidden ones.

    If `hidden_ids` is given, only those facts can be superseded.
    """
    facts = list(facts)
    if not (origins := [fact.origin for fact in facts]):
        return []
    newer_facts = known_facts.filter(build_successor_condition(origins))
    successors: dict[UUID, Fact] = {}
    closers: dict[UUID, Fact] = {}
    for newer in newer_facts.defer("embedding", "signs", "quote").order_by("said_at", "pk"):
        for origin in set(newer.hides) - set(newer.repeats):
            successors.setdefault(origin, newer)
        for origin in newer.closes:
            closers.setdefault(origin, newer)
    states = []
    for fact in facts:
        is_replaceable = fact.is_replaceable and (hidden_ids is None or fact.pk in hidden_ids)
        successor = successors.get(fact.origin) if is_replaceable else None
        states.append(FactState(fact, zone, successor, closers.get(fact.origin) if fact.is_plan else None))
    return states


def describe_dates(state: FactState, today: date) -> list[str]:
    """Return phrases for the dates and the status of a fact, such as "since March 2026" and "open"."""
    fact, phrases = state.fact, []
    if fact.event_date:
        phrases.append(f"date: {format_partial_date(fact.event_date)}")
    if fact.valid_from:
        phrases.append(f"since {format_partial_date(fact.valid_from)}")
    if fact.due_date:
        phrases.append(f"due {format_partial_date(fact.due_date)}")
    if state.closed_on:
        phrases.append(f"closed {format_partial_date(state.closed_on)}")
    elif state.is_open:
        phrases.append("overdue, not reported done" if is_before(fact.due_date, today.isoformat()) else "open")
    if state.valid_until:
        phrases.append(f"until {format_partial_date(state.valid_until)}")
    return phrases


def has_ended(state: FactState, today: date) -> bool:
    """Return whether a fact was true once and is not now. An event or plan stays true after its last day."""
    if state.superseded_by:
        # A change that was announced ahead of time leaves the older fact true until then.
        return not is_before(today.isoformat(), state.valid_until) or state.fact.is_plan
    is_state = state.fact.type != Fact.Type.EVENT and not state.fact.is_plan
    return is_state and is_before(state.valid_until, today.isoformat())


def format_fact(state: FactState, today: date, attribution: str = "The user said") -> str:
    """Return one line with a fact's text, dates and status. The caller redacts it and escapes it for a prompt."""
    fact = state.fact
    text = f'{attribution}: "{fact.content}"' if fact.verbatim else fact.content
    prefix = "No longer true: " if has_ended(state, today) else ""
    phrases = [*describe_dates(state, today), f"said {format_partial_date(state.said_on.isoformat())}"]
    return f"{prefix}{text} ({'; '.join(phrases)})"
