"""Per-account rate limits and daily cost cap. State is in Postgres, so they apply while the broker is down."""

from datetime import datetime, timedelta
from decimal import Decimal

from django.conf import settings
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from memoryproject.core.errors import RateLimitError

from .errors import CostCapReachedError
from .models import AccountQuota, Usage

RATE_LIMIT_WINDOW = timedelta(minutes=1)


@transaction.atomic
def consume_reply_quota(owner_id: int) -> None:
    """Count one reply against the rate limit. Raise `RateLimitError` if the rate limit or the cost cap is reached."""
    # The row lock serializes concurrent replies, so that all of them are counted.
    quota, _ = AccountQuota.objects.select_for_update().get_or_create(owner_id=owner_id)
    _enforce_cost_cap(owner_id, _apply_default_cap(quota.daily_cost_cap))
    quota.recent_replies = _add_to_window(quota.recent_replies, settings.MAX_REPLIES_A_MINUTE, "replies")
    quota.save(update_fields=["recent_replies"])


@transaction.atomic
def consume_tool_call_quota(owner_id: int) -> None:
    """Count one tool call of an MCP client. Raise `RateLimitError` if the rate limit is reached."""
    quota, _ = AccountQuota.objects.select_for_update().get_or_create(owner_id=owner_id)
    quota.recent_tool_calls = _add_to_window(quota.recent_tool_calls, settings.MAX_MCP_CALLS_A_MINUTE, "tool calls")
    quota.save(update_fields=["recent_tool_calls"])


def _add_to_window(event_times: list[datetime], max_count: int, plural_noun: str) -> list[datetime]:
    """Return the `event_times` of the last minute and the present time, or raise if that exceeds `max_count`."""
    now = timezone.now()
    recent_times = [event_time for event_time in event_times if event_time > now - RATE_LIMIT_WINDOW]
    if len(recent_times) >= max_count:
        raise RateLimitError(
            f"You have reached the limit of {max_count} {plural_noun} a minute. Wait a moment, then try again.",
            code="rate_limited",
        )
    return [*recent_times, now]


def check_cost_cap(owner_id: int) -> None:
    _enforce_cost_cap(owner_id, get_daily_cost_cap(owner_id))


def _enforce_cost_cap(owner_id: int, cap: Decimal | None) -> None:
    if cap is not None and get_cost_today(owner_id) >= cap:
        raise CostCapReachedError(
            f"This account has reached its daily cost cap of ${cap.normalize():f}. "
            "It starts again at midnight UTC, or staff can raise it."
        )


def get_daily_cost_cap(owner_id: int) -> Decimal | None:
    account_cap = AccountQuota.objects.filter(owner_id=owner_id).values_list("daily_cost_cap", flat=True).first()
    return _apply_default_cap(account_cap)


def _apply_default_cap(account_cap: Decimal | None) -> Decimal | None:
    if account_cap is None and settings.DAILY_COST_CAP is not None:
        return Decimal(str(settings.DAILY_COST_CAP))
    return account_cap


def get_cost_today(owner_id: int) -> Decimal:
    """Return the account's cost in dollars since midnight UTC, excluding imported usage."""
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    usages = Usage.objects.filter(owner_id=owner_id, created_at__gte=midnight, imported=False)
    return usages.aggregate(cost=Sum("cost", default=0))["cost"]
