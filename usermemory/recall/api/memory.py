from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.projects.models import get_partition_id
from conversations.projects.requests import ProjectSelector, get_request_project
from usermemory.service import MemoryService

from .. import actions
from ..stats import count_indexed_messages, count_pending_messages

MAX_RESULTS = 100
ID_FIELD_OPTIONS: dict[str, Any] = {"min_value": 1, "max_value": 2**63 - 1, "required": False}


class QuerySerializer(serializers.Serializer):
    q = serializers.CharField(max_length=settings.MAX_MESSAGE_CHARACTERS, help_text="Words, or a question.")
    limit = serializers.IntegerField(min_value=1, max_value=MAX_RESULTS, default=10)


class SearchSerializer(QuerySerializer):
    exclude_conversation = serializers.IntegerField(**ID_FIELD_OPTIONS)
    character = serializers.IntegerField(help_text="Only what this character witnessed.", **ID_FIELD_OPTIONS)
    role = serializers.ChoiceField(["user", "assistant"], required=False)
    after = serializers.DateTimeField(required=False, help_text="From this time on.")
    before = serializers.DateTimeField(required=False, help_text="Up to this time, but not at it.")


# Shared, because instantiating it copies every field, which takes a tenth as long as a search.
_search_serializer = SearchSerializer()


class HitSerializer(serializers.Serializer):
    message_id = serializers.IntegerField()
    conversation_id = serializers.IntegerField()
    role = serializers.CharField()
    name = serializers.CharField()
    text = serializers.CharField(help_text="The message or, if it is long, its best passage.")
    created_at = serializers.DateTimeField()
    score = serializers.FloatField(help_text="Comparable within one answer only.")


class CountsSerializer(serializers.Serializer):
    messages = serializers.IntegerField(help_text="How many messages recall holds.")
    pending = serializers.IntegerField(
        help_text="How many are not yet fully indexed. Without a project, in all projects too."
    )


def build_envelope_serializer(name: str, data: serializers.Field) -> serializers.Serializer:
    return inline_serializer(name, {"success": serializers.BooleanField(), "data": data})


class SearchView(APIView):
    @extend_schema(
        parameters=[SearchSerializer, ProjectSelector],
        responses=build_envelope_serializer("Recalled", HitSerializer(many=True)),
    )
    def get(self, request: Any) -> Response:
        """Searches the chats of the project or account by words and meaning. Best first, one message a result."""
        filters = dict(_search_serializer.run_validation(request.query_params))
        hits = MemoryService(request.user, get_request_project(request)).search_messages(filters.pop("q"), **filters)
        # Built directly, because a serializer would take a quarter as long as the search.
        data = [
            {
                "message_id": passage.message_id,
                "conversation_id": passage.conversation_id,
                "role": passage.role,
                "name": passage.name,
                "text": passage.text,
                "created_at": passage.created_at,
                "score": round(rank.score, 3),
            }
            for passage, rank in hits
        ]
        return Response({"success": True, "data": data})


class StatsView(APIView):
    @extend_schema(parameters=[ProjectSelector], responses=build_envelope_serializer("RecallStats", CountsSerializer()))
    def get(self, request: Any) -> Response:
        """How many messages recall holds, and how many wait for the index."""
        project = get_request_project(request)
        counts = count_indexed_messages(request.user, get_partition_id(project))
        if not project:
            counts["pending"] = count_pending_messages(request.user)
        return Response({"success": True, "data": counts})


class ClearView(APIView):
    @extend_schema(
        parameters=[ProjectSelector],
        responses={200: inline_serializer("Cleared", {"success": serializers.BooleanField()})},
    )
    def delete(self, request: Any) -> Response:
        """Forgets everything recalled from chats so far, for good. The chats stay readable.

        With a project, only its chats are forgotten. Without one, isolated projects are left alone.
        """
        actions.clear_recall(request.user, get_request_project(request))
        return Response({"success": True})
