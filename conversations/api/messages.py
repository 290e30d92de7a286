from django.db import transaction
from django.db.models import prefetch_related_objects
from django.http import Http404
from django.http.response import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedViewSet
from memoryproject.core.api import validate_request

from ..actions import chats, messages, replies, versions
from ..actions.prompt_preview import preview_prompt
from ..models import Message
from ..remembered import forget_remembered_memory, list_remembered
from . import serializers as schemas
from .chats import DeletionOptions
from .replies import STREAM_DESCRIPTION, build_reply_response, serialize_message


class MessageDeletionOptions(DeletionOptions):
    onward = serializers.BooleanField(default=False, help_text="Also delete every later message of its chat.")


@extend_schema_view(destroy=extend_schema(parameters=[MessageDeletionOptions]))
class MessageViewSet(mixins.RetrieveModelMixin, mixins.DestroyModelMixin, OwnedViewSet):
    """One message. Deleting it also removes all that was derived from it."""

    queryset = Message.objects.select_related("current")
    serializer_class = schemas.MessageSerializer

    @extend_schema(request=schemas.ChangeMessageSerializer)
    @transaction.atomic
    def partial_update(self, request: Request, pk: str) -> Response:
        """Edit the message, select another version, or hide it. Memory is updated in the same transaction."""
        message, data = self.get_object(), validate_request(schemas.ChangeMessageSerializer, request).validated_data
        if "content" in data:
            messages.edit_message(message, data["content"])
        if "version" in data:
            messages.select_version(message, data["version"])
        if "hidden" in data:
            messages.hide_message(message, data["hidden"])
        prefetch_related_objects([message], "versions")
        return Response(serialize_message(message))

    def perform_destroy(self, instance: Message) -> None:
        data = validate_request(MessageDeletionOptions, self.request, self.request.query_params).validated_data
        targets = instance.filter_self_and_later() if data["onward"] else Message.objects.filter(pk=instance.pk)
        messages.delete_messages(instance.owner_id, targets, data["keep_diary"], data["copies"])

    @extend_schema(
        responses={200: schemas.MessageSerializer},
        parameters=[DeletionOptions, OpenApiParameter("number", int, "path")],
    )
    @action(detail=True, methods=["delete"], url_path=r"versions/(?P<number>\d{1,9})")
    def delete_version(self, request: Request, pk: str, number: str) -> Response:
        """Delete the version at this zero-based index, with its derived data. Later indexes shift down."""
        message, data = (
            self.get_object(),
            validate_request(DeletionOptions, request, request.query_params).validated_data,
        )
        if not (version := message.versions.all()[int(number) :].first()):
            raise Http404
        versions.delete_version(message, version, data["keep_diary"], data["copies"])
        return Response(serialize_message(message))

    @extend_schema(
        request=schemas.GenerateSerializer,
        description="Generate a new version of a reply. If that fails, the old one stays current." + STREAM_DESCRIPTION,
    )
    @action(detail=True, methods=["post"], url_path="regenerate")
    def regenerate_reply(self, request: Request, pk: str) -> HttpResponseBase:
        return self._generate_version(request, is_continuation=False)

    @extend_schema(request=schemas.GenerateSerializer, description="Continue as a new version." + STREAM_DESCRIPTION)
    @action(detail=True, methods=["post"], url_path="continue")
    def continue_reply(self, request: Request, pk: str) -> HttpResponseBase:
        return self._generate_version(request, is_continuation=True)

    def _generate_version(self, request: Request, is_continuation: bool) -> HttpResponseBase:
        message, body = self.get_object(), validate_request(schemas.GenerateSerializer, request)
        options = body.get_memory_options(enabled_by_default=message.current.used_memory)
        return build_reply_response(body, replies.regenerate_reply(message, options, is_continuation), 200)

    @extend_schema(request=None, responses={201: schemas.ConversationSerializer})
    @action(detail=True, methods=["post"], url_path="fork")
    def fork_conversation(self, request: Request, pk: str) -> Response:
        """Create a chat from a copy of the history up to and including this message."""
        return Response(schemas.ConversationSerializer(chats.fork_conversation(self.get_object())).data, 201)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="forget")
    def forget_message(self, request: Request, pk: str) -> Response:
        """Remove the message from memory, with all that was derived from it or repeats it. It stays readable."""
        messages.forget_message(self.get_object())
        return Response(serialize_message(self.get_object()))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="remember")
    def remember_message(self, request: Request, pk: str) -> Response:
        """Restore a forgotten or withdrawn message to memory, with the replies that were withdrawn because of it."""
        return Response(serialize_message(messages.remember_message(self.get_object())))

    @extend_schema(responses=schemas.PromptSerializer)
    @action(detail=True, url_path="prompt")
    def preview_prompt(self, request: Request, pk: str) -> Response:
        """Return the prompt that this reply would be regenerated from."""
        message = self.get_object()
        return Response(schemas.PromptSerializer(preview_prompt(message.conversation, message)).data)

    @extend_schema(responses=schemas.RememberedSerializer(many=True))
    @action(detail=True, url_path="memories")
    def list_memories(self, request: Request, pk: str) -> Response:
        """List the memories in the reply's prompt, except those that were since changed, forgotten or deleted."""
        memories = [item for item in list_remembered(self.get_object()) if item.description]
        results = schemas.RememberedSerializer(memories, many=True).data
        return Response({"results": results, "next": None, "previous": None})

    @extend_schema(
        responses={204: None},
        parameters=[OpenApiParameter("source", str, "path"), OpenApiParameter("ref", int, "path")],
    )
    @action(detail=True, methods=["delete"], url_path=r"memories/(?P<source>\w+)/(?P<ref>\d{1,18})")
    def forget_memory(self, request: Request, pk: str, source: str, ref: str) -> Response:
        """Permanently forget one of the memories in the reply's prompt."""
        forget_remembered_memory(self.get_object(), source, int(ref))
        return Response(status=204)
