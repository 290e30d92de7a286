from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.projects.requests import ProjectSelector, get_request_project
from memoryproject.core.api import validate_request
from usermemory.learning.api import ID_RANGE, DoneSerializer, build_data_response, build_message_response
from usermemory.recall.api.memory import build_envelope_serializer

from . import actions
from .models import ForgetProposal
from .proposals import list_pending_proposals


class ProposedMatchSerializer(serializers.Serializer):
    id = serializers.CharField()
    label = serializers.CharField(source="description.label")  # type: ignore[assignment]
    text = serializers.CharField(source="description.text")
    url = serializers.CharField(source="description.url")
    date = serializers.DateTimeField(source="description.date", allow_null=True)


class ProposalSerializer(serializers.Serializer):
    id = serializers.IntegerField(source="proposal.pk")
    message_id = serializers.IntegerField(source="proposal.reply_id", allow_null=True, help_text="The reply, if any.")
    client = serializers.CharField(source="proposal.client", help_text="The MCP client, if any.")
    created_at = serializers.DateTimeField(source="proposal.created_at")
    matches = ProposedMatchSerializer(many=True)


class ProposalFilterSerializer(serializers.Serializer):
    message = serializers.IntegerField(required=False, help_text="Only the proposal of this reply.", **ID_RANGE)


class ConfirmationSerializer(serializers.Serializer):
    matches = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="The ids of the matches to forget. By default, all."
    )


class ProposalListView(APIView):
    @extend_schema(
        parameters=[ProposalFilterSerializer, ProjectSelector],
        responses=build_envelope_serializer("ForgetProposals", ProposalSerializer(many=True)),
    )
    def get(self, request: Any) -> Response:
        """What a model or an MCP client has proposed to forget. Nothing is removed until it is confirmed."""
        filters = validate_request(ProposalFilterSerializer, request, request.query_params).validated_data
        proposals = list_pending_proposals(request.user, filters.get("message"), get_request_project(request))
        return build_data_response(ProposalSerializer(proposals, many=True).data)


class ProposalView(APIView):
    @extend_schema(responses={200: DoneSerializer})
    def delete(self, request: Any, pk: int) -> Response:
        """Dismisses the proposal, and forgets nothing."""
        get_object_or_404(ForgetProposal.objects.for_user(request.user), pk=pk).delete()
        return build_message_response("Dismissed")


class ConfirmationView(APIView):
    @extend_schema(request=ConfirmationSerializer, responses={200: DoneSerializer})
    def post(self, request: Any, pk: int) -> Response:
        """Forgets the matches, and the chat message that asked for that."""
        proposal = get_object_or_404(ForgetProposal.objects.for_user(request.user), pk=pk)
        match_ids = validate_request(ConfirmationSerializer, request).validated_data.get("matches")
        actions.confirm_proposal(proposal, match_ids)
        return build_message_response("Forgotten")
