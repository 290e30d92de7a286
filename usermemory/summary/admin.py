from django.contrib import admin

from memoryproject.core.admin import ReadOnlyAdmin

from .models import SummaryPart


@admin.register(SummaryPart)
class SummaryPartAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "conversation", "first_position", "last_position", "edited", "outdated"]
    list_filter = ["edited", "outdated"]
