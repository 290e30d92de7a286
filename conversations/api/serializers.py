from typing import Any

from django.utils import timezone
from drf_spectacular.utils import OpenApiExample, extend_schema_serializer
from rest_framework import serializers

from characters.models import Character, Lorebook, Persona, Preset
from memoryproject.accounts.api import OwnedField
from memoryproject.llm.routing import find_offered_model

from ..actions.history import MessageDraft
from ..memory import MemoryOptions
from ..models import Conversation, Member, Message, ToolStatus, Version
from ..projects.requests import ProjectSelector

MAX_MEMORY_RESULTS = 50


class OmitNullsSerializer(serializers.Serializer):
    def to_internal_value(self, data: Any) -> Any:
        # Many clients send null for an optional field that they do not set.
        if isinstance(data, dict) and None in data.values():
            optional_names = {name for name, field in self.fields.items() if not field.required}
            data = {name: value for name, value in data.items() if value is not None or name not in optional_names}
        return super().to_internal_value(data)


class MemoryModeField(serializers.ChoiceField):
    ALIASES = {"true": "on", "false": "off", "this chat only": "chat", "chat only": "chat", "this chat": "chat"}

    def __init__(self) -> None:
        help_text = "`chat` is “this chat only”: it recalls no other chat, and no other chat recalls it. "
        help_text += "`off` also hides all that was learned from it. To affect only later turns, set `include_memory`."
        super().__init__(["on", "chat", "off"], required=False, help_text=help_text)

    def to_internal_value(self, data: Any) -> Any:
        mode = str(data).lower().replace("_", " ").replace("-", " ")
        return super().to_internal_value(self.ALIASES.get(mode, mode))


class ContentField(serializers.CharField):
    """Text with its whitespace preserved. Also accepts a list of text parts in OpenAI's or Anthropic's format."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trim_whitespace=False, **kwargs)

    def to_internal_value(self, data: Any) -> str:
        text = super().to_internal_value("\n".join(map(self._extract_text, data)) if isinstance(data, list) else data)
        if not (text.strip() or self.allow_blank):
            self.fail("blank")
        return text

    def _extract_text(self, part: Any) -> str:
        match part:
            case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
                return text
        raise serializers.ValidationError('Only text can be kept. Each part must be {"type": "text", "text": "…"}.')


class MemberSerializer(serializers.ModelSerializer):
    character = OwnedField(queryset=Character.objects.all())
    name = serializers.CharField(source="character.name", read_only=True)

    class Meta:
        model = Member
        fields = ["character", "name", "muted"]


class MuteSerializer(serializers.Serializer):
    muted = serializers.BooleanField()


class ConversationSerializer(ProjectSelector, serializers.ModelSerializer):
    project = serializers.IntegerField(
        source="project_id", required=False, allow_null=True, help_text="Changing it moves the chat with its memory."
    )
    memory = MemoryModeField()
    characters = serializers.ListField(source="character_ids", child=serializers.IntegerField(), read_only=True)
    preset = OwnedField(queryset=Preset.objects.all(), required=False, allow_null=True)
    persona = OwnedField(queryset=Persona.objects.all(), required=False, allow_null=True)
    lorebooks = OwnedField(queryset=Lorebook.objects.all(), required=False, many=True)
    connection = serializers.IntegerField(
        source="connection_id",
        required=False,
        allow_null=True,
        min_value=1,
        max_value=2**63 - 1,
        help_text="Only needed when /api/models lists the model's name twice.",
    )

    class Meta:
        model = Conversation
        fields = [
            *["id", "title", "label", "memory", "include_memory", "characters", "order", "preset", "persona"],
            *["lorebooks", "model", "connection", "family", "note", "note_depth", "client", "created_at", "updated_at"],
            *["project", "user_id"],
        ]
        read_only_fields = ["family", "client", "created_at", "updated_at"]

    def to_internal_value(self, data: Any) -> Any:
        fields = super().to_internal_value(data)
        # The view resolves these, so that no project is made for a request that is invalid.
        return {name: value for name, value in fields.items() if name not in ("project_id", "user_id")}

    def validate_model(self, name: str) -> str:
        if name and not find_offered_model(name):
            raise serializers.ValidationError("That model is not offered here. See /api/models.")
        return name


class ListedConversationSerializer(ConversationSerializer):
    """Reads the related ids from annotations, because prefetching them would double the time of a list request."""

    characters = serializers.ListField(source="member_ids", read_only=True)
    lorebooks = serializers.ListField(source="lorebook_ids", read_only=True)  # type: ignore[assignment]


class StoredMessageSerializer(serializers.Serializer):
    role = serializers.ChoiceField(Message.Role.choices)
    content = ContentField(allow_blank=True)
    name = serializers.CharField(max_length=200, required=False, allow_blank=True, allow_null=True)
    created_at = serializers.DateTimeField(
        required=False, allow_null=True, help_text="Without an offset, the account's time zone applies."
    )


@extend_schema_serializer(
    examples=[
        OpenApiExample("With history", {"messages": [{"role": "user", "content": "My bike is teal."}]}),
        OpenApiExample("Empty", {"title": "Plans"}),
    ]
)
class NewConversationSerializer(OmitNullsSerializer, ConversationSerializer):
    characters = OwnedField(queryset=Character.objects.all(), required=False, many=True)  # type: ignore[assignment]
    messages = StoredMessageSerializer(
        many=True, required=False, help_text="History to store. The default is the characters' greetings."
    )

    class Meta(ConversationSerializer.Meta):
        fields = [*ConversationSerializer.Meta.fields, "messages"]

    def to_internal_value(self, data: Any) -> Any:
        with timezone.override(self.context["request"].user.time_zone):
            return super().to_internal_value(data)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "messages" in attrs:
            characters = attrs.get("characters", [])
            attrs["drafts"] = [_build_draft(characters, **message) for message in attrs.pop("messages")]
        return attrs


def _build_draft(
    characters: list[Character], role: str, content: str, name: str | None = "", created_at: Any = None
) -> MessageDraft:
    version = Version(content=content, name=name or "")
    if role == Message.Role.ASSISTANT:
        name_matches = (character for character in characters if character.name.lower() == version.name.lower())
        if speaker := characters[0] if len(characters) == 1 else next(name_matches, None):
            version.speaker, version.name = speaker, version.name or speaker.name
    return MessageDraft(role, [version], created_at=created_at or timezone.now())


class HistorySerializer(OmitNullsSerializer, ProjectSelector):
    messages = StoredMessageSerializer(many=True, allow_empty=False)
    learn = serializers.BooleanField(
        default=False, help_text="Also learn facts and the profile from them, which calls a model in the background."
    )

    def to_internal_value(self, data: Any) -> Any:
        with timezone.override(self.context["request"].user.time_zone):
            return super().to_internal_value(data)

    def build_drafts(self, conversation: Conversation) -> list[MessageDraft]:
        characters = list(conversation.characters.all())
        return [_build_draft(characters, **message) for message in self.validated_data["messages"]]


class IdSerializer(serializers.Serializer):
    id = serializers.IntegerField()


class AppendedHistorySerializer(IdSerializer):
    messages = IdSerializer(many=True)


class CreatedConversationSerializer(ConversationSerializer):
    messages = IdSerializer(many=True, source="stored_messages")

    class Meta(ConversationSerializer.Meta):
        fields = [*ConversationSerializer.Meta.fields, "messages"]


class VersionSerializer(serializers.ModelSerializer):
    class Meta:
        model = Version
        fields = ["content", "status", "name", "error"]


class ToolCallSerializer(serializers.Serializer):
    name = serializers.CharField()
    status = serializers.ChoiceField(ToolStatus.choices)
    result_count = serializers.IntegerField(help_text="The results are listed among the reply's memories.")


class MessageSerializer(serializers.ModelSerializer):
    name = serializers.CharField(source="current.name")
    content = serializers.CharField(source="current.content")
    status = serializers.ChoiceField(Version.Status.choices, source="current.status")
    error = serializers.CharField(source="current.error")
    character = serializers.IntegerField(source="current.speaker_id", allow_null=True)
    version = serializers.IntegerField(source="current_index", help_text="The zero-based index of the current version.")
    versions = VersionSerializer(many=True)
    forgotten = serializers.BooleanField(source="is_excluded_from_memory", help_text="It is excluded from memory.")
    withdrawn = serializers.BooleanField(source="is_withdrawn", help_text="It reveals text that was removed.")
    cut_off = serializers.BooleanField(source="current.cut_off", help_text="It reached the length limit.")
    remembered = serializers.SerializerMethodField(help_text="The number of memories in its prompt.")
    left_out = serializers.ListField(
        source="current.skipped_sources", child=serializers.CharField(), help_text="Sources that failed or timed out."
    )
    tool_calls = ToolCallSerializer(source="current.tool_calls", many=True, help_text="Arguments are not stored.")

    class Meta:
        model = Message
        fields = [
            *["id", "conversation", "role", "name", "character", "content", "created_at", "status", "error"],
            *["version", "versions", "hidden", "forgotten", "withdrawn", "cut_off", "remembered", "left_out"],
            "tool_calls",
        ]

    def get_remembered(self, message: Message) -> int:
        return len(message.current.memories)


class ChangeMessageSerializer(serializers.Serializer):
    content = ContentField(required=False, help_text="Adds a version with this text.")
    version = serializers.IntegerField(required=False, help_text="Selects the version with this zero-based index.")
    hidden = serializers.BooleanField(required=False, help_text="Excludes the message from prompts and memory.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not attrs or {"content", "version"} <= attrs.keys():
            raise serializers.ValidationError("Give `content` to edit, `version` to select, or `hidden`.")
        return attrs


class GenerateSerializer(OmitNullsSerializer):
    memory_enabled = serializers.BooleanField(
        required=False, help_text="If false, this turn retrieves no memory and is never added to memory."
    )
    memory_max_results = serializers.IntegerField(required=False, min_value=0, max_value=MAX_MEMORY_RESULTS)
    stream = serializers.BooleanField(required=False, help_text="Respond with server-sent events.")

    @property
    def is_streaming(self) -> bool:
        accept_header = self.context["request"].headers.get("Accept", "")
        return self.validated_data.get("stream", accept_header.startswith("text/event-stream"))

    def get_memory_options(self, enabled_by_default: bool = True) -> MemoryOptions:
        data = self.validated_data
        return MemoryOptions(data.get("memory_enabled", enabled_by_default), data.get("memory_max_results"))


@extend_schema_serializer(examples=[OpenApiExample("A question", {"content": "What colour is my bike?"})])
class SendSerializer(GenerateSerializer):
    content = ContentField()


class AskSerializer(GenerateSerializer):
    character = OwnedField(queryset=Character.objects.all(), required=False, help_text="The member who replies.")


class ImpersonateSerializer(GenerateSerializer):
    content = serializers.CharField(
        default="", allow_blank=True, trim_whitespace=False, help_text="The typed text that the draft continues."
    )


class DraftSerializer(serializers.Serializer):
    content = serializers.CharField(help_text="The whole draft, including the typed text.")


class TurnSerializer(serializers.Serializer):
    message = MessageSerializer()
    replies = MessageSerializer(many=True)


class RememberedSerializer(serializers.Serializer):
    source = serializers.CharField()  # type: ignore[assignment]
    ref = serializers.IntegerField()
    label = serializers.CharField(source="description.label")  # type: ignore[assignment]
    text = serializers.CharField(source="description.text")
    url = serializers.CharField(source="description.url")
    date = serializers.DateTimeField(source="description.date", allow_null=True)


class SectionSerializer(serializers.Serializer):
    name = serializers.CharField()
    role = serializers.CharField()
    text = serializers.CharField()
    tokens = serializers.IntegerField()
    cache = serializers.BooleanField(help_text="A cache breakpoint follows it.")


class PromptSerializer(serializers.Serializer):
    model = serializers.CharField(source="model.name")
    tokens = serializers.IntegerField()
    budget = serializers.IntegerField()
    sections = SectionSerializer(many=True)
    cuts = serializers.ListField(child=serializers.CharField())
    lore = serializers.ListField(child=serializers.CharField())
    unknown_macros = serializers.ListField(source="layout.unknown_macros", child=serializers.CharField())
    cache_notes = serializers.ListField(child=serializers.CharField())
