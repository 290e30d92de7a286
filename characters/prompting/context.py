from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from ..models import Character, Persona, Preset


class ChatLine(NamedTuple):
    name: str
    text: str


@dataclass(frozen=True, kw_only=True)
class PromptContext:
    """The state of a chat from which the prompt for one reply is built."""

    speaker: Character | None = None  # None means the assistant.
    other_member_names: Sequence[str] = ()  # The names of the other group members.
    user_name: str = "User"  # Used if `persona` is None.
    persona: Persona | None = None
    preset: Preset | None = None  # None means the built-in preset.
    note: str = ""  # The author's note.
    note_depth: int = 4
    lines: Sequence[ChatLine] = ()  # Oldest first; the last `LoreIndex.depth` that the speaker witnessed.
    message_count: int = 0
    seed: int | str = 0  # Constant within a chat. Seeds {{pick}}.
    turn_seed: int | str = 0  # Differs for each reply. Seeds {{random}}, {{roll}} and entry probabilities.
    now: datetime = field(default_factory=timezone.localtime)  # In the user's time zone.
    variables: Mapping[str, object] = field(default_factory=dict)
    context_tokens: int = 32_000
    timed_effects: Mapping[str, Sequence[int]] = field(default_factory=dict)  # From the previous reply's layout.

    @property
    def user(self) -> str:
        return self.persona.name if self.persona else self.user_name

    @property
    def char(self) -> str:
        return self.speaker.prompt_name if self.speaker else "Assistant"

    def get_group_prompt(self, key: str) -> str:
        """Return the imported preset's prompt under `key`, or "" outside groups, as SillyTavern does."""
        prompt = self.preset.remainder.get(key) if self.preset and self.other_member_names else ""
        return prompt if isinstance(prompt, str) else ""
