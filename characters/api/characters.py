from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedField
from memoryproject.core.errors import ApplicationError
from memoryproject.core.text import sanitize_text

from ..actions import cards, characters, lorebooks
from ..downloads import build_download_response
from ..formats.containers import MEDIA_TYPES, CardFile
from ..formats.values import read_boolean
from ..models import Character, Lorebook
from .base import FileSerializer, RowViewSet, build_text_list_field, import_files
from .lorebooks import LorebookSerializer


class CharacterSummarySerializer(serializers.ModelSerializer):
    avatar_url = serializers.CharField(read_only=True)

    class Meta:
        model = Character
        fields = ["id", "name", "nickname", "tags", "knows_user", "avatar_url", "created_at"]


class CharacterSerializer(CharacterSummarySerializer):
    alternate_greetings = build_text_list_field()
    group_only_greetings = build_text_list_field()
    book: Any = serializers.PrimaryKeyRelatedField(read_only=True, allow_null=True, help_text="Its embedded lorebook.")
    linked_lorebooks = OwnedField(queryset=Lorebook.objects.all(), many=True, required=False)

    class Meta:
        model = Character
        fields = ["id", *cards.CARD_FIELDS, "knows_user", "book", "linked_lorebooks", "avatar_url", "created_at"]


@extend_schema_view(list=extend_schema(parameters=[OpenApiParameter("q"), OpenApiParameter("tag")]))
class CharacterViewSet(RowViewSet):
    """Characters. Deleting one deletes its one-to-one chats, its diary and its embedded lorebook."""

    queryset = Character.objects.all()
    save_action = staticmethod(characters.save_character)

    def get_serializer_class(self) -> type[serializers.Serializer]:
        return CharacterSummarySerializer if self.action == "list" else CharacterSerializer

    def filter_queryset(self, queryset: Any) -> QuerySet:
        if self.action != "list":
            return queryset
        query, tag = (sanitize_text(self.request.query_params.get(name, "")) for name in ("q", "tag"))
        return queryset.filter_by_search(query, tag).only(
            "name", "nickname", "tags", "knows_user", "thumbnail", "created_at"
        )

    @extend_schema(request={"application/json": CharacterSerializer, "multipart/form-data": FileSerializer})
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Create a character from PNG, JSON or CHARX files, from card JSON, or from fields. Imports add `notices`."""
        owner: Any = request.user
        if request.FILES:
            return import_files(request, lambda *file: self._serialize_import(*cards.import_card(owner, *file)))
        body = request.data
        if type(body) is dict and self._is_card_document(body):
            knows_user = read_boolean(body.pop("knows_user", False), "knows_user")
            character, notices = cards.store_card(owner, CardFile(body), knows_user=knows_user)
            return Response(self._serialize_import(character, notices), status=201)
        return super().create(request, *args, **kwargs)

    def _is_card_document(self, body: dict[str, Any]) -> bool:
        if body.keys() & {"data", "character_book", "extensions", "char_name"}:
            return True
        if not body.get("name") or any(key.startswith(("depth_prompt", "linked_lorebooks")) for key in body):
            return False
        # A V1 card is also flat, but may have unknown keys or looser types than the serializer accepts.
        serializer = CharacterSerializer(data=body, context=self.get_serializer_context())
        return bool(body.keys() - serializer.fields.keys()) or not serializer.is_valid()

    def _serialize_import(self, character: Character, notices: list[str]) -> dict[str, Any]:
        return {**self.get_serializer(character).data, "notices": notices}

    def perform_destroy(self, instance: Character) -> None:
        characters.delete_character(instance)

    @extend_schema(
        parameters=[
            OpenApiParameter("kind", location="path", enum=list(MEDIA_TYPES)),
            OpenApiParameter("memories", bool, description="false gives the copy to share, without the diary."),
        ],
        responses={(200, media_type): bytes for media_type in MEDIA_TYPES.values()},
    )
    def export_card(self, request: Request, pk: int, kind: str) -> HttpResponse:
        """Export the character as a V3 card."""
        character = self.get_object()
        memories = read_boolean(request.query_params.get("memories", True), "memories")
        content = cards.export_card(character, kind, memories)
        return build_download_response(content, character.name, kind, MEDIA_TYPES[kind])

    @extend_schema(request=None, responses={201: CharacterSerializer})
    @action(detail=False, methods=["post"])
    def example(self, request: Any) -> Response:
        """Create the example character."""
        return Response(self.get_serializer(cards.add_example(request.user)).data, status=201)

    @extend_schema(request={"multipart/form-data": FileSerializer}, responses=CharacterSerializer)
    @action(detail=True, methods=["put", "delete"])
    def picture(self, request: Request, pk: int) -> Response:
        """Replace or remove the picture."""
        character, file = self.get_object(), request.FILES.get("file")
        if request.method == "PUT" and not (file and file.size):
            raise ApplicationError("Send the picture in the field `file`.", code="file_required")
        characters.save_character(character, picture=file.read() if file else b"")
        return Response(self.get_serializer(character).data)

    @extend_schema(request=None, responses=LorebookSerializer)
    @action(detail=True, methods=["post"])
    def lorebook(self, request: Request, pk: int) -> Response:
        """Return the card's embedded lorebook, creating an empty one if needed."""
        return Response(LorebookSerializer(lorebooks.get_or_create_embedded_book(self.get_object())).data)
