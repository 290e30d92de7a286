from typing import Any

from django.contrib import admin, messages
from django.contrib.admin import ActionLocation
from django.contrib.auth import admin as auth_admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html

from memoryproject.core.admin import ReadOnlyAdmin
from memoryproject.core.errors import ApplicationError

from .erasure import check_confirmation, count_rows, erase_account, list_receipt_rows, name_row_counts
from .models import ErasureReceipt, Session, Token, User


class UserAdmin(auth_admin.UserAdmin):
    """The staff app registers a subclass, which adds the export."""

    fieldsets = [*(auth_admin.UserAdmin.fieldsets or ()), ("Memory", {"fields": ["time_zone", "learning_paused"]})]
    # `time_zone` is a free-text field here, and an invalid value would break every page for the user.
    readonly_fields = ["time_zone", "data_link", "last_login", "date_joined"]
    actions: Any = ["erase_selected"]

    @admin.display(description="Data")
    def data_link(self, user: User) -> str:
        url = reverse("admin:accounts_user_delete", args=[user.pk])
        return format_html('<a class="nowrap" href="{}">Export or erase</a>', url)

    @admin.action(description="Erase the selected account…", permissions=["delete"])
    def erase_selected(self, request: HttpRequest, queryset: QuerySet[User]) -> HttpResponse | None:
        """Redirect to the confirmation page, which needs the name of a single account."""
        account_ids = list(queryset.values_list("pk", flat=True)[:2])
        if len(account_ids) != 1:
            self.message_user(request, "Select one account: each erasure is confirmed by its name.", messages.ERROR)
            return None
        return redirect("admin:accounts_user_delete", account_ids[0])

    def get_actions(
        self, request: HttpRequest, action_location: ActionLocation = ActionLocation.CHANGE_LIST
    ) -> dict[str, Any]:
        # Django's delete action would miss sessions, sign-in attempts and log entries, and would log the username.
        actions = super().get_actions(request, action_location)
        return {name: action for name, action in actions.items() if name != "delete_selected"}

    def has_change_permission(self, request: Any, obj: User | None = None) -> bool:
        return (obj is None or request.user.can_manage(obj)) and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: Any, obj: User | None = None) -> bool:
        return (obj is None or request.user.can_manage(obj)) and super().has_delete_permission(request, obj)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        user = get_object_or_404(User, pk=object_id if object_id.isdecimal() else None)
        can_erase = self.has_delete_permission(request, user)
        if not can_erase and (request.method == "POST" or not self.has_view_permission(request, user)):
            raise PermissionDenied
        error = None
        if request.method == "POST":
            try:
                return self._erase_account(request, user)
            except ApplicationError as exception:
                error = exception
        context = {"title": f"The data of {user.username}", "opts": self.opts, "account": user, "can_erase": can_erase}
        context |= {"row_counts": name_row_counts(count_rows(user)), "error": error}
        context |= self.admin_site.each_context(request)
        return TemplateResponse(request, "accounts/admin_data.html", context, status=error.status if error else 200)

    def _erase_account(self, request: HttpRequest, user: User) -> HttpResponse:
        check_confirmation(user, request.POST.get("confirm", ""))
        receipt = erase_account(user, ErasureReceipt.Requester.STAFF)
        self.message_user(request, f"The account is erased. Its receipt is {receipt.pk}.")
        if user != request.user:
            self.log_addition(request, receipt, "Erased an account.")
            if request.user.has_perm("accounts.view_erasurereceipt"):
                return redirect("admin:accounts_erasurereceipt_change", receipt.pk)
        return redirect("admin:accounts_user_changelist")


@admin.register(ErasureReceipt)
class ErasureReceiptAdmin(ReadOnlyAdmin):
    list_display = ["id", "erased_at", "requested_by", "row_count", "file_count"]
    list_filter = ["requested_by"]
    ordering = ["-erased_at"]
    search_fields = ["id"]
    fields = ["id", "erased_at", "requested_by", "file_count", "row_count", "row_table"]
    readonly_fields = ["row_count", "row_table"]

    @admin.display(description="Rows")
    def row_count(self, receipt: ErasureReceipt) -> str:
        return f"{sum(receipt.row_counts.values()):,}"

    @admin.display(description="Erased")
    def row_table(self, receipt: ErasureReceipt) -> str:
        return render_to_string("accounts/row_counts.html", {"row_counts": list_receipt_rows(receipt)})


@admin.register(Session)
class SessionAdmin(ReadOnlyAdmin):
    """Has no detail page, because its URL would contain the session key."""

    list_display = ["owner", "expire_date"]
    list_display_links = None
    list_select_related = ["owner"]
    ordering = ["-expire_date"]
    actions = None

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> None:
        return None


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin):
    list_display = ["id", "owner", "name", "scopes", "created_at", "last_used_on"]
    readonly_fields = ["owner", "name", "scopes", "character", "project", "created_at", "last_used_on"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
