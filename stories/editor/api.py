"""API routes for autosaves."""

from django.db.models import F
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from ..api.nested import StoryNestedViewSet
from ..models import MAX_NAME_LENGTH
from ..queries import get_editable_chapter
from .autosaves import discard_autosave, save_autosave
from .models import Autosave

MAX_ID = 2**63 - 1


class AutosaveSerializer(serializers.ModelSerializer):
    chapter = serializers.IntegerField(source="number", allow_null=True, help_text="Null for a new, unplanned chapter.")

    class Meta:
        model = Autosave
        fields = ["id", "chapter", "title", "content", "revision", "updated_at"]


class NewAutosaveSerializer(serializers.Serializer):
    chapter = serializers.IntegerField(min_value=1, max_value=100_000, help_text="A written chapter or the next one.")
    title = serializers.CharField(max_length=MAX_NAME_LENGTH, allow_blank=True, required=False)
    content = serializers.CharField(allow_blank=True)
    autosave = serializers.IntegerField(min_value=1, max_value=MAX_ID, required=False, help_text="The id to update.")
    revision = serializers.IntegerField(min_value=1, max_value=MAX_ID, required=False, help_text="As last returned.")


class AutosaveViewSet(StoryNestedViewSet):
    """Unpublished text from the editor. It reaches neither readers nor the ledger until the chapter is saved."""

    queryset = Autosave.objects.annotate(number=F("chapter__number"))
    serializer_class = AutosaveSerializer

    @extend_schema(request=NewAutosaveSerializer, responses={200: AutosaveSerializer, 201: AutosaveSerializer})
    def create(self, request: Request, story_id: str) -> Response:
        """Updates `autosave` if it is still at `revision`. Otherwise adds another, so that no text is overwritten."""
        story, body = self.story, self.validate_body(NewAutosaveSerializer)
        autosave = save_autosave(get_editable_chapter(story, body.pop("chapter")), **body)
        return self.build_response(autosave, 201 if autosave.revision == 1 else 200)

    def destroy(self, request: Request, **_: str) -> Response:
        discard_autosave(self.get_object())
        return Response(status=204)
