"""The running summary, as a source of memory for a reply."""

from collections.abc import Collection, Sequence
from typing import Literal

from django.conf import settings

from conversations.memory import Memory, MemoryDescription, RetrievalContext
from memoryproject.accounts.models import User
from memoryproject.core.prompts import escape_tags, render_prompt
from memoryproject.llm.tokens import clip_to_tokens
from usermemory.learning.refs import resolve_refs
from usermemory.service import SpeakerMemoryService

from .actions import forget_part
from .generation import PROMPTS
from .models import SummaryPart

HEADING_TOKENS = 50
USER_NOTE_PREFIX = "The user's own note on this, which holds:\n"


class SummarySource:
    name = "summary"
    title = "Summary"
    slot: Literal["system", "turn"] = "system"
    max_tokens = settings.SUMMARY_TOKENS + HEADING_TOKENS

    def find_memories(self, turn: RetrievalContext, budget: int) -> list[Memory]:
        """Return the parts newest first, so that a small context drops the oldest."""
        if not turn.window_start:
            return []
        memories = []
        for part in SpeakerMemoryService(turn).list_summary_parts().exclude(text="").reverse():
            text = USER_NOTE_PREFIX * part.outdated + turn.get_redactor().redact_text(part.text)
            clipped_text = clip_to_tokens(text, budget - HEADING_TOKENS)
            memories.append(Memory(part.ref, escape_tags(clipped_text), clipped=clipped_text != text))
        return memories

    def render_section(self, turn: RetrievalContext, memories: Sequence[Memory]) -> str:
        text = "\n\n".join(memory.text for memory in reversed(memories))
        if self.name in turn.positioned_sources:
            return text
        return (
            f"Earlier in this chat:\n{text}"
            if turn.is_plain_text
            else render_prompt(PROMPTS / "summary.txt", text=text)
        )

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        return {
            part.ref: MemoryDescription("Summary of this chat", part.text, part.get_absolute_url())
            for part in resolve_refs(refs, SummaryPart.objects.for_user(owner))
        }

    def forget_ref(self, owner: User, ref: int) -> None:
        for part in resolve_refs([ref], SummaryPart.objects.for_user(owner)):
            forget_part(part)

    def resolve_keys(self, owner_id: int, refs: Collection[int]) -> dict[int, list[int]]:
        """Return no keys: a summary covers only its own chat, and a reply depends on all earlier messages of that."""
        return {}


summary = SummarySource()
