from itertools import takewhile
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import OuterRef, QuerySet
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedViewSet
from memoryproject.core.api import validate_request

from ..actions import chats, history, members, replies
from ..actions.prompt_preview import preview_prompt
from ..models import Conversation, Member, Message
from ..projects.requests import ProjectSelector, get_request_project, select_project
from . import serializers as schemas
from .replies import STREAM_DESCRIPTION, build_draft_response, build_reply_response, serialize_message


class ChatFilter(ProjectSelector):
    q = serializers.CharField(required=False, allow_blank=True, help_text="Text in the title or in a message.")
    character = serializers.IntegerField(required=False)


class MessageFilter(serializers.Serializer):
    order = serializers.ChoiceField(["oldest", "newest"], default="oldest")
    q = serializers.CharField(default="", allow_blank=True, help_text="Only messages that contain this text.")


class DeletionOptions(serializers.Serializer):
    keep_diary = serializers.BooleanField(default=False, help_text="Keep diary entries derived from the text.")
    copies = serializers.BooleanField(default=False, help_text="Also delete the copies of the text in forks.")


class SendHeaders(serializers.Serializer):
    key = serializers.CharField(max_length=100, allow_blank=True)


IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key", location="header", description="A repeat with the same key stores nothing and returns 200."
)


@extend_schema_view(
    list=extend_schema(parameters=[ChatFilter], responses=schemas.ConversationSerializer),
    destroy=extend_schema(parameters=[DeletionOptions]),
)
class ConversationViewSet(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin, OwnedViewSet
):
    """Chats, the most recently active first."""

    queryset = Conversation.objects.all()
    http_method_names = ["get", "post", "patch", "delete"]
    ordering = ["-updated_at", "-id"]

    def filter_queryset(self, queryset: Any) -> QuerySet:
        if self.action != "list":
            return queryset
        filters = validate_request(ChatFilter, self.request, self.request.query_params).validated_data
        listed = queryset.list_in_project(self.request.user, get_request_project(self.request))
        matches = listed.filter_by_search(self.request.user, filters.get("q", ""), filters.get("character"))
        lorebook_links = Conversation.lorebooks.through.objects.filter(conversation=OuterRef("pk")).order_by("lorebook")
        member_rows = Member.objects.filter(conversation=OuterRef("pk")).order_by("id")
        return matches.with_labels().annotate(
            member_ids=ArraySubquery(member_rows.values("character")),
            lorebook_ids=ArraySubquery(lorebook_links.values("lorebook")),
        )

    def get_serializer_class(self) -> type[schemas.ConversationSerializer]:
        return schemas.ListedConversationSerializer if self.action == "list" else schemas.ConversationSerializer

    @extend_schema(request=schemas.NewConversationSerializer, responses={201: schemas.CreatedConversationSerializer})
    def create(self, request: Any) -> Response:
        """Create a chat. Any history is stored and indexed, and no language model is called."""
        data = validate_request(schemas.NewConversationSerializer, request).validated_data
        project = get_request_project(request, create=True)
        conversation, stored_messages = chats.create_conversation(request.user, project=project, **data)
        conversation.stored_messages = stored_messages  # type: ignore[attr-defined]
        return Response(schemas.CreatedConversationSerializer(conversation).data, 201)

    def perform_update(self, serializer: Any) -> None:
        fields, body = dict(serializer.validated_data), serializer.initial_data
        if "project" in body or body.get("user_id") is not None:
            fields["project"] = select_project(self.request, [body], create=True)
        chats.change_conversation(serializer.instance, **fields)

    def perform_destroy(self, instance: Conversation) -> None:
        data = validate_request(DeletionOptions, self.request, self.request.query_params).validated_data
        chats.delete_conversation(instance, data["keep_diary"], data["copies"])

    @extend_schema(parameters=[MessageFilter], responses=schemas.MessageSerializer(many=True))
    @action(detail=True, url_path="messages")
    def list_messages(self, request: Request, pk: str) -> Response:
        """List the chat's messages."""
        data = validate_request(MessageFilter, request, request.query_params).validated_data
        self.ordering = ["-position" if data["order"] == "newest" else "position"]
        messages = self.get_object().messages.with_versions()
        page = self.paginate_queryset(messages.containing_text(data["q"]) if data["q"] else messages)
        return self.get_paginated_response(schemas.MessageSerializer(page, many=True).data)

    @extend_schema(
        request=schemas.SendSerializer,
        responses={201: schemas.TurnSerializer},
        parameters=[IDEMPOTENCY_KEY],
        description="Send a message and return the replies. If the model fails, the status is 502 and the message "
        "is still stored: regenerate the failed reply to retry." + STREAM_DESCRIPTION,
    )
    @list_messages.mapping.post
    def send_message(self, request: Request, pk: str) -> HttpResponseBase:
        conversation, body = self.get_object(), validate_request(schemas.SendSerializer, request)
        content, options = body.validated_data["content"], body.get_memory_options()
        result = replies.send_message(conversation, content, options, _get_idempotency_key(request))
        user_message = serialize_message(result.message)
        if result.is_duplicate:
            return Response({"message": user_message, "replies": _serialize_stored_replies(result.message)})
        return build_reply_response(body, result.reply, 201, user_message)

    @extend_schema(
        request=schemas.HistorySerializer,
        responses={201: schemas.AppendedHistorySerializer},
        parameters=[IDEMPOTENCY_KEY],
    )
    @action(detail=True, methods=["post"], url_path="history")
    def append_history(self, request: Request, pk: str) -> Response:
        """Append turns and generate no reply. They are indexed for recall."""
        conversation, body = self.get_object(), validate_request(schemas.HistorySerializer, request)
        messages, is_duplicate = history.append_history(
            conversation, body.build_drafts(conversation), body.validated_data["learn"], _get_idempotency_key(request)
        )
        result = schemas.AppendedHistorySerializer({"id": conversation.pk, "messages": messages})
        return Response(result.data, 200 if is_duplicate else 201)

    @extend_schema(
        request=schemas.AskSerializer,
        responses={201: schemas.MessageSerializer},
        description="Generate a reply without sending a message." + STREAM_DESCRIPTION,
    )
    @action(detail=True, methods=["post"], url_path="reply")
    def request_reply(self, request: Request, pk: str) -> HttpResponseBase:
        conversation, body = self.get_object(), validate_request(schemas.AskSerializer, request)
        speaker = body.validated_data.get("character")
        reply = replies.request_reply(conversation, body.get_memory_options(), [speaker] if speaker else [])
        return build_reply_response(body, reply, 201)

    @extend_schema(request=schemas.ImpersonateSerializer, responses=schemas.DraftSerializer)
    @action(detail=True, methods=["post"], url_path="impersonate")
    def draft_user_message(self, request: Request, pk: str) -> HttpResponseBase:
        """Draft the user's next message without storing it. It counts as a reply in limits and usage.

        With `stream`, the response is server-sent events: any number of `draft` (`{text}`, to append to `content`),
        and `error` if it failed.
        """
        conversation = self.get_object()
        return build_draft_response(validate_request(schemas.ImpersonateSerializer, request), conversation)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], url_path="stop")
    def stop_reply(self, request: Request, pk: str) -> Response:
        """Stop the streaming reply and keep its partial text."""
        replies.stop_reply(self.get_object())
        return Response(status=204)

    @extend_schema(responses=schemas.PromptSerializer)
    @action(detail=True, url_path="prompt")
    def preview_prompt(self, request: Request, pk: str) -> Response:
        """Return the prompt that the next reply would be generated from."""
        return Response(schemas.PromptSerializer(preview_prompt(self.get_object())).data)

    @extend_schema(responses=schemas.MemberSerializer(many=True))
    @action(detail=True, url_path="members")
    def list_members(self, request: Request, pk: str) -> Response:
        """List the chat's current members."""
        self.ordering = ["id"]
        page = self.paginate_queryset(self.get_object().members.select_related("character"))
        return self.get_paginated_response(schemas.MemberSerializer(page, many=True).data)

    @extend_schema(request=schemas.MemberSerializer, responses={201: schemas.MemberSerializer})
    @list_members.mapping.post
    def add_member(self, request: Request, pk: str) -> Response:
        """Add a character. It has no access to the earlier messages."""
        conversation, data = self.get_object(), validate_request(schemas.MemberSerializer, request).validated_data
        member = members.add_member(conversation, data["character"])
        return Response(schemas.MemberSerializer(members.mute_member(member, data.get("muted", False))).data, 201)

    @extend_schema(
        request=schemas.MuteSerializer,
        responses=schemas.MemberSerializer,
        parameters=[OpenApiParameter("character", int, "path")],
    )
    @action(detail=True, methods=["patch"], url_path=r"members/(?P<character>\d{1,18})")
    def update_member(self, request: Request, pk: str, character: str) -> Response:
        """Mute or unmute a member. A muted member still witnesses new messages."""
        member = get_object_or_404(self.get_object().members, character=character)
        muted = validate_request(schemas.MuteSerializer, request).validated_data["muted"]
        return Response(schemas.MemberSerializer(members.mute_member(member, muted)).data)

    @extend_schema(responses={204: None}, parameters=[OpenApiParameter("character", int, "path")])
    @update_member.mapping.delete
    def remove_member(self, request: Request, pk: str, character: str) -> Response:
        """Remove a member. It keeps access to the messages that it has witnessed."""
        members.remove_member(get_object_or_404(self.get_object().members, character=character))
        return Response(status=204)


def _get_idempotency_key(request: Request) -> str:
    headers = {"key": request.headers.get(IDEMPOTENCY_KEY.name, "")}
    return validate_request(SendHeaders, request, headers).validated_data["key"]


def _serialize_stored_replies(message: Message) -> list[dict[str, Any]]:
    later = message.conversation.messages.filter(position__gt=message.position).order_by("position").with_versions()
    return [serialize_message(reply) for reply in takewhile(lambda row: row.role == Message.Role.ASSISTANT, later[:50])]
