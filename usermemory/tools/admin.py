from django.contrib import admin

from memoryproject.core.admin import ReadOnlyAdmin

from .models import ForgetProposal


@admin.register(ForgetProposal)
class ForgetProposalAdmin(ReadOnlyAdmin):
    list_display = ["id", "owner", "reply", "created_at"]
