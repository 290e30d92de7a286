"""Read-only pages. Writes go through actions, which keep the ledger consistent."""

import json
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import SafeString

from memoryproject.core.admin import DeletableAdmin, ReadOnlyAdmin

from .actions import runs, stories
from .codex.models import CodexDetail, CodexEntry
from .continuity.models import ContinuityFlag
from .editor.models import Autosave
from .models import CastMember, Chapter, Charge, Feedback, LedgerEntry, QualityReview, Revision, Story, VoiceReview
from .recall.models import BookPassage, SceneMemory


@admin.register(Story)
class StoryAdmin(DeletableAdmin):
    list_display = ["id", "title", "owner", "status", "step", "chapter_count", "created_at"]
    list_filter = ["status", "voice_review", "imported"]
    list_select_related = ["owner"]
    search_fields = ["title"]
    readonly_fields = ["status", "step", "step_chapter", "error"]
    actions = ["cancel_runs"]

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return admin.ModelAdmin.has_change_permission(self, request)

    def delete_model(self, request: HttpRequest, obj: Story) -> None:
        stories.delete_story(obj)

    @admin.action(description="Cancel the run of selected stories", permissions=["cancel"])
    def cancel_runs(self, request: HttpRequest, queryset: QuerySet[Story]) -> None:
        for story in queryset:
            runs.cancel_run(story)


class StoryChildAdmin(ReadOnlyAdmin):
    list_select_related = ["story"]
    search_fields = ["story__title"]


@admin.register(Chapter)
class ChapterAdmin(StoryChildAdmin):
    list_display = ["id", "story", "number", "title", "published", "stage", "words", "needs_look"]
    list_filter = ["published", "needs_look"]
    ordering = ["-story", "number"]


@admin.register(CastMember)
class CastMemberAdmin(StoryChildAdmin):
    list_display = ["id", "story", "name", "aliases"]


@admin.register(Charge)
class ChargeAdmin(StoryChildAdmin):
    list_display = ["id", "story", "step", "cost"]
    list_filter = ["step"]


class ChapterChildAdmin(ReadOnlyAdmin):
    list_select_related = ["chapter"]
    search_fields = ["chapter__story__title"]
    ordering = ["-chapter__story", "chapter__number"]


class FindingsAdmin(ChapterChildAdmin):
    exclude = ["data", "previous_reading", "previous_checksums"]
    readonly_fields = ["format_findings"]

    @admin.display(description="Findings")
    def format_findings(self, row: Any) -> SafeString:
        return format_html("<pre>{}</pre>", json.dumps(row.data, indent=2, ensure_ascii=False))


@admin.register(LedgerEntry)
class LedgerEntryAdmin(FindingsAdmin):
    list_display = ["id", "chapter", "complete", "callbacks_used"]
    list_filter = ["complete"]


@admin.register(VoiceReview)
class VoiceReviewAdmin(FindingsAdmin):
    list_display = ["id", "chapter", "lowest_score", "flags_count", "revision_applied"]
    list_filter = ["revision_applied", "outdated"]


@admin.register(QualityReview)
class QualityReviewAdmin(FindingsAdmin):
    list_display = ["id", "chapter", "score"]


@admin.register(Revision)
class RevisionAdmin(ChapterChildAdmin):
    list_display = ["id", "chapter"]


@admin.register(Feedback)
class FeedbackAdmin(ChapterChildAdmin):
    list_display = ["id", "chapter", "pacing", "tone", "connection"]


@admin.register(CodexEntry)
class CodexEntryAdmin(StoryChildAdmin):
    list_display = ["id", "story", "kind", "name"]
    list_filter = ["kind"]


@admin.register(CodexDetail)
class CodexDetailAdmin(ReadOnlyAdmin):
    list_display = ["id", "entry", "attribute", "edited", "is_removed"]
    list_select_related = ["entry"]
    search_fields = ["entry__story__title"]


@admin.register(ContinuityFlag)
class ContinuityFlagAdmin(ChapterChildAdmin):
    list_display = ["id", "chapter", "kind"]


@admin.register(BookPassage, SceneMemory)
class IndexedTextAdmin(ChapterChildAdmin):
    list_display = ["id", "chapter", "embedder_key"]


@admin.register(Autosave)
class AutosaveAdmin(StoryChildAdmin):
    list_display = ["id", "story", "updated_at"]
