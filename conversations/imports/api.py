from django.http import FileResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers, status, views
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedViewSet
from memoryproject.core.api import validate_request

from ..models import Conversation
from .actions.undo import undo_import
from .actions.uploads import cancel_import, start_import
from .chat_files import EXPORT_FORMATS, build_chat_file_response
from .models import Import, Skip


class SkipSerializer(serializers.ModelSerializer):
    class Meta:
        model = Skip
        fields = ["name", "reason"]


class ImportSerializer(serializers.ModelSerializer):
    skipped = SkipSerializer(many=True)
    added = serializers.DictField(child=serializers.IntegerField(), help_text="Other things that arrived, by kind.")
    left_out = serializers.DictField(child=serializers.IntegerField(), help_text="What did not, by kind.")

    class Meta:
        model = Import
        fields = [
            *["id", "status", "error", "progress", "programs", "conversations", "messages"],
            *["skipped", "added", "left_out", "created_at"],
        ]


class ImportUploadSerializer(serializers.Serializer):
    file = serializers.FileField(help_text="A chat file or a ZIP. Its content decides the format.")


class ImportViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, OwnedViewSet):
    """Imports of chat history. Poll until `status` is `done` or `failed`."""

    queryset = Import.objects.prefetch_related("skipped")
    serializer_class = ImportSerializer

    @extend_schema(request={"multipart/form-data": ImportUploadSerializer}, responses={202: ImportSerializer})
    def create(self, request: Request) -> Response:
        """Starts an import, which calls no language model.

        It takes a ChatGPT or Claude.ai export (ZIP or JSON), a SillyTavern `.jsonl` or zipped data folder, a choral
        chat, or an account export. Read `/api/imports/ID` until `status` is `done` or `failed`. Its messages can be
        searched once `/api/memory/stats` has nothing `pending`.
        """
        job = start_import(request.user, validate_request(ImportUploadSerializer, request).validated_data["file"])  # type: ignore[arg-type]
        return Response(ImportSerializer(job).data, status.HTTP_202_ACCEPTED)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Stops the import and sets its status to `failed`. Data that was already imported is kept."""
        return Response(ImportSerializer(cancel_import(self.get_object())).data)

    @extend_schema(responses={202: ImportSerializer, 204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        """Undoes the import, deleting its chats and the memories derived from them.

        A large import returns 202 with the status `undoing`, and 404 once it is deleted.
        """
        if undo_import(job := self.get_object()):
            return Response(status=status.HTTP_204_NO_CONTENT)
        return Response(ImportSerializer(job).data, status.HTTP_202_ACCEPTED)


class ChatFileView(views.APIView):
    @extend_schema(
        parameters=[OpenApiParameter("kind", str, OpenApiParameter.PATH, enum=[*EXPORT_FORMATS])],
        responses={(200, content_type): OpenApiTypes.BINARY for _, content_type in EXPORT_FORMATS.values()},
    )
    def get(self, request: Request, pk: int, kind: str) -> FileResponse:
        """Downloads the chat as a SillyTavern log or as Markdown."""
        return build_chat_file_response(get_object_or_404(Conversation.objects.for_user(request.user), pk=pk), kind)
