from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from conversations.projects.requests import ProjectSelector, get_request_project
from memoryproject.core.api import Pagination, validate_request
from usermemory.service import MemoryService, OwnerMemoryService

from .feed import MAX_OFFSET, load_feed
from .segments import clamp_time


class TimelineQuerySerializer(serializers.Serializer):
    after = serializers.DateTimeField(default=None, help_text="From this date or time on.")
    before = serializers.DateTimeField(default=None, help_text="Up to this date or time, but not at it.")
    limit = serializers.IntegerField(min_value=1, max_value=Pagination.max_page_size, default=200)
    offset = serializers.IntegerField(min_value=0, max_value=MAX_OFFSET, default=0)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return attrs | {name: clamp_time(attrs[name]) for name in ("after", "before") if attrs[name]}


class TimelineItemSerializer(serializers.Serializer):
    date = serializers.DateField(source="first_day", help_text="In the account's time zone.")
    precision = serializers.ChoiceField(["day", "month", "year"], help_text="`date` is the first day of this unit.")
    kind = serializers.ChoiceField(["chat", "event", "plan", "fact"])
    id = serializers.IntegerField(help_text="For `/api/memory/digests` if `kind` is chat, or else `/api/memory/facts`.")
    title = serializers.CharField(help_text="Of the chat. Empty for other kinds.")
    text = serializers.CharField()
    conversation_id = serializers.IntegerField(allow_null=True)
    message_id = serializers.IntegerField(allow_null=True, help_text="The first or the quoted source message.")


class TimelineView(APIView):
    @extend_schema(
        parameters=[TimelineQuerySerializer, ProjectSelector],
        responses=inline_serializer(
            "Timeline",
            {
                "success": serializers.BooleanField(),
                "data": TimelineItemSerializer(many=True),
                "next": serializers.URLField(allow_null=True),
            },
        ),
    )
    def get(self, request: Any) -> Response:
        """The digests of chats and the facts that have a date, newest first."""
        query = validate_request(TimelineQuerySerializer, request, request.query_params).validated_data
        items, has_more = load_feed(MemoryService(request.user, get_request_project(request)), **query)
        next_url = replace_query_param(request.build_absolute_uri(), "offset", query["offset"] + query["limit"])
        data = TimelineItemSerializer(items, many=True).data
        return Response({"success": True, "data": data, "next": next_url if has_more else None})


class DigestView(APIView):
    @extend_schema(responses={200: inline_serializer("DigestForgotten", {"success": serializers.BooleanField()})})
    def delete(self, request: Any, pk: int) -> Response:
        """Forgets a digest for good. If it still consists of a first and last turn, those are forgotten too."""
        OwnerMemoryService(request.user).forget_memory("digest", pk)
        return Response({"success": True})
