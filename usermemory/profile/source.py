"""The profile, as a source of memory for a reply."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from django.conf import settings

from conversations.memory import Memory, MemoryDescription, RetrievalContext
from conversations.provenance.keys import SourceKind
from memoryproject.accounts.models import User
from memoryproject.core.prompts import escape_tags, render_prompt
from usermemory.learning.refs import resolve_refs, resolve_revised_keys
from usermemory.service import MemoryService, SpeakerMemoryService

from .analysis import PROMPTS
from .models import Item
from .rendering import RenderedLine, format_label, join_lines, list_displayed_items, render_line

HEADING_TOKENS = 40


@dataclass(frozen=True)
class ProfileLine(Memory):
    heading: str = ""


class ProfileSource:
    name = "profile"
    title = "Profile"
    slot: Literal["system", "turn"] = "system"
    max_tokens = settings.PROFILE_MAX_TOKENS + HEADING_TOKENS

    def find_memories(self, turn: RetrievalContext, budget: int) -> list[Memory]:
        items = list(SpeakerMemoryService(turn).list_profile_items())
        return [
            ProfileLine(item.ref, render_line(item).text, pinned=item.written, heading=render_line(item).heading)
            for item in list_displayed_items(items)
        ]

    def render_section(self, turn: RetrievalContext, memories: Sequence[Memory]) -> str:
        lines = [RenderedLine(memory.heading, memory.text) for memory in memories if isinstance(memory, ProfileLine)]
        text = join_lines(lines)
        if self.name in turn.positioned_sources:
            return escape_tags(text)
        if turn.is_plain_text:
            # A small model interprets "User:" as the start of a turn.
            return "About the user:\n" + escape_tags(re.sub(r"(?m)^User: ", "Name: ", text))
        return render_prompt(PROMPTS / "profile.txt", text=text)

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        return {
            item.ref: MemoryDescription("Profile", format_label(item), item.get_absolute_url())
            for item in resolve_refs(refs, MemoryService(owner).list_profile_items())
        }

    def forget_ref(self, owner: User, ref: int) -> None:
        service = MemoryService(owner)
        for item in resolve_refs([ref], service.list_profile_items(include_removed=True)):
            service.forget_memory("profile", item.pk)

    def resolve_keys(self, owner_id: int, refs: Collection[int]) -> dict[int, list[int]]:
        return resolve_revised_keys(SourceKind.PROFILE_ITEM, refs, Item.objects.filter(owner=owner_id))


profile = ProfileSource()
