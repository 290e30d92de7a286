from typing import Any

from drf_spectacular.utils import extend_schema_field, extend_schema_serializer
from rest_framework import serializers

from conversations.api.serializers import ContentField, OmitNullsSerializer
from conversations.models import Conversation
from memoryproject.accounts.api import OwnedField

from .models import Entry, Size

MAX_BATCH = 50


class EntrySerializer(serializers.ModelSerializer):
    id = serializers.CharField(source="key")

    class Meta:
        model = Entry
        fields = ["id", "content", "created_at", "source_chat", "size", "conversation", "outdated"]


class EntryAnswerSerializer(serializers.Serializer):
    success = serializers.BooleanField(default=True)
    memory = EntrySerializer()


class EntryListSerializer(serializers.Serializer):
    success = serializers.BooleanField(default=True)
    memories = EntrySerializer(many=True)


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "object"}}]})
class TextOrPartsField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        if isinstance(data, list):
            texts = [part.get("text") for part in data if isinstance(part, dict) and part.get("type") == "text"]
            data = " ".join(text for text in texts if isinstance(text, str))
        return super().to_internal_value(data)


class PostedMessageSerializer(serializers.Serializer):
    role = serializers.CharField(default="user")
    character = serializers.CharField(required=False, allow_blank=True, allow_null=True, help_text="Who said it.")
    name = serializers.CharField(required=False, allow_blank=True, allow_null=True, help_text="The same.")
    content = TextOrPartsField(allow_blank=True, allow_null=True, default="")


class SubjectSerializer(OmitNullsSerializer):
    """What to write about."""

    conversation = OwnedField(queryset=Conversation.objects.all(), required=False)
    messages = PostedMessageSerializer(many=True, required=False, help_text="In place of a chat. They are not stored.")
    size = serializers.ChoiceField(Size.choices, default=Size.MEDIUM)
    whole = serializers.BooleanField(default=False, help_text="Cover all of the chat, not just what is new.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        messages = [message for message in attrs.pop("messages", []) if message["content"]]
        attrs["lines"] = [
            (message.get("character") or message.get("name") or message["role"], message["content"])
            for message in messages
        ]
        if not (messages or "conversation" in attrs or "content" in attrs):
            raise serializers.ValidationError("Give `conversation`, or `messages` with some text.")
        return attrs


class NewEntrySerializer(SubjectSerializer):
    characterName = serializers.CharField(required=False, allow_blank=True, max_length=200, help_text="In `messages`.")
    content = ContentField(required=False, help_text="Stores this text as the entry, and calls no model.")


class WriterSerializer(serializers.Serializer):
    id = serializers.CharField(required=False)
    filename = serializers.CharField(required=False, help_text="The same as `id`.")
    name = serializers.CharField(required=False, allow_blank=True, max_length=200)

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(data if isinstance(data, dict) else {"id": data})

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not (pk := attrs.get("id") or attrs.get("filename")):
            raise serializers.ValidationError("Give the character's `id`.")
        return {"id": pk, "name": attrs.get("name", "")}


class BatchSerializer(SubjectSerializer):
    characters = WriterSerializer(many=True, required=False, max_length=MAX_BATCH, help_text="By default, the members.")  # type: ignore[call-arg]


class WrittenSerializer(serializers.Serializer):
    character = serializers.CharField()
    characterName = serializers.CharField()
    memory = EntrySerializer(required=False)
    error = serializers.CharField(required=False)
    code = serializers.CharField(source="error.code", required=False)


class BatchAnswerSerializer(serializers.Serializer):
    success = serializers.BooleanField(default=True)
    memories = WrittenSerializer(many=True)
    errors = WrittenSerializer(many=True)  # type: ignore[assignment]


class ChangeEntrySerializer(serializers.Serializer):
    content = ContentField(required=False)
    keep = serializers.BooleanField(default=False, help_text="Use it again, although its source has changed.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not (attrs["keep"] or "content" in attrs):
            raise serializers.ValidationError("Give `content`, or `keep`.")
        return attrs


class RewriteSerializer(serializers.Serializer):
    size = serializers.ChoiceField(Size.choices, required=False)


@extend_schema_serializer(component_name="Habit")
class DiaryScheduleSerializer(serializers.Serializer):
    every = serializers.IntegerField(min_value=2, max_value=1000, allow_null=True, help_text="Messages. Null is off.")
    size = serializers.ChoiceField(Size.choices, default=Size.SMALL)
