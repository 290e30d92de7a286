from datetime import timedelta

import pytest
from django.utils import timezone

from memoryproject.llm.limits import consume_reply_quota
from memoryproject.llm.models import Usage
from memoryproject.llm.plot import build_plot
from memoryproject.llm.report import build_usage_report
from tests.support.users import create_page_client


@pytest.fixture
def usage_rows(user, stranger):
    def create_usage(owner, purpose, cost, days_ago=0, **tokens):
        created_at = timezone.now() - timedelta(days=days_ago)
        Usage.objects.create(owner=owner, purpose=purpose, cost=cost, created_at=created_at, **tokens)

    create_usage(user, "reply", 3, input_tokens=1000, cached_tokens=800)
    create_usage(user, "facts", 1, input_tokens=500)
    create_usage(user, "story draft", 4, days_ago=2)
    create_usage(user, "reply", 50, days_ago=40)
    create_usage(stranger, "reply", 100)


def test_usage_api_sums_only_own_account_and_period(usage_rows, api):
    report = api.get("/api/usage").data
    assert (report["total"]["cost"], report["memory_share"], report["cache_hit_rate"]) == (8, 0.125, 0.8)
    assert [(row["purpose"], row["cost"]) for row in report["by_day"]] == [
        ("story draft", 4),
        ("facts", 1),
        ("reply", 3),
    ]
    assert api.get("/api/usage?days=90").data["total"]["cost"] == 58
    assert api.get("/api/usage?days=0").status_code == 400
    assert len(api.get("/api/usage/calls").data["results"]) == 4


def test_plot_stacks_purposes_by_day(usage_rows, user, pages):
    bars = build_plot(build_usage_report(user.pk, 7)).bars
    assert [(bar.series, bar.y, bar.height) for bar in bars] == [("story", 0, 100), ("reply", 25, 75), ("facts", 0, 25)]
    page = pages.get("/settings/usage").text
    assert all(text in page for text in ["$8.00", "12.5%", "80.0%", "facts: $1.00"])


def test_free_calls_are_plotted_as_tokens(user, pages):
    assert "Start a chat" in pages.get("/settings/usage").text
    Usage.objects.create(owner=user, purpose="reply", input_tokens=1200)
    assert "reply: 1,200 tokens" in pages.get("/settings/usage").text


def test_admin_shows_cost_by_account(usage_rows, user, staff):
    consume_reply_quota(user.pk)
    admin = create_page_client(staff)
    assert "$8.00" in admin.get("/admin/llm/accountquota/").text
    for name in ("usage", "listedmodel", "assignment"):
        assert admin.get(f"/admin/llm/{name}/?q=reply").status_code == 200
