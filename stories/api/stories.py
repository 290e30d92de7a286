"""API routes for stories."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, pagination
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedViewSet
from memoryproject.core.api import validate_request

from .. import costs, metrics, queries
from ..actions import runs, stories
from ..manuscripts.export import build_export_response
from ..models import Story
from ..recall.questions import ask_book
from ..search import search_story
from .serializers import (
    NewStorySerializer,
    StoryAnswerSerializer,
    StoryDetailSerializer,
    StoryQuestionSerializer,
    StoryRunSerializer,
    StorySearchResultSerializer,
    StorySearchSerializer,
    StorySerializer,
    StoryUpdateSerializer,
)

ACCEPTED_RESPONSES = {202: StoryDetailSerializer}


class SearchPagination(pagination.LimitOffsetPagination):
    default_limit, max_limit = 100, 1000


@extend_schema_view(list=extend_schema(responses=StorySerializer))
class StoryViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, OwnedViewSet):
    """Stories. `status` is `working` during a run, and then `idle` or `failed`."""

    queryset = Story.objects.all()

    def get_queryset(self) -> QuerySet:
        queryset = queries.annotate_progress(super().get_queryset())
        return queryset.defer("set_aside") if self.action == "list" else queryset

    def get_serializer_class(self) -> type[StorySerializer]:
        return StorySerializer if self.action == "list" else StoryDetailSerializer

    def build_response(self, story: Story, status: int = 200) -> Response:
        return Response(StoryDetailSerializer(self.get_queryset().get(pk=story.pk)).data, status)

    @extend_schema(request=NewStorySerializer, responses={201: StoryDetailSerializer})
    def create(self, request: Any) -> Response:
        """Creates a story from `title` and `premise`, or from a manuscript `file`, without calling a model."""
        serializer = validate_request(NewStorySerializer, request)
        create_action: Any = stories.import_story if "file" in serializer.validated_data else stories.create_story
        return self.build_response(create_action(request.user, **serializer.validated_data), 201)

    @extend_schema(request=StoryUpdateSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Updates the bible or the settings."""
        serializer = StoryUpdateSerializer(story := self.get_object(), request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        return self.build_response(stories.update_story(story, **serializer.validated_data))

    def destroy(self, request: Request, pk: str) -> Response:
        stories.delete_story(self.get_object())
        return Response(status=204)

    @extend_schema(request=StoryRunSerializer, responses=ACCEPTED_RESPONSES)
    @action(detail=True, methods=["post"], url_path="generate")
    def start_run(self, request: Request, pk: str) -> Response:
        """Starts a run unless one is active. The run first completes any unfinished steps of an earlier run."""
        story, serializer = self.get_object(), validate_request(StoryRunSerializer, request)
        runs.start_run(story, **serializer.validated_data)
        return self.build_response(story, 202)

    @extend_schema(request=None, responses=ACCEPTED_RESPONSES)
    @action(detail=True, methods=["post"], url_path="retry")
    def retry_run(self, request: Request, pk: str) -> Response:
        """Resumes a failed run at the failed step."""
        runs.retry_run(story := self.get_object())
        return self.build_response(story, 202)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="cancel")
    def cancel_run(self, request: Request, pk: str) -> Response:
        """Stops the run. An unpublished draft is kept for the next run, and an unfinished rewrite as a version."""
        runs.cancel_run(story := self.get_object())
        return self.build_response(story)

    @extend_schema(parameters=[StorySearchSerializer], responses=StorySearchResultSerializer(many=True))
    @action(detail=True, pagination_class=SearchPagination, url_path="search")
    def search_chapters(self, request: Request, pk: str) -> Response:
        """Lists the matches of `q` in the published chapters, in reading order."""
        story, serializer = self.get_object(), validate_request(StorySearchSerializer, request, request.query_params)
        page = self.paginate_queryset(search_story(story, serializer.validated_data["q"]))
        return self.get_paginated_response(StorySearchResultSerializer(page, many=True).data)

    @extend_schema(request=StoryQuestionSerializer, responses=StoryAnswerSerializer)
    @action(detail=True, methods=["post"], url_path="ask")
    def answer_question(self, request: Request, pk: str) -> Response:
        """Answers a question from the book's passages and codex, as of a chapter."""
        story, serializer = self.get_object(), validate_request(StoryQuestionSerializer, request)
        return Response(ask_book(story, **serializer.validated_data))

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path="estimate")
    def get_estimate(self, request: Request, pk: str) -> Response:
        """Estimates the cost of the missing ledger entries as `{chapters, words, calls, model, host, dollars}`."""
        return Response(costs.estimate_ledger_cost(self.get_object()))

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path="set-aside")
    def set_aside(self, request: Request, pk: str) -> Response:
        """Lists the parts of the manuscript that are not chapters, each as `{name, text}`."""
        return Response({"results": self.get_object().set_aside, "next": None})

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path="dashboard")
    def get_dashboard(self, request: Request, pk: str) -> Response:
        """Returns the five metrics, each as `{value, sample, on_target}`, and `cost`."""
        return Response(metrics.compute_dashboard(Story.objects.filter(pk=self.get_object().pk)))

    @extend_schema(operation_id="stories_overall_dashboard", responses=OpenApiTypes.OBJECT)
    @action(detail=False, url_path="dashboard", url_name="overall-dashboard")
    def overall_dashboard(self, request: Request) -> Response:
        """Returns the five metrics over all of the account's stories."""
        return Response(metrics.compute_dashboard(Story.objects.for_user(request.user)))

    @extend_schema(operation_id="stories_export", responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(detail=True, url_path=r"export\.(?P<kind>docx|epub|md)")
    def export_story(self, request: Request, pk: str, kind: str) -> HttpResponse:
        """Downloads the book as `export.docx`, `export.epub` or `export.md`."""
        return build_export_response(self.get_object(), kind)
