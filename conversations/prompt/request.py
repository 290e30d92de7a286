"""The input of `build_prompt`."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

from characters.models import Character

from ..memory import MemoryOptions, RetrievalContext, SearchPrefetch
from .chat_context import ChatContext

RECENT_MESSAGE_COUNT = 4


@dataclass(frozen=True)
class PromptRequest:
    chat_context: ChatContext
    speaker: Character | None
    position: int
    options: MemoryOptions
    version_id: int = 0  # The streaming version, or 0 for a preview.
    prefix: str = ""  # The text that the model continues.
    is_shared: bool = False  # Other characters witness the message too.
    prefetch: SearchPrefetch = field(default_factory=SearchPrefetch)
    is_impersonation: bool = False  # The model drafts the user's message to `speaker`.

    @property
    def required_witnesses(self) -> list[int] | None:
        """Every member of a group will read the user's draft, so its prompt holds only what all of them know."""
        is_group = len(self.chat_context.members) > 1
        return self.chat_context.witnesses if self.is_impersonation and is_group else None

    def build_retrieval_context(
        self, texts: Sequence[str], window_start: int, source_names: frozenset[str]
    ) -> RetrievalContext:
        """`texts` are the messages in the prompt, and `source_names` the sources that the preset or card positions."""
        speaker, conversation = self.speaker, self.chat_context.conversation
        if speaker and self.is_shared:
            # The chat may be one-to-one by now, but this message is still in another member's memory.
            speaker = copy.copy(speaker)
            speaker.knows_user = False
        return RetrievalContext(
            owner=conversation.owner,
            conversation=conversation,
            speaker=speaker,
            recent_texts=texts[-RECENT_MESSAGE_COUNT:],
            window_start=window_start,
            position=self.position,
            max_results=self.options.result_limit,
            positioned_sources=source_names,
            is_plain_text=not self.chat_context.model.reads_markup,
            window_texts=texts,
            prefetch=self.prefetch,
            required_witnesses=self.required_witnesses,
        )
