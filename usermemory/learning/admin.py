from django.contrib import admin

from memoryproject.core.admin import ReadOnlyAdmin

from .models import Job


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "kind", "conversation", "due_at", "attempts", "error"]
    list_filter = ["kind", "requested", ("error", admin.EmptyFieldListFilter)]
