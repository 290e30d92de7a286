"""API routes for the codex."""

from functools import cached_property
from typing import Any

from django.db.models import F, QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.core.api import validate_request

from ..api.nested import StoryNestedViewSet
from ..api.serializers import StorySearchResultSerializer
from ..api.stories import SearchPagination
from ..costs import estimate_codex_cost
from ..search import find_mentions
from . import actions
from .models import CodexDetail, CodexEntry
from .state import load_codex


class CodexDetailSerializer(serializers.ModelSerializer):
    chapter = serializers.IntegerField(
        min_value=1, max_value=100_000, allow_null=True, required=False, help_text="Null if it holds from the start."
    )

    class Meta:
        model = CodexDetail
        fields = ["id", "entry", "chapter", "attribute", "value", "quote", "edited"]
        read_only_fields = ["entry"]

    def to_representation(self, instance: CodexDetail) -> dict[str, Any]:
        fields = {name: getattr(instance, name) for name in ("id", "attribute", "value", "quote", "edited")}
        return fields | {"entry": instance.entry_id, "chapter": instance.number}


class CodexEntrySerializer(serializers.ModelSerializer):
    details = serializers.SerializerMethodField(help_text="The latest detail of each attribute.")

    class Meta:
        model = CodexEntry
        fields = ["id", "kind", "name", "aliases", "description", "member", "details"]

    @extend_schema_field(CodexDetailSerializer(many=True))
    def get_details(self, entry: CodexEntry) -> Any:
        return CodexDetailSerializer(self.context["view"].current_details.get(entry.pk, []), many=True).data


class CodexChapterSerializer(serializers.Serializer):
    chapter = serializers.IntegerField(
        min_value=0, max_value=100_000, required=False, help_text="As of this chapter's end. By default, the last."
    )


class CodexMergeSerializer(serializers.Serializer):
    into = serializers.IntegerField(help_text="The id of the entry that stays.")


class CodexViewSet(StoryNestedViewSet):
    """The codex. With `?chapter=N`, entries and their details are as of the end of that chapter."""

    queryset = CodexEntry.objects.all()
    serializer_class = CodexEntrySerializer
    ordering = ["id"]

    @cached_property
    def chapter_number(self) -> int | None:
        return validate_request(CodexChapterSerializer, self.request, self.request.query_params).data.get("chapter")

    @cached_property
    def current_details(self) -> dict[int, list[CodexDetail]]:
        return {state.entry.pk: state.details for state in load_codex(self.story, self.chapter_number)}

    def get_queryset(self) -> QuerySet:
        entries = super().get_queryset()
        return entries.filter(pk__in=self.current_details) if self.action == "list" else entries

    def create(self, request: Request, story_id: str) -> Response:
        return self.build_response(actions.save_entry(CodexEntry(story=self.story), **self.validate_body()), 201)

    def partial_update(self, request: Request, **_: str) -> Response:
        return self.build_response(actions.save_entry(self.get_object(), **self.validate_body()))

    def destroy(self, request: Request, **_: str) -> Response:
        actions.delete_entry(self.get_object())
        return Response(status=204)

    @extend_schema(request=CodexMergeSerializer)
    @action(detail=True, methods=["post"], url_path="merge")
    def merge_entry(self, request: Request, **_: str) -> Response:
        """Moves this entry's names, description and details to the entry `into`, and deletes this one."""
        entry = self.get_object()
        target = get_object_or_404(self.get_queryset(), pk=self.validate_body(CodexMergeSerializer)["into"])
        return self.build_response(actions.merge_entries(entry, target))

    @extend_schema(responses=CodexDetailSerializer(many=True))
    @action(detail=True, url_path="details", pagination_class=SearchPagination)
    def list_details(self, request: Request, **_: str) -> Response:
        """Lists all of the entry's details in reading order, including those that later ones replace."""
        page = self.paginate_queryset(self.get_object().details.in_reading_order())
        return self.get_paginated_response(CodexDetailSerializer(page, many=True).data)

    @extend_schema(request=CodexDetailSerializer, responses={201: CodexDetailSerializer})
    @list_details.mapping.post
    def add_detail(self, request: Request, **_: str) -> Response:
        """Adds a detail. A `quote` must occur in its chapter."""
        detail = actions.save_detail(CodexDetail(entry=self.get_object()), **self.validate_body(CodexDetailSerializer))
        detail.number = detail.chapter.number if detail.chapter else None
        return Response(CodexDetailSerializer(detail).data, 201)

    @extend_schema(parameters=[CodexChapterSerializer], responses=StorySearchResultSerializer(many=True))
    @action(detail=True, url_path="mentions", pagination_class=SearchPagination)
    def list_mentions(self, request: Request, **_: str) -> Response:
        """Lists where the chapters use the entry's name or an alias."""
        entry = self.get_object()
        page = self.paginate_queryset(find_mentions(self.story, [entry.name, *entry.aliases], self.chapter_number))
        return self.get_paginated_response(StorySearchResultSerializer(page, many=True).data)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=False, url_path="build")
    def get_estimate(self, request: Request, **_: str) -> Response:
        """Estimates the cost of reading the chapters whose ledger entries predate the codex."""
        return Response(estimate_codex_cost(self.story))

    @extend_schema(request=None, responses={202: None})
    @get_estimate.mapping.post
    def build_codex(self, request: Request, **_: str) -> Response:
        """Reads those chapters again. Their threads and corrections stay."""
        actions.build_missing_codex(self.story)
        return Response(status=202)


class CodexDetailViewSet(StoryNestedViewSet):
    """The details of all codex entries. A correction or deletion persists across rebuilds."""

    queryset = CodexDetail.objects.filter(is_removed=False).annotate(number=F("chapter__number"))  # type: ignore[no-redef]
    serializer_class = CodexDetailSerializer
    story_path = "entry__story"
    ordering = ["id"]

    def partial_update(self, request: Request, **_: str) -> Response:
        return self.build_response(actions.save_detail(self.get_object(), **self.validate_body()))

    def destroy(self, request: Request, **_: str) -> Response:
        actions.delete_detail(self.get_object())
        return Response(status=204)
