from contextlib import suppress

from django.contrib import admin
from django.http import HttpRequest

from memoryproject.core.admin import DeletableAdmin, ReadOnlyAdmin
from memoryproject.core.errors import NotFoundError

from .actions import forget_fact
from .models import Fact, TurnMessage


@admin.register(Fact)
class FactAdmin(DeletableAdmin):
    list_display = ["id", "owner", "content", "type", "importance", "pinned", "said_at"]
    list_filter = ["type", "author", "pinned"]

    def delete_model(self, request: HttpRequest, obj: Fact) -> None:
        with suppress(NotFoundError):  # It was deleted as a duplicate of another selected fact.
            forget_fact(obj)


@admin.register(TurnMessage)
class TurnMessageAdmin(ReadOnlyAdmin):
    list_display = ["message", "conversation", "turn"]
