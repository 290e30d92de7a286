from django.contrib import admin

from memoryproject.core.admin import ReadOnlyAdmin

from .models import ClientChat, Fingerprint


@admin.register(ClientChat)
class ClientChatAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "conversation", "project"]
    fields = ["id", "owner", "conversation", "project"]
    list_select_related = ["owner", "conversation", "project"]


@admin.register(Fingerprint)
class FingerprintAdmin(ReadOnlyAdmin):
    list_display = ["id", "chat", "slot", "role", "is_selected", "is_dropped"]
    fields = ["id", "chat", "slot", "role", "is_selected", "is_dropped"]
    list_select_related = ["chat"]
