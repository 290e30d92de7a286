from dataclasses import replace
from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from characters.models import Character
from conversations.api.serializers import OmitNullsSerializer, RememberedSerializer
from conversations.memory import RetrievalContext
from conversations.projects.requests import ProjectSelector, get_request_project
from conversations.prompt.memory_context import MemoryContext, build_memory_context, build_unstored_turn
from conversations.prompt.sections import describe_today
from conversations.remembered import RememberedMemory
from memoryproject.accounts.api import OwnedField
from memoryproject.core.api import validate_request
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens

from .memory import build_envelope_serializer


class ContextRequestSerializer(OmitNullsSerializer, ProjectSelector):
    query = serializers.CharField(max_length=settings.MAX_MESSAGE_CHARACTERS, help_text="The user's new message.")
    character = OwnedField(
        queryset=Character.objects.all(), required=False, help_text="Who replies. By default, the assistant."
    )
    max_tokens = serializers.IntegerField(required=False, min_value=1, help_text="By default, as in a chat.")


class ContextBlockSerializer(serializers.Serializer):
    text = serializers.CharField(help_text="For a system message. Empty if nothing is remembered.")
    token_count = serializers.IntegerField(help_text="An estimate.")
    sources = RememberedSerializer(many=True)
    left_out = serializers.ListField(child=serializers.CharField(), help_text="Sources that failed or timed out.")


class ContextView(APIView):
    @extend_schema(
        request=ContextRequestSerializer, responses=build_envelope_serializer("MemoryContext", ContextBlockSerializer())
    )
    def post(self, request: Any) -> Response:
        """Returns the project's instructions and the memories that a reply in a new chat would be given."""
        data, project = validate_request(ContextRequestSerializer, request).validated_data, get_request_project(request)
        instructions, max_tokens = project.instructions if project else "", data.get("max_tokens")
        today = describe_today(request.user)
        if max_tokens:
            instructions = clip_to_tokens(instructions, max_tokens // 2)
            max_tokens = max(max_tokens - estimate_tokens(f"{instructions}\n\n{today}\n\n"), 0)
        turn = build_unstored_turn(request.user, project, data.get("character"), [data["query"]])
        context = build_memory_context(turn, max_tokens)
        text = "\n\n".join(filter(None, [instructions, context.get_text() and today, context.get_text()]))
        result = {
            "text": text,
            "token_count": estimate_tokens(text),
            "sources": _describe_sources(turn, context),
            "left_out": [result.source.title for result in context.results if result.failure],
        }
        return Response({"success": True, "data": ContextBlockSerializer(result).data})


def _describe_sources(turn: RetrievalContext, context: MemoryContext) -> list[RememberedMemory]:
    sources = []
    for result in context.results:
        refs = [memory.ref for memory in result.memories]
        descriptions = result.source.describe_refs(turn.owner, refs) if refs else {}
        for ref in filter(descriptions.__contains__, refs):
            redact_text, description = turn.get_redactor().redact_text, descriptions[ref]
            redacted = replace(description, label=redact_text(description.label), text=redact_text(description.text))
            sources.append(RememberedMemory(result.source.name, ref, redacted))
    return sources
