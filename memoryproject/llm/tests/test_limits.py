from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import time_machine

from memoryproject.core.database import call_and_release_connection
from memoryproject.core.errors import RateLimitError
from memoryproject.llm.limits import consume_reply_quota
from memoryproject.llm.models import AccountQuota, Usage
from tests.support.refusals import expect_refusal

from .helpers import request_output

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)


def is_reply_allowed(user):
    try:
        call_and_release_connection(consume_reply_quota, user.pk)
    except RateLimitError:
        return False
    return True


def test_rate_limit_allows_sixty_concurrent_replies_per_sliding_minute(user, stranger):
    with time_machine.travel(NOON, tick=False) as clock, ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(is_reply_allowed, [user] * 20)) == 20
        clock.shift(40)
        assert sum(pool.map(is_reply_allowed, [user] * 50)) == 40
        assert is_reply_allowed(stranger)
        clock.shift(21)
        assert sum(pool.map(is_reply_allowed, [user] * 50)) == 20
    assert len(AccountQuota.objects.get(owner=user).recent_replies) == 60


def test_cost_cap_blocks_calls_until_midnight(model, user, stranger, settings):
    settings.DAILY_COST_CAP = 0.5
    with time_machine.travel(NOON) as clock:
        Usage.objects.create(owner=user, purpose="reply", cost="0.5")
        assert (is_reply_allowed(user), is_reply_allowed(stranger)) == (False, True)
        with expect_refusal("cost_cap_reached", RateLimitError, match=r"\$0\.5\."):
            request_output(user)
        assert model.requests == []
        clock.shift(timedelta(hours=12))
        assert is_reply_allowed(user)


def test_account_cap_overrides_default_cap(user, settings):
    settings.DAILY_COST_CAP = 0.5
    Usage.objects.create(owner=user, purpose="reply", cost=1)
    AccountQuota.objects.create(owner=user, daily_cost_cap=2)
    assert is_reply_allowed(user)
