"""Listing an account's facts for its owner."""

from collections import defaultdict
from datetime import date, tzinfo
from uuid import UUID

from django.db.models import CharField, Value
from django.db.models.functions import Cast, Coalesce, NullIf, TruncDate

from memoryproject.accounts.models import User

from .dates import build_overlap_condition
from .models import Fact, FactQuerySet

_SCOPE_FIELDS = ["witnesses", "conversation", "conversation__family"]


def find_hidden_fact_ids(owner: User, partition_id: int | None) -> set[int]:
    """Return the ids of the facts that no prompt can contain, because all their witnesses know a newer fact."""
    facts = Fact.objects.for_user(owner).in_partition(partition_id)
    newer_rows = facts.exclude(hides=[]).values_list(
        "hides", "conversation__isolated", "conversation__remembers", *_SCOPE_FIELDS
    )
    newer_scopes: dict[UUID, list[tuple]] = defaultdict(list)
    for hides, isolated, remembers, *scope in newer_rows:
        for origin in hides:
            newer_scopes[origin].append((not isolated and remembers is not False, *scope))
    older_rows = facts.filter(facts.build_hidden_condition(facts)).values_list("pk", "origin", *_SCOPE_FIELDS)
    return {
        pk
        for pk, origin, witnesses, chat_id, family in older_rows
        if any(
            set(witnesses) <= set(newer_witnesses)
            and (chat_id == newer_chat_id or (is_shared and not (family and family == newer_family)))
            for is_shared, newer_witnesses, newer_chat_id, newer_family in newer_scopes[origin]
        )
    }


def filter_period(facts: FactQuerySet, after: date | None, before: date | None, zone: tzinfo) -> FactQuerySet:
    """Keep the facts whose `FactState.timeline_date` or end overlaps the days from `after` to `before`, inclusive."""
    facts = facts.alias(timeline_date=_build_timeline_date(zone))
    if not (after or before):
        return facts
    return facts.filter(
        build_overlap_condition("timeline_date", after, before) | build_overlap_condition("valid_until", after, before)
    )


def order_by_date(facts: FactQuerySet, zone: tzinfo) -> FactQuerySet:
    """Sort by `FactState.timeline_date`, the latest first."""
    return facts.order_by(_build_timeline_date(zone).desc(), "-pk")


def _build_timeline_date(zone: tzinfo) -> Coalesce:
    stated_dates = [NullIf(name, Value("")) for name in ("due_date", "event_date", "valid_from")]
    return Coalesce(*stated_dates, Cast(TruncDate("said_at", tzinfo=zone), CharField()))


def filter_facts(
    facts: FactQuerySet,
    message: int | None = None,
    conversation: int | None = None,
    character: int | None = None,
    type: str = "",
    tag: str = "",
    q: str = "",
) -> FactQuerySet:
    filters = {
        "reply": message,
        "conversation": conversation,
        "witnesses__contains": None if character is None else [character],
        "type": type or None,
        "tags__contains": [tag.lower()] if tag else None,
        "content__icontains": q or None,
    }
    facts = facts.filter(**{name: value for name, value in filters.items() if value is not None})
    return facts.exclude_copies().defer("embedding", "terms")
