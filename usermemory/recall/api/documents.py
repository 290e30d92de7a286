from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.models import Conversation
from conversations.projects.requests import ProjectSelector, get_request_project
from memoryproject.accounts.api import OwnedField, OwnedViewSet
from memoryproject.core.api import validate_request
from memoryproject.core.errors import NotFoundError
from memoryproject.core.files import LEGACY_ENCODINGS
from usermemory.service import MemoryService, OwnerMemoryService

from .. import actions
from ..models import Document, Page
from .memory import ID_FIELD_OPTIONS, QuerySerializer, build_envelope_serializer


class DocumentSerializer(ProjectSelector, serializers.ModelSerializer):
    project = serializers.IntegerField(source="project_id", required=False, allow_null=True)
    file = serializers.FileField(write_only=True, help_text="A .txt, .md, .pdf or .docx file.")
    encoding = serializers.ChoiceField(
        list(LEGACY_ENCODINGS.items()), write_only=True, required=False, help_text="Of a text file that is not Unicode."
    )
    conversation = OwnedField(
        queryset=Conversation.objects.all(),
        required=False,
        allow_null=True,
        help_text="The one chat that may use it. Without one, it belongs to the account.",
    )
    indexing = serializers.BooleanField(read_only=True, help_text="True until all of it can be searched.")

    class Meta:
        model = Document
        fields = [
            "id",
            "file",
            "encoding",
            "name",
            "conversation",
            "project",
            "user_id",
            "page_count",
            "indexing",
            "created_at",
        ]
        read_only_fields = ["name", "page_count", "created_at"]

    def create(self, validated_data: dict[str, Any]) -> Document:
        request, chat = self.context["request"], validated_data.get("conversation")
        project = get_request_project(request, create=not chat)
        if chat and project and chat.project_id != project.pk:
            raise NotFoundError("conversation: the project of this request has none with this id.")
        encoding = validated_data.get("encoding", "")
        document = actions.upload_document(request.user, validated_data["file"], chat, encoding, project)
        document.indexing = True  # type: ignore[attr-defined]
        return document


class DocumentFilterSerializer(serializers.Serializer):
    conversation = serializers.IntegerField(help_text="Only those of this chat.", **ID_FIELD_OPTIONS)


class DocumentPageSerializer(serializers.ModelSerializer):
    class Meta:
        model = Page
        fields = ["number", "text"]


class PassageSerializer(serializers.Serializer):
    passage_id = serializers.IntegerField(source="passage.passage_id")
    document_id = serializers.IntegerField(source="passage.document_id")
    name = serializers.CharField(source="passage.name")
    page = serializers.IntegerField(source="passage.page")
    text = serializers.CharField(source="passage.text")
    score = serializers.FloatField(source="rank.score")


@extend_schema_view(list=extend_schema(parameters=[DocumentFilterSerializer, ProjectSelector]))
class DocumentViewSet(
    mixins.ListModelMixin, mixins.CreateModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, OwnedViewSet
):
    """Documents that replies can quote. Deleting one removes every passage of it."""

    queryset = Document.objects.with_progress()
    serializer_class = DocumentSerializer
    parser_classes = [MultiPartParser]
    ordering = ["-id"]

    def get_queryset(self) -> QuerySet:
        return OwnerMemoryService(self.request.user).list_documents().with_progress()  # type: ignore[arg-type]

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        filters = validate_request(DocumentFilterSerializer, self.request, self.request.query_params)
        if self.action == "list" and (project := get_request_project(self.request)):
            queryset = queryset.filter(project=project.pk)
        elif self.action == "list" and not filters.validated_data:
            queryset = queryset.exclude_end_users(self.request.user)  # type: ignore[attr-defined]
        return queryset.filter(**filters.validated_data)

    def perform_destroy(self, instance: Document) -> None:
        OwnerMemoryService(instance.owner).forget_memory("document", instance.pk)

    @extend_schema(responses=DocumentPageSerializer(many=True))
    @action(detail=True, ordering=["number"])
    def pages(self, request: Any, pk: str) -> Response:
        """Its text, page by page."""
        pages = self.paginate_queryset(self.get_object().pages.all())
        return self.get_paginated_response(DocumentPageSerializer(pages, many=True).data)

    @extend_schema(
        parameters=[QuerySerializer, ProjectSelector],
        responses=build_envelope_serializer("FoundPassages", PassageSerializer(many=True)),
    )
    @action(detail=False)
    def search(self, request: Any) -> Response:
        """Searches the documents of the project's memory, or the account's, by words and meaning. Best first."""
        query = validate_request(QuerySerializer, request, request.query_params).validated_data
        hits = MemoryService(request.user, get_request_project(request)).search_documents(query["q"], query["limit"])
        return Response({"success": True, "data": PassageSerializer(hits, many=True).data})


class PassageView(APIView):
    @extend_schema(responses={204: None})
    def delete(self, request: Any, pk: int) -> Response:
        """Forgets one passage of a document, for good. It stays readable on its page."""
        OwnerMemoryService(request.user).forget_memory("passage", pk)
        return Response(status=204)
