from django.contrib import admin

from memoryproject.core.admin import ReadOnlyAdmin

from .history import render_diff
from .models import Change, Item, MessageAnalysisState, Profile


@admin.register(Profile)
class ProfileAdmin(ReadOnlyAdmin):
    list_display = ["owner", "total_updates", "last_analysis_at", "cleared_at"]


@admin.register(Item)
class ItemAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "kind", "key", "value", "written", "removed", "expires_at"]
    list_filter = ["kind", "written", "removed"]


@admin.register(Change)
class ChangeAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "created_at", "summary", "diff", "type", "trigger", "trigger_id"]
    list_filter = ["type", "trigger", "created_at", "blanked"]
    search_fields = ["=trigger_id"]
    readonly_fields = ["diff"]

    def diff(self, change: Change) -> str:
        return render_diff(change)


@admin.register(MessageAnalysisState)
class MessageAnalysisStateAdmin(ReadOnlyAdmin):
    list_display = ["message", "conversation", "analysed"]
    list_filter = ["analysed"]
