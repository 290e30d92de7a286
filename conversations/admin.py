from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from memoryproject.core.admin import DeletableAdmin, ReadOnlyAdmin

from .actions.chats import delete_conversation
from .actions.messages import delete_message, forget_message
from .models import Conversation, Member, Message, ReviewJob, TitleJob, Version, Withdrawal
from .projects.actions import delete_project
from .projects.models import Project


@admin.register(Project)
class ProjectAdmin(DeletableAdmin):
    list_display = ["id", "owner", "name", "memory", "created_at"]

    def delete_model(self, request: HttpRequest, obj: Project) -> None:
        delete_project(obj)


@admin.register(Conversation)
class ConversationAdmin(DeletableAdmin):
    list_display = ["id", "owner", "title", "project", "memory", "updated_at"]

    def delete_model(self, request: HttpRequest, obj: Conversation) -> None:
        delete_conversation(obj)


@admin.register(Message)
class MessageAdmin(DeletableAdmin):
    list_display = ["id", "owner", "conversation", "role", "hidden", "forgotten", "created_at"]
    actions = ["forget"]

    def delete_model(self, request: HttpRequest, obj: Message) -> None:
        delete_message(obj)

    @admin.action(description="Forget the selected messages", permissions=["delete"])
    def forget(self, request: HttpRequest, queryset: QuerySet[Message]) -> None:
        for message in queryset:
            forget_message(message)


@admin.register(Version)
class VersionAdmin(ReadOnlyAdmin):
    list_display = ["id", "message", "status", "saved_at"]
    list_filter = ["status"]


@admin.register(Member)
class MemberAdmin(ReadOnlyAdmin):
    list_display = ["id", "conversation", "character", "muted"]


@admin.register(ReviewJob)
class ReviewJobAdmin(ReadOnlyAdmin):
    list_display = ["version", "is_self_contained", "due_at", "attempts"]


@admin.register(TitleJob)
class TitleJobAdmin(ReadOnlyAdmin):
    list_display = ["conversation", "due_at", "attempts"]


@admin.register(Withdrawal)
class WithdrawalAdmin(ReadOnlyAdmin):
    list_display = ["id", "version", "cause_message", "cause_conversation"]
