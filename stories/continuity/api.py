"""API routes for continuity flags."""

from django.db.models import F
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from ..api.nested import StoryNestedViewSet
from .checking import dismiss_flag
from .models import ContinuityFlag


class StoredFlagSerializer(serializers.ModelSerializer):
    chapter = serializers.IntegerField(source="number")
    evidence_chapter = serializers.IntegerField(source="evidence_number", allow_null=True)

    class Meta:
        model = ContinuityFlag
        fields = ["id", "chapter", "kind", "sentence", "issue", "evidence", "evidence_chapter"]


class FlagViewSet(StoryNestedViewSet):
    """The continuity flags of all chapters. Deleting one dismisses it until the next check."""

    queryset = ContinuityFlag.objects.annotate(
        number=F("chapter__number"), evidence_number=F("evidence_chapter__number")
    )
    serializer_class = StoredFlagSerializer
    story_path = "chapter__story"
    ordering = ["id"]

    def destroy(self, request: Request, **_: str) -> Response:
        dismiss_flag(self.get_object())
        return Response(status=204)
