from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import generics, mixins, serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from conversations.models import Conversation
from memoryproject.accounts.api import OwnedViewSet
from usermemory.service import OwnerMemoryService

from . import actions
from .models import MAX_PART_CHARACTERS, SummaryPart


class SummaryPartSerializer(serializers.ModelSerializer):
    text = serializers.CharField(max_length=MAX_PART_CHARACTERS)
    upcoming = serializers.BooleanField(
        source="is_upcoming", read_only=True, help_text="It enters the prompt when the window next moves."
    )

    class Meta:
        model = SummaryPart
        read_only_fields = ["first_position", "last_position", "witnesses", "edited", "outdated"]
        fields = ["id", "text", "upcoming", *read_only_fields]


class SummaryView(generics.ListAPIView):
    """The running summary of what has left this chat's window, oldest part first."""

    queryset = SummaryPart.objects.none()
    serializer_class = SummaryPartSerializer
    ordering = ["last_position", "outdated"]

    def filter_queryset(self, queryset: Any) -> Any:
        chat = get_object_or_404(Conversation.objects.for_user(self.request.user), pk=self.kwargs["pk"])
        parts = OwnerMemoryService(chat.owner).list_summary_parts()
        return parts.filter(conversation=chat, parent=None).select_related("conversation")


class SummaryPartViewSet(mixins.DestroyModelMixin, OwnedViewSet):
    queryset = SummaryPart.objects.all()
    serializer_class = SummaryPartSerializer

    def get_queryset(self) -> Any:
        return OwnerMemoryService(self.request.user).list_summary_parts()  # type: ignore[arg-type]

    def partial_update(self, request: Any, pk: str) -> Response:
        """No model changes your sentences. If a message of the part changes, they stay beside its new summary."""
        part, serializer = self.get_object(), self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        return Response(self.get_serializer(actions.edit_part(part, serializer.validated_data["text"])).data)

    def perform_destroy(self, instance: SummaryPart) -> None:
        OwnerMemoryService(instance.owner).forget_memory("summary", instance.pk)

    @extend_schema(request=None, responses={202: None})
    @action(["post"], detail=True)
    def rewrite(self, request: Any, pk: str) -> Response:
        """Discards it, edits included, and has its messages summarised again."""
        actions.rewrite_part(self.get_object())
        return Response(status=202)
