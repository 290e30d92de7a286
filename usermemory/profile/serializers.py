from typing import Any

from django.conf import settings
from rest_framework import serializers

from .history import format_state
from .models import Change, Item

MAX_ENTRIES = 300
LOCALE_PATTERN = r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*$"


class PatternSerializer(serializers.Serializer):
    type = serializers.CharField(max_length=100, required=False, allow_blank=True)
    description = serializers.CharField()


class ContextSerializer(serializers.Serializer):
    key = serializers.CharField(max_length=100)
    value = serializers.CharField()
    expires_at = serializers.DateTimeField(required=False, allow_null=True)


_MESSAGE_TEXT: dict[str, Any] = {"trim_whitespace": False, "max_length": settings.MAX_MESSAGE_CHARACTERS}
_OPTIONAL: dict[str, Any] = {"required": False, "allow_null": True}
_DEFAULT_BLANK: dict[str, Any] = {"default": "", "allow_blank": True, "allow_null": True}
_OPTIONAL_LIST: dict[str, Any] = {"max_length": MAX_ENTRIES, **_OPTIONAL}


class ProfileSerializer(serializers.Serializer):
    memory_content = serializers.CharField(
        allow_blank=True, trim_whitespace=False, help_text="Free text, kept as written.", **_OPTIONAL
    )
    user_name = serializers.CharField(max_length=255, allow_blank=True, **_OPTIONAL)
    user_role = serializers.CharField(max_length=255, allow_blank=True, **_OPTIONAL)
    preferences = serializers.DictField(**_OPTIONAL)
    interests = serializers.ListField(child=serializers.CharField(), **_OPTIONAL_LIST)
    patterns = serializers.ListField(child=PatternSerializer(), **_OPTIONAL_LIST)
    context = serializers.ListField(child=ContextSerializer(), **_OPTIONAL_LIST)  # type: ignore[assignment]
    token_count = serializers.IntegerField(read_only=True)
    total_updates = serializers.IntegerField(read_only=True)
    last_analysis_at = serializers.DateTimeField(read_only=True, allow_null=True)
    formatted = serializers.CharField(read_only=True, help_text="All of it, as it enters the prompt.")

    def validate_preferences(self, preferences: dict[str, Any] | None) -> dict[str, Any] | None:
        if len(preferences or {}) > MAX_ENTRIES or not all(0 < len(key) <= 100 for key in preferences or {}):
            raise serializers.ValidationError(f"Give at most {MAX_ENTRIES}, with names of 1 to 100 characters.")
        return preferences


class MessagePartSerializer(serializers.Serializer):
    type = serializers.CharField(help_text="Parts of any type but `text` are skipped.")
    text = serializers.CharField(required=False, allow_blank=True, **_MESSAGE_TEXT)


class AnalysedMessageSerializer(serializers.Serializer):
    id = serializers.CharField(max_length=200, **_DEFAULT_BLANK)
    role = serializers.CharField(help_text="Only the user's messages are learned from.")
    parts = MessagePartSerializer(many=True, required=False)
    content = serializers.CharField(allow_blank=True, help_text="In place of `parts`.", **_MESSAGE_TEXT, **_OPTIONAL)

    def validate(self, message: dict[str, Any]) -> dict[str, Any]:
        if "parts" not in message and "content" not in message:
            raise serializers.ValidationError("Give each message `parts`, or else `content`.")
        texts = [part.get("text", "") for part in message.get("parts", []) if part["type"] == "text"]
        return {
            "id": message["id"] or "",
            "role": message["role"].lower(),
            "text": "\n".join(texts) or message.get("content") or "",
        }


class AnalyzeSerializer(serializers.Serializer):
    messages = serializers.ListField(child=AnalysedMessageSerializer(), min_length=1)
    chatId = serializers.CharField(max_length=200, help_text="Any id. The history shows it.", **_DEFAULT_BLANK)
    locale = serializers.RegexField(
        LOCALE_PATTERN, max_length=35, help_text="The language to write in, such as `nl`.", **_DEFAULT_BLANK
    )
    modelId = serializers.CharField(
        max_length=200,
        help_text="Such as `claude-haiku`. If no offered model matches, the fast one is used.",
        **_DEFAULT_BLANK,
    )

    def to_internal_value(self, data: Any) -> Any:
        messages = data.get("messages") if isinstance(data, dict) else None
        if isinstance(messages, list) and len(messages) > settings.MAX_ANALYZE_MESSAGES:
            raise serializers.ValidationError({"messages": [f"The limit is {settings.MAX_ANALYZE_MESSAGES} messages."]})
        return super().to_internal_value(data)


class AnalysedSerializer(serializers.Serializer):
    success = serializers.BooleanField()
    warning = serializers.CharField(required=False, help_text="Given when the starter model did the work.")
    updated = serializers.BooleanField()
    data = ProfileSerializer()  # type: ignore[assignment]


class ItemSerializer(serializers.ModelSerializer):
    message_ids = serializers.SerializerMethodField(help_text="The messages that it was learned from.")

    class Meta:
        model = Item
        read_only_fields = ["written", "verbatim", "updated_at"]
        fields = ["id", "kind", "key", "value", "expires_at", "message_ids", *read_only_fields]
        ref_name = "ProfileItem"

    def get_message_ids(self, item: Item) -> list[int]:
        return [version.message_id for version in item.sources.all()]


class ChangeSerializer(serializers.ModelSerializer):
    previous_content = serializers.SerializerMethodField()
    new_content = serializers.SerializerMethodField()
    change_summary = serializers.CharField(source="summary")
    change_type = serializers.ChoiceField(Change.Type.values, source="type")
    trigger_source = serializers.ChoiceField(Change.Trigger.values, source="trigger")

    class Meta:
        model = Change
        fields = [
            *["id", "update", "item", "previous_content", "new_content", "blanked"],
            *["change_summary", "change_type", "trigger_source", "trigger_id", "created_at"],
        ]
        ref_name = "ProfileChange"

    def get_previous_content(self, change: Change) -> str | None:
        return format_state(change.before)

    def get_new_content(self, change: Change) -> str | None:
        return format_state(change.after)
