"""API routes for a story's outline and cast."""

from functools import cached_property
from typing import Any

from django.db.models import Model, QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedViewSet

from ..actions import cast, stories, structure
from ..models import CastMember, Chapter, Story
from .serializers import (
    CastMemberSerializer,
    CastMergeSerializer,
    StoryMoveSerializer,
    StoryPlanSerializer,
    StoryTalkSerializer,
)


@extend_schema(parameters=[OpenApiParameter("story_id", int, OpenApiParameter.PATH)])
class StoryNestedViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, OwnedViewSet):
    lookup_value_regex = r"\d{1,18}"
    story_path = "story"

    @cached_property
    def story(self) -> Story:
        return get_object_or_404(Story.objects.for_user(self.request.user), pk=self.kwargs["story_id"])

    def get_queryset(self) -> QuerySet:
        return super().get_queryset().filter(**{self.story_path: self.story})

    def validate_body(self, serializer_class: type[serializers.Serializer] | None = None) -> dict[str, Any]:
        serializer = (serializer_class or self.get_serializer_class())(
            data=self.request.data, partial=self.request.method == "PATCH"
        )
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def build_response(self, instance: Model, status: int = 200) -> Response:
        return Response(self.get_serializer(get_object_or_404(self.get_queryset(), pk=instance.pk)).data, status)


class OutlineViewSet(StoryNestedViewSet):
    """The plan of every chapter, with its unpublished draft if it has one."""

    queryset = Chapter.objects.defer("content", "versions")
    serializer_class = StoryPlanSerializer
    lookup_field = "number"
    ordering = ["number"]

    def create(self, request: Request, story_id: str) -> Response:
        return self.build_response(stories.add_plan(self.story, **self.validate_body()), 201)

    def partial_update(self, request: Request, story_id: str, number: str) -> Response:
        return self.build_response(stories.update_plan(self.get_object(), **self.validate_body()))

    def destroy(self, request: Request, story_id: str, number: str) -> Response:
        stories.delete_plan(self.get_object())
        return Response(status=204)

    @extend_schema(request=StoryMoveSerializer)
    @action(detail=True, methods=["post"], url_path="move")
    def move_plan(self, request: Request, story_id: str, number: str) -> Response:
        """Moves an unwritten chapter to the number `to`, among the other unwritten ones."""
        return self.build_response(structure.move_plan(self.get_object(), **self.validate_body(StoryMoveSerializer)))


class CastViewSet(StoryNestedViewSet):
    """The cast. Changing a name or aliases updates the ledger."""

    queryset = CastMember.objects.all()
    serializer_class = CastMemberSerializer
    ordering = ["id"]

    def create(self, request: Request, story_id: str) -> Response:
        return self.build_response(cast.save_member(CastMember(story=self.story), **self.validate_body()), 201)

    def partial_update(self, request: Request, story_id: str, pk: str) -> Response:
        return self.build_response(cast.save_member(self.get_object(), **self.validate_body()))

    def destroy(self, request: Request, story_id: str, pk: str) -> Response:
        cast.delete_member(self.get_object())
        return Response(status=204)

    @extend_schema(request=CastMergeSerializer)
    @action(detail=True, methods=["post"], url_path="merge")
    def merge_member(self, request: Request, story_id: str, pk: str) -> Response:
        """Merges this member's names and ledger data into the member `into`, and deletes this member."""
        member = self.get_object()
        target = get_object_or_404(self.story.cast, pk=self.validate_body(CastMergeSerializer)["into"])
        return self.build_response(cast.merge_members(member, target))

    @extend_schema(request=StoryTalkSerializer, responses={201: StoryTalkSerializer})
    @action(detail=True, methods=["post"], url_path="talk")
    def start_chat(self, request: Request, story_id: str, pk: str) -> Response:
        """Creates a character with this member's knowledge at the end of `chapter`, and a chat with it."""
        conversation = cast.start_member_chat(self.get_object(), self.validate_body(StoryTalkSerializer)["chapter"])
        return Response({"character": conversation.members.get().character_id, "conversation": conversation.pk}, 201)
