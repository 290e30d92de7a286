from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.models import LogEntry
from django.core.exceptions import PermissionDenied
from django.db.models import Count, QuerySet, Sum
from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from memoryproject.accounts.admin import UserAdmin
from memoryproject.accounts.export import build_export_response
from memoryproject.accounts.models import User
from memoryproject.core.admin import ReadOnlyAdmin
from memoryproject.core.errors import ApplicationError
from memoryproject.llm.admin import aggregate_recent_usage
from memoryproject.llm.models import AccountQuota
from memoryproject.llm.plot import format_dollars

from . import actions
from .groups import STAFF_GROUP_NAME
from .models import READ_CONTENT, ContentAccess

PRIVILEGE_FIELDS = ["is_staff", "is_superuser", "groups", "user_permissions"]
GROUPS_HELP = (
    f"With staff status, a member of the group “{STAFF_GROUP_NAME}” can manage, export and erase accounts "
    "and read their audit trails."
)
# The permissions that the target page of each link needs.
LINK_PERMISSIONS = {
    "audit_trail": ["profile.view_change", READ_CONTENT],
    "staff_activity": ["staff.view_contentaccess"],
}


def _list_forbidden_links(viewer: User) -> list[str]:
    return [name for name, permissions in LINK_PERMISSIONS.items() if not viewer.has_perms(permissions)]


class InviteForm(forms.ModelForm):
    class Meta:
        model = User
        fields = ["username"]

    def clean_username(self) -> str:
        if User.objects.filter_by_username(self.cleaned_data["username"]).exists():
            raise forms.ValidationError("That name is taken.")
        return self.cleaned_data["username"]


class QuotaInline(admin.StackedInline):
    model = AccountQuota
    can_delete = False


@admin.register(User)
class AccountAdmin(UserAdmin):
    list_display = [
        *["username", "audit_trail", "data_link", "is_active", "is_staff"],
        *["cost_in_30_days", "daily_cap", "calls_in_30_days", "last_login"],
    ]
    fieldsets = [("Their data", {"fields": ["audit_trail", "staff_activity", "data_link"]}), *UserAdmin.fieldsets]
    readonly_fields = [*UserAdmin.readonly_fields, "audit_trail", "staff_activity"]
    list_select_related = ["quota"]
    inlines = [QuotaInline]
    actions = [*UserAdmin.actions, "disable_selected", "enable_selected"]

    def get_queryset(self, request: Any) -> QuerySet[User]:
        call_count, total_cost = aggregate_recent_usage(Count("pk")), aggregate_recent_usage(Sum("cost"))
        return super().get_queryset(request).annotate(call_count=call_count, total_cost=total_cost)

    def get_search_results(self, request: Any, queryset: Any, search_term: str) -> tuple[QuerySet, bool]:
        """Try an exact username first, which uses the index. A substring search scans every account."""
        if account := User.objects.filter_by_username(search_term).first():
            return queryset.filter(pk=account.pk), False
        return super().get_search_results(request, queryset, search_term)

    def get_readonly_fields(self, request: Any, obj: Any = None) -> list[str]:
        # Otherwise staff who can change accounts could grant themselves any permission.
        return [*super().get_readonly_fields(request, obj), *([] if request.user.is_superuser else PRIVILEGE_FIELDS)]

    def get_list_display(self, request: Any) -> list[Any]:
        hidden_columns = _list_forbidden_links(request.user)
        return [column for column in super().get_list_display(request) if column not in hidden_columns]

    def get_fieldsets(self, request: Any, obj: Any = None) -> Any:
        hidden_fields = _list_forbidden_links(request.user)
        return [
            (title, {**options, "fields": [name for name in options["fields"] if name not in hidden_fields]})
            for title, options in super().get_fieldsets(request, obj)
        ]

    def formfield_for_manytomany(self, db_field: Any, request: Any, **kwargs: Any) -> Any:
        if db_field.name == "groups":
            kwargs["help_text"] = GROUPS_HELP
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    @admin.display(description="Audit trail")
    def audit_trail(self, account: User) -> str:
        url = reverse("admin:profile_change_changelist", query={"q": account.username})
        return format_html('<a class="nowrap" href="{}">Profile changes</a>', url)

    @admin.display(description="Staff activity")
    def staff_activity(self, account: User) -> str:
        url = reverse("admin:staff_contentaccess_changelist", query={"q": account.username})
        return format_html('<a href="{}">Who read their content</a>', url)

    @admin.display(ordering="call_count")
    def calls_in_30_days(self, account: Any) -> int:
        return account.call_count or 0

    @admin.display(ordering="total_cost")
    def cost_in_30_days(self, account: Any) -> str:
        return format_dollars(account.total_cost or 0)

    @admin.display(description="daily cap")
    def daily_cap(self, account: Any) -> str | None:
        cap = account.quota.daily_cost_cap if hasattr(account, "quota") else None
        return None if cap is None else format_dollars(cap)

    def get_urls(self) -> list[URLPattern]:
        export_url = path("<int:pk>/export/", self.admin_site.admin_view(self.export_view), name="accounts_user_export")
        return [export_url, *super().get_urls()]

    def export_view(self, request: Any, pk: int) -> FileResponse:
        if request.method != "POST" or not request.user.has_perm(READ_CONTENT):
            raise PermissionDenied
        account = get_object_or_404(User, pk=pk)
        actions.log_content_access(request.user, [account.pk], "the account's export")
        return build_export_response(account)

    def add_view(self, request: Any, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        """Invite a user instead of adding one, so that staff never choose or see a password."""
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = InviteForm(request.POST or None)
        if form.is_valid():
            name = form.cleaned_data["username"]
            link_path = actions.invite_user(name)
            self.log_addition(request, User.objects.filter_by_username(name).get(), "Invited.")
            return self._render_password_link(request, name, link_path)
        context = {**self.admin_site.each_context(request), "title": "Invite someone", "form": form}
        return render(request, "staff/invite.html", context)

    def user_change_password(self, request: Any, id: str, form_url: str = "") -> HttpResponse:
        """Replace Django's password form, which would let staff take over an account without a log entry."""
        account = self.get_object(request, id)
        if account is None or not self.has_change_permission(request, account):
            raise PermissionDenied
        if request.method == "POST":
            return self._render_password_link(request, account.username, actions.reset_account(request.user, account))
        context = {**self.admin_site.each_context(request), "title": f"Reset {account.username}"}
        return render(request, "staff/reset.html", context)

    @admin.action(description="Disable the selected accounts", permissions=["change"])
    def disable_selected(self, request: Any, queryset: QuerySet[User]) -> None:
        self._set_active(request, queryset, False)

    @admin.action(description="Enable the selected accounts", permissions=["change"])
    def enable_selected(self, request: Any, queryset: QuerySet[User]) -> None:
        self._set_active(request, queryset, True)

    def _set_active(self, request: Any, accounts: QuerySet[User], is_active: bool) -> None:
        for account in accounts:
            try:
                actions.set_active(request.user, account, is_active)
                self.log_change(request, account, "Enabled." if is_active else "Disabled.")
            except ApplicationError as error:
                self.message_user(request, f"{account.username}: {error}", messages.ERROR)

    def _render_password_link(self, request: Any, name: str, link_path: str) -> HttpResponse:
        context = {**self.admin_site.each_context(request), "title": f"Send this link to {name}"}
        return render(request, "staff/link.html", context | {"link": request.build_absolute_uri(link_path)})


@admin.register(ContentAccess)
class ContentAccessAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "reader", "owner", "description"]
    list_select_related = ["reader", "owner"]


@admin.register(LogEntry)
class LogEntryAdmin(ReadOnlyAdmin):
    list_display = ["action_time", "user", "action_flag", "object_repr", "change_summary"]
    list_select_related = ["user"]
    ordering = ["-pk"]

    @admin.display(description="Change")
    def change_summary(self, entry: LogEntry) -> str:
        return entry.get_change_message()

    def get_search_results(self, request: Any, queryset: Any, search_term: str) -> tuple[QuerySet, bool]:
        users = User.objects.filter_by_username(search_term)
        return queryset.filter(user__in=users) if search_term else queryset, False
