import uuid
from dataclasses import asdict
from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from ..actions import personas, presets
from ..downloads import build_download_response
from ..models import Persona, Preset, Role
from ..prompting.order import Prompt
from .base import FileSerializer, RowViewSet, import_files


class PresetPromptSerializer(serializers.Serializer):
    identifier = serializers.CharField(required=False)
    name = serializers.CharField(required=False, allow_blank=True)
    role = serializers.ChoiceField(Role.choices, required=False)
    content = serializers.CharField(required=False, allow_blank=True, trim_whitespace=False)
    enabled = serializers.BooleanField(required=False)
    marker = serializers.BooleanField(required=False, help_text="It stands for a part of the card, which is {{slot}}.")
    depth = serializers.IntegerField(min_value=0, required=False, allow_null=True, help_text="Puts it in the chat.")
    forbid_overrides = serializers.BooleanField(required=False)


class PresetSerializer(serializers.ModelSerializer):
    prompts = PresetPromptSerializer(many=True, required=False)
    stop = serializers.ListField(child=serializers.CharField(trim_whitespace=False), required=False)

    class Meta:
        model = Preset
        exclude = ["owner", "remainder"]

    def validate_prompts(self, prompts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [asdict(Prompt(prompt.pop("identifier", None) or str(uuid.uuid4()), **prompt)) for prompt in prompts]


class PresetViewSet(RowViewSet):
    """Presets. `prompts` is replaced as a whole."""

    queryset = Preset.objects.defer("remainder")
    serializer_class = PresetSerializer
    save_action = staticmethod(presets.save_preset)

    @extend_schema(request={"application/json": PresetSerializer, "multipart/form-data": FileSerializer})
    def create(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        """Create a preset from SillyTavern or choral files, or from fields. Imports add `notices`."""

        def import_file(data: bytes, name: str) -> dict[str, Any]:
            preset, notices = presets.import_preset(request.user, data, name)
            return {**self.get_serializer(preset).data, "notices": notices}

        return import_files(request, import_file) if request.FILES else super().create(request, *args, **kwargs)

    @extend_schema(responses=dict)
    @action(detail=True)
    def export(self, request: Request, pk: int) -> HttpResponse:
        """Export the preset as a SillyTavern chat completion preset."""
        preset = self.get_object()
        return build_download_response(presets.export_preset(preset), preset.name, "json")


class PersonaSerializer(serializers.ModelSerializer):
    class Meta:
        model = Persona
        exclude = ["owner"]


class PersonaViewSet(RowViewSet):
    """Personas: the user's identities in role-play chats."""

    queryset = Persona.objects.all()
    serializer_class = PersonaSerializer

    @extend_schema(request={"application/json": PersonaSerializer, "multipart/form-data": FileSerializer})
    def create(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        """Create a persona from fields, or import SillyTavern's settings.json or persona backup as `results`."""

        def import_file(data: bytes, name: str) -> dict[str, Any]:
            imported_personas = personas.import_personas(request.user, data).values()
            return {"results": self.get_serializer(imported_personas, many=True).data}

        return import_files(request, import_file) if request.FILES else super().create(request, *args, **kwargs)
