from django.contrib import admin
from django.http import HttpRequest

from memoryproject.core.admin import DeletableAdmin, ReadOnlyAdmin

from .actions import delete_entry
from .models import DiarySchedule, Entry, Job, Source


@admin.register(Entry)
class EntryAdmin(DeletableAdmin):
    list_display = ["id", "owner", "character", "size", "outdated", "created_at"]

    def delete_model(self, request: HttpRequest, obj: Entry) -> None:
        delete_entry(obj)


@admin.register(Source)
class SourceAdmin(ReadOnlyAdmin):
    list_display = ["id", "entry", "message"]


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = ["id", "character", "conversation", "status", "attempts", "due_at"]
    list_filter = ["status"]


@admin.register(DiarySchedule)
class DiaryScheduleAdmin(ReadOnlyAdmin):
    list_display = ["id", "character", "every", "size"]
