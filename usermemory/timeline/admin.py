from django.contrib import admin

from memoryproject.core.admin import ReadOnlyAdmin

from .models import Digest


@admin.register(Digest)
class DigestAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "conversation", "first_position", "last_position", "written_at", "forgotten"]
    list_filter = ["forgotten"]
