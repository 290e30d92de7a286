"""A conversation's resolved configuration: its members, persona, preset and model."""

from collections.abc import Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.functional import cached_property

from characters.actions.personas import get_default_persona
from characters.models import Character, Persona, Preset
from characters.prompting import PromptContext
from memoryproject.llm.routing import Model, find_offered_model, resolve_model

from ..models import Conversation, Member, Message
from ..witnesses import ASSISTANT_WITNESS


@dataclass(frozen=True)
class ChatContext:
    conversation: Conversation
    members: list[Character]
    muted_ids: set[int]
    persona: Persona | None
    preset: Preset | None

    @classmethod
    def load(cls, conversation: Conversation) -> ChatContext:
        members = list(Member.objects.filter(conversation=conversation).select_related("character"))
        muted_ids = {member.character_id for member in members if member.muted}
        return cls._create_with_defaults(conversation, [member.character for member in members], muted_ids)

    @classmethod
    def for_character(cls, character: Character) -> ChatContext:
        """Return the context that a new chat with `character` would have."""
        conversation = Conversation(owner=character.owner, persona=get_default_persona(character.owner_id))
        return cls._create_with_defaults(conversation, [character], set())

    @classmethod
    def _create_with_defaults(
        cls, conversation: Conversation, members: list[Character], muted_ids: set[int]
    ) -> ChatContext:
        persona, preset = conversation.persona, conversation.preset
        if members:  # The account's default preset is for role-play, and would mislead the assistant.
            preset = preset or Preset.objects.filter(owner=conversation.owner_id, is_default=True).first()
        return cls(conversation, members, muted_ids, persona, preset)

    @property
    def witnesses(self) -> list[int]:
        return [member.pk for member in self.members] or [ASSISTANT_WITNESS]

    def list_lorebook_ids(self) -> list[int]:
        links = Conversation.lorebooks.through.objects.filter(conversation=self.conversation.pk)
        return list(links.values_list("lorebook", flat=True))

    @cached_property
    def model(self) -> Model:
        chat = self.conversation
        return (chat.model and find_offered_model(chat.model, chat.connection_id)) or self.resolve_default_model()

    def resolve_default_model(self) -> Model:
        if self.preset is None:
            return resolve_model("chat")
        return resolve_model("chat", connection_id=self.preset.connection_id, name=self.preset.model)

    def build_prompt_context(self, speaker: Character | None) -> PromptContext:
        """Return the macro context for `speaker`, without the history, which depends on the reply's position."""
        chat, owner = self.conversation, self.conversation.owner
        return PromptContext(
            speaker=speaker,
            other_member_names=[member.prompt_name for member in self.members if member != speaker],
            user_name=owner.first_name or owner.username,
            persona=self.persona,
            preset=self.preset,
            note=chat.note,
            note_depth=chat.note_depth,
            seed=chat.pk,
            now=timezone.localtime(timezone=ZoneInfo(owner.time_zone)),
        )


def load_variables(history: QuerySet[Message]) -> dict[str, str]:
    """Merge the variables of `history`. Each version stores only those that it set."""
    setters = history.filter(current__variables__isnull=False)
    changes = setters.order_by("position").values_list("current__variables", flat=True)
    return {name: value for change in changes if change for name, value in change.items()}


def diff_variables(before: Mapping[str, object], after: Mapping[str, str]) -> dict[str, str] | None:
    return {name: value for name, value in after.items() if before.get(name) != value} or None
