from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.db.models import Aggregate, OuterRef, QuerySet, Subquery, Sum
from django.http import HttpRequest
from django.utils import timezone

from memoryproject.core.admin import ReadOnlyAdmin

from .models import AccountQuota, Assignment, Connection, ListedModel, Usage
from .plot import format_dollars


def aggregate_recent_usage(aggregate: Aggregate) -> Subquery:
    """Return `aggregate` over 30 days of usage, for an outer query whose primary key is an account id."""
    usages = Usage.objects.filter(imported=False, created_at__gte=timezone.now() - timedelta(days=30))
    return Subquery(usages.filter(owner=OuterRef("pk")).values("owner").values(total=aggregate))


@admin.register(Connection)
class ConnectionAdmin(ReadOnlyAdmin):
    """Read-only, because only `edit_connection` prevents a stored key from being sent to a new URL."""

    list_display = ["name", "kind", "url", "has_key"]
    fields = ["name", "kind", "url", "has_key", "created_at"]
    search_fields = ["name", "url"]


@admin.register(ListedModel)
class ListedModelAdmin(admin.ModelAdmin):
    list_display = ["name", "source", "offered", "context_tokens", "input_price", "output_price"]
    list_filter = ["offered", "connection"]
    list_select_related = ["connection"]
    readonly_fields = ["name", "source"]
    search_fields = ["name"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


@admin.register(Assignment)
class AssignmentAdmin(ReadOnlyAdmin):
    list_display = ["role", "model"]
    search_fields = ["role", "model__name"]


@admin.register(Usage)
class UsageAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "owner", "purpose", "model", "outcome", "input_tokens", "output_tokens", "cost"]


@admin.register(AccountQuota)
class AllowanceAdmin(admin.ModelAdmin):
    list_display = ["owner", "daily_cost_cap", "cost_in_30_days"]
    raw_id_fields = ["owner"]
    search_fields = ["owner__username"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[AccountQuota]:
        return super().get_queryset(request).annotate(recent_cost=aggregate_recent_usage(Sum("cost")))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["owner"] if obj else []

    @admin.display(ordering="recent_cost")
    def cost_in_30_days(self, quota: Any) -> str:
        return format_dollars(quota.recent_cost or 0)
