from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.http import HttpRequest


class ReadOnlyAdmin(admin.ModelAdmin):
    """An admin for rows that only actions may write. They can be deleted only by a cascade from their parent."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        url_name_prefix = f"{self.opts.app_label}_{self.opts.model_name}_"
        url_name = request.resolver_match.url_name if request.resolver_match else None
        return not (url_name or "").startswith(url_name_prefix) and super().has_delete_permission(request, obj)


class DeletableAdmin(ReadOnlyAdmin):
    """A read-only admin that allows deletion. Subclasses implement `delete_model` by calling the delete action."""

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return admin.ModelAdmin.has_delete_permission(self, request, obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        # The default loads and lists every cascaded row, and omits the derived data that the action also deletes.
        descriptions = [f"{row}, with all that belongs to it or was derived from it" for row in objs]
        return descriptions, {self.opts.verbose_name_plural: len(descriptions)}, set(), []

    def delete_queryset(self, request: HttpRequest, queryset: Iterable[Any]) -> None:
        for row in queryset:
            self.delete_model(request, row)
