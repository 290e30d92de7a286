"""The base class that the site adds to every ModelAdmin: access control and logging, search and pagination."""

import json
from functools import cached_property
from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

from memoryproject.accounts.models import User
from memoryproject.core.text import sanitize_text

from .actions import log_content_access
from .models import READ_CONTENT

# The rows of every other app are treated as user content.
NON_CONTENT_APPS = {"accounts", "admin", "auth", "axes", "llm", "staff"}
MAX_EXACT_COUNT = 10_000


class EstimatingPaginator(Paginator):
    @cached_property
    def count(self) -> int:
        """The exact count below MAX_EXACT_COUNT, otherwise the planner's estimate, which avoids a full scan."""
        rows: Any = self.object_list
        keys = rows.order_by().values("pk")
        if (capped_count := keys[:MAX_EXACT_COUNT].count()) < MAX_EXACT_COUNT:
            return capped_count
        [plan] = json.loads(keys.explain(format="json"))
        return max(capped_count, int(plan["Plan"]["Plan Rows"]))


class BaseModelAdmin(admin.ModelAdmin):
    paginator = EstimatingPaginator
    list_per_page = 50  # Rendering a row costs more than querying it.
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    @property
    def _is_owned(self) -> bool:
        return hasattr(self.model._default_manager, "for_user")

    @property
    def _has_user_content(self) -> bool:
        return self.opts.app_label not in NON_CONTENT_APPS

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        rows: Any = super().get_queryset(request)
        is_restricted = self._has_user_content and not request.user.has_perm(READ_CONTENT)
        return rows.for_user(request.user) if is_restricted else rows

    def get_ordering(self, request: HttpRequest) -> Any:
        # A model's default ordering is indexed within one account, not across accounts.
        if not self._has_user_content:
            return super().get_ordering(request)
        # Order by the parent first, so that the planner reaches an account's rows through its parents.
        parent, separator, _ = getattr(self.model, "owner_path", "").partition("__")
        return [f"-{parent}_id", "-pk"] if separator else ["-pk"]

    def get_list_select_related(self, request: HttpRequest) -> Any:
        # By default Django joins every non-null foreign key recursively, which also loads message texts.
        columns = self.get_list_display(request)
        relations = [field.name for field in self.opts.fields if field.is_relation and field.name in columns]
        return super().get_list_select_related(request) or relations

    def get_search_fields(self, request: HttpRequest) -> Any:
        return super().get_search_fields(request) or ["pk__exact"]

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[QuerySet, bool]:
        """Match a username or a primary key first, since both use an index."""
        term = sanitize_text(search_term).strip()
        if self._is_owned and term:
            if owner := User.objects.filter_by_username(term).first():
                return queryset.for_user(owner), False
            if term.isdecimal():
                return queryset.filter(pk=term), False
            if not super().get_search_fields(request):
                return queryset.none(), False
        return super().get_search_results(request, queryset, term)

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        if row := super().get_object(request, object_id, from_field):
            self._log_access(request, [row], f"{self.opts.verbose_name} {row.pk}")
        return row

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        self._log_access(request, changelist.result_list, f"a list of {self.opts.verbose_name_plural}")
        return changelist

    def _log_access(self, request: Any, rows: Any, description: str) -> None:
        if self._has_user_content:
            accessed_rows = self.model._default_manager.filter(pk__in=[row.pk for row in rows])
            owner_ids = accessed_rows.values_list(getattr(self.model, "owner_path", "owner"), flat=True)
            log_content_access(request.user, owner_ids, description)
