from typing import Any

from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedField

from ..actions import lorebooks
from ..downloads import build_download_response
from ..models import Character, Lorebook, LoreEntry
from .base import FileSerializer, RowViewSet, build_text_list_field, import_files


class LoreEntrySerializer(serializers.ModelSerializer):
    keys = build_text_list_field()
    secondary_keys = build_text_list_field()

    class Meta:
        model = LoreEntry
        fields = ["id", *lorebooks.ENTRY_FIELDS]


class LorebookSummarySerializer(serializers.ModelSerializer):
    characters = OwnedField(queryset=Character.objects.all(), many=True, required=False)

    class Meta:
        model = Lorebook
        fields = ["id", *lorebooks.BOOK_FIELDS, "everywhere", "characters", "embedded_in"]
        read_only_fields = ["embedded_in"]


class LorebookSerializer(LorebookSummarySerializer):
    entries = serializers.SerializerMethodField()

    class Meta(LorebookSummarySerializer.Meta):
        fields = [*LorebookSummarySerializer.Meta.fields, "entries"]

    @extend_schema_field(LoreEntrySerializer(many=True))
    def get_entries(self, book: Lorebook) -> list[Any]:
        return list(book.entries.values(*LoreEntrySerializer.Meta.fields))


class LorebookViewSet(RowViewSet):
    """Lorebooks, embedded ones included."""

    queryset = Lorebook.objects.prefetch_related(Prefetch("characters", Character.objects.only("id")))
    save_action = staticmethod(lorebooks.save_lorebook)

    def get_serializer_class(self) -> type[serializers.Serializer]:
        return LorebookSummarySerializer if self.action == "list" else LorebookSerializer

    @extend_schema(request={"application/json": LorebookSerializer, "multipart/form-data": FileSerializer})
    def create(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        """Create a lorebook from world info or lorebook files, from their JSON, or from fields."""
        if request.FILES:
            return import_files(
                request, lambda *file: self.get_serializer(lorebooks.import_lorebook(request.user, *file)).data
            )
        if isinstance(request.data, dict) and "entries" in request.data:
            book = lorebooks.store_book(request.user, lorebooks.read_book(request.data))
            return Response(self.get_serializer(book).data, status=201)
        return super().create(request, *args, **kwargs)

    @extend_schema(responses=dict)
    @action(detail=True)
    def export(self, request: Request, pk: int) -> HttpResponse:
        """Export the lorebook as SillyTavern world info."""
        book = self.get_object()
        return build_download_response(lorebooks.export_lorebook(book), book.label, "json")


class LoreEntryViewSet(RowViewSet):
    """The entries of a lorebook, in creation order."""

    queryset = LoreEntry.objects.all()
    serializer_class = LoreEntrySerializer
    save_action = staticmethod(lorebooks.save_entry)
    ordering = ["id"]

    def build_row(self) -> LoreEntry:
        return LoreEntry(book=self._get_book())

    def _get_book(self) -> Lorebook:
        return get_object_or_404(Lorebook.objects.for_user(self.request.user), pk=self.kwargs["book_id"])

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return queryset.filter(book=self._get_book())
