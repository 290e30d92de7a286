from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.models import Message
from memoryproject.core.api import validate_request
from usermemory.learning import scheduling
from usermemory.learning.api import ID_RANGE, DoneSerializer, build_data_response, build_message_response
from usermemory.profile.models import Change
from usermemory.recall.api.memory import build_envelope_serializer

from . import actions
from .matches import find_matches
from .selection import select_messages
from .status import get_learning_status


class ChatChoiceSerializer(serializers.Serializer):
    conversations = serializers.ListField(
        child=serializers.IntegerField(**ID_RANGE),
        required=False,
        allow_empty=False,
        max_length=10_000,
        help_text="By default, every chat.",
    )
    first = serializers.IntegerField(required=False, help_text="Only chats from this id on.", **ID_RANGE)
    last = serializers.IntegerField(required=False, help_text="Only chats up to this id.", **ID_RANGE)


class EstimateSerializer(serializers.Serializer):
    messages = serializers.IntegerField(help_text="Those that have not been learned from.")
    turns = serializers.IntegerField()
    cost = serializers.FloatField(help_text="Dollars. It errs high.")
    model = serializers.CharField()
    host = serializers.CharField()


class ProblemSerializer(serializers.Serializer):
    kind = serializers.CharField()
    error = serializers.CharField()
    count = serializers.IntegerField()
    retry_at = serializers.DateTimeField(allow_null=True)


class WorkSerializer(serializers.Serializer):
    paused = serializers.BooleanField(help_text="Set `learning_paused` at /api/account.")
    pending = serializers.IntegerField()
    failed = serializers.IntegerField(help_text="Given up, until it is retried.")
    from_history = serializers.IntegerField()
    problems = ProblemSerializer(many=True)


class MatchSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(
        ["fact", "profile", "message"],
        help_text="Remove it with DELETE /api/memory/facts/ID, DELETE /api/memory/items/ID "
        "or POST /api/messages/ID/forget.",
    )
    id = serializers.IntegerField(**ID_RANGE)
    text = serializers.CharField(read_only=True)


ESTIMATE_RESPONSE = build_envelope_serializer("LearningEstimate", EstimateSerializer())
STATUS_RESPONSE = build_envelope_serializer("LearningWork", WorkSerializer())


class LearnView(APIView):
    @extend_schema(parameters=[ChatChoiceSerializer], responses=ESTIMATE_RESPONSE)
    def get(self, request: Any) -> Response:
        """What it would cost to learn facts and the profile from stored or imported chats."""
        selection = validate_request(ChatChoiceSerializer, request, request.query_params).validated_data
        estimate = actions.estimate_learning(request.user, select_messages(request.user, **selection))
        return build_data_response(EstimateSerializer(estimate).data)

    @extend_schema(request=ChatChoiceSerializer, responses={202: ESTIMATE_RESPONSE})
    def post(self, request: Any) -> Response:
        """Starts that learning, in the background."""
        messages = select_messages(request.user, **validate_request(ChatChoiceSerializer, request).validated_data)
        estimate = actions.estimate_learning(request.user, messages)
        actions.learn_from_history(request.user, messages)
        return build_data_response(EstimateSerializer(estimate).data, 202)

    @extend_schema(responses={200: DoneSerializer})
    def delete(self, request: Any) -> Response:
        """Stops that learning. What has been learned stays."""
        actions.stop_learning_history(request.user)
        return build_message_response("Stopped")


class LearningStatusView(APIView):
    @extend_schema(responses=STATUS_RESPONSE)
    def get(self, request: Any) -> Response:
        """Facts, profile updates and summaries that are waiting or have failed."""
        return build_data_response(get_learning_status(request.user))


class RetryView(APIView):
    @extend_schema(request=None, responses=STATUS_RESPONSE)
    def post(self, request: Any) -> Response:
        """Tries the failed work again."""
        scheduling.retry_failed_jobs(request.user.pk)
        return build_data_response(get_learning_status(request.user))


class ForgetEverythingView(APIView):
    @extend_schema(responses={200: DoneSerializer})
    def delete(self, request: Any) -> Response:
        """Forget everything about me: profile, history, facts, summaries and the index. The chats stay readable."""
        actions.forget_everything(request.user, Change.Trigger.API)
        return build_message_response("Everything is forgotten")


class MatchesView(APIView):
    @extend_schema(responses=build_envelope_serializer("ForgetMatches", MatchSerializer(many=True)))
    def get(self, request: Any, pk: int) -> Response:
        """The memories that a "forget…" message of the user's may mean. Empty for any other message."""
        message = get_object_or_404(Message.objects.for_user(request.user), pk=pk)
        return build_data_response(MatchSerializer(find_matches(message), many=True).data)

    @extend_schema(request=MatchSerializer, responses={200: DoneSerializer})
    def post(self, request: Any, pk: int) -> Response:
        """Forgets one of those memories, and the message that asked for it."""
        message = get_object_or_404(Message.objects.for_user(request.user), pk=pk)
        match = validate_request(MatchSerializer, request).validated_data
        actions.forget_match(message, match["kind"], match["id"], Change.Trigger.API)
        return build_message_response("Forgotten")
