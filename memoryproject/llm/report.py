"""An account's usage, aggregated by day and purpose."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Count, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from . import limits
from .models import Usage

MEMORY_PURPOSES = {"facts", "profile", "summary", "digest", "diary", "forgetting"}
SUMMED_FIELDS = ("input_tokens", "cached_tokens", "output_tokens", "cost")


@dataclass(frozen=True)
class UsageTotal:
    purpose: str
    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: Decimal
    day: date | None = None

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class UsageReport:
    first_day: date
    last_day: date
    by_day: list[UsageTotal]
    by_purpose: list[UsageTotal]
    total: UsageTotal
    memory_share: float | None
    cache_hit_rate: float | None
    spent_today: Decimal
    daily_cost_cap: Decimal | None


def build_usage_report(owner_id: int, day_count: int) -> UsageReport:
    """Aggregate the last `day_count` days, including today, in the current time zone."""
    last_day = timezone.localdate()
    first_day = last_day - timedelta(days=day_count - 1)
    start_time = timezone.make_aware(datetime.combine(first_day, time()))
    rows = (
        Usage.objects.filter(owner_id=owner_id, created_at__gte=start_time)
        .values_list("purpose", TruncDate("created_at"))
        .annotate(Count("id"), *(Sum(field) for field in SUMMED_FIELDS))
        .order_by()
    )
    by_day = [UsageTotal(purpose, *sums, day=day) for purpose, day, *sums in rows]  # type: ignore[misc]
    by_day.sort(key=lambda row: (row.day, row.purpose))
    purposes = {row.purpose for row in by_day}
    by_purpose = [_sum_totals(by_day, purpose, {purpose}) for purpose in purposes]
    total = _sum_totals(by_purpose, "all", purposes)
    memory_total = _sum_totals(by_purpose, "memory", MEMORY_PURPOSES)
    reply_total = _sum_totals(by_purpose, "reply", {"reply"})
    return UsageReport(
        first_day=first_day,
        last_day=last_day,
        by_day=by_day,
        by_purpose=sorted(by_purpose, key=lambda row: (-row.cost, -row.total_tokens, row.purpose)),
        total=total,
        memory_share=float(memory_total.cost / total.cost) if total.cost else None,
        cache_hit_rate=reply_total.cached_tokens / reply_total.input_tokens if reply_total.input_tokens else None,
        spent_today=limits.get_cost_today(owner_id),
        daily_cost_cap=limits.get_daily_cost_cap(owner_id),
    )


def _sum_totals(rows: Iterable[UsageTotal], label: str, purposes: Container[str]) -> UsageTotal:
    selected_rows = [row for row in rows if row.purpose in purposes]
    sums: list[Any] = [sum(getattr(row, field) for row in selected_rows) for field in ("calls", *SUMMED_FIELDS)]
    return UsageTotal(label, *sums)
