from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.response import Response
from rest_framework.views import APIView

from memoryproject.accounts.api import OwnedViewSet
from memoryproject.accounts.models import User
from memoryproject.core.api import validate_request
from usermemory.learning.api import DataPagination, DoneSerializer, build_data_response, build_message_response
from usermemory.recall.api.memory import build_envelope_serializer
from usermemory.service import MemoryService

from . import actions
from .document import serialize_profile
from .models import Change, Item
from .serializers import AnalysedSerializer, AnalyzeSerializer, ChangeSerializer, ItemSerializer, ProfileSerializer
from .worker import analyze_messages

API = Change.Trigger.API
PROFILE_RESPONSE = build_envelope_serializer("WholeProfile", ProfileSerializer())
ITEM_RESPONSE = build_envelope_serializer("OneProfileItem", ItemSerializer())


def _read_profile(owner: User) -> dict[str, Any]:
    return serialize_profile(owner, list(MemoryService(owner).list_profile_items()))


class ProfileView(APIView):
    @extend_schema(responses=PROFILE_RESPONSE)
    def get(self, request: Any) -> Response:
        """The profile: what is known of the user, as one document."""
        return build_data_response(_read_profile(request.user))

    @extend_schema(request=ProfileSerializer, responses=PROFILE_RESPONSE)
    def put(self, request: Any) -> Response:
        """Replaces the fields that are given, and leaves the others alone. An empty value clears a field."""
        actions.replace_fields(request.user, validate_request(ProfileSerializer, request).validated_data, API)
        return self.get(request)

    @extend_schema(responses={200: DoneSerializer})
    def delete(self, request: Any) -> Response:
        """Erases the profile and its history. Messages sent so far are not analysed again."""
        actions.clear_profile(request.user, API)
        return build_message_response("Memory deleted successfully")


class AnalyzeView(APIView):
    @extend_schema(request=AnalyzeSerializer, responses=AnalysedSerializer)
    def post(self, request: Any) -> Response:
        """Updates the profile from these messages before it answers. The messages are not stored."""
        data = validate_request(AnalyzeSerializer, request).validated_data
        options = [data[name] or "" for name in ("chatId", "locale", "modelId")]
        result = analyze_messages(request.user, data["messages"], *options)
        return build_data_response(_read_profile(request.user), **result)


class ItemViewSet(mixins.ListModelMixin, OwnedViewSet):
    """The profile item by item, each with its sources."""

    queryset = Item.objects.all()
    serializer_class = ItemSerializer
    pagination_class = DataPagination

    def get_queryset(self) -> Any:
        memory = MemoryService(self.request.user)  # type: ignore[arg-type]
        return memory.list_profile_items().prefetch_related("sources")

    @extend_schema(responses={201: ITEM_RESPONSE})
    def create(self, request: Any) -> Response:
        item = actions.write_item(request.user, API, **validate_request(ItemSerializer, request).validated_data)
        return build_data_response(ItemSerializer(item).data, 201)

    @extend_schema(responses=ITEM_RESPONSE)
    def partial_update(self, request: Any, pk: str) -> Response:
        item, serializer = self.get_object(), ItemSerializer(data=request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        item = actions.write_item(request.user, API, item, **serializer.validated_data)
        return build_data_response(ItemSerializer(item).data)

    @extend_schema(responses={200: DoneSerializer})
    def destroy(self, request: Any, pk: str) -> Response:
        """Forgets it for good. Its text leaves the history, and its messages leave recall."""
        MemoryService(request.user).forget_memory("profile", int(pk), API)
        return build_message_response("Item forgotten")


class HistoryViewSet(mixins.ListModelMixin, OwnedViewSet):
    """The profile's audit trail, newest first."""

    queryset = Change.objects.all()
    serializer_class = ChangeSerializer
    pagination_class = DataPagination

    @extend_schema(request=None, responses=PROFILE_RESPONSE)
    @action(["post"], detail=True)
    def restore(self, request: Any, pk: str) -> Response:
        """Puts the profile back as it was after this change's update. What was forgotten stays so."""
        actions.restore_profile(self.get_object(), API)
        return build_data_response(_read_profile(request.user))
