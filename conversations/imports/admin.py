from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from memoryproject.core.admin import ReadOnlyAdmin

from .actions.uploads import cancel_import
from .models import Import, ImportedChatRecord, ImportedRowRecord, Skip, Status


@admin.register(Import)
class ImportAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "status", "progress", "conversations", "messages", "attempts", "created_at"]
    list_filter = ["status"]
    exclude = ["upload"]
    actions = ["cancel"]

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("imports.change_import")

    @admin.action(description="Cancel the selected imports", permissions=["cancel"])
    def cancel(self, request: HttpRequest, queryset: QuerySet[Import]) -> None:
        for job in queryset.filter(status__in=[Status.QUEUED, Status.RUNNING]):
            cancel_import(job)


@admin.register(Skip)
class SkipAdmin(ReadOnlyAdmin):
    list_display = ["id", "job", "reason"]


@admin.register(ImportedChatRecord)
class ImportedChatRecordAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "job", "conversation"]
    fields = ["owner", "job", "conversation"]
    list_select_related = ["owner", "job", "conversation"]


@admin.register(ImportedRowRecord)
class ImportedRowRecordAdmin(ReadOnlyAdmin):
    list_display = ["id", "job", "table", "is_created"]
    fields = ["job", "table", "is_created"]
