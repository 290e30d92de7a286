"""A character's diary, as a source of memory for its replies."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.db.models import Count, Window

from conversations.memory import Memory, MemoryDescription, OmittedCounts, RetrievalContext
from conversations.provenance.keys import SourceKind
from memoryproject.accounts.models import User
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.prompts import escape_tags, render_prompt
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens
from usermemory.service import SpeakerMemoryService

from .actions import delete_entry
from .models import Entry, Source

PROMPT = Path(__file__).with_name("prompts") / "diary.txt"
HEADING_TOKENS = 80
MAX_ENTRIES = 100


class DiarySource:
    name = "memories"
    title = "Diary"
    slot: Literal["system", "turn"] = "system"
    max_tokens = settings.DIARY_TOKENS

    def find_memories(self, turn: RetrievalContext, budget: int) -> list[Memory]:
        if turn.speaker is None:
            return []
        memories: list[Memory] = []
        remaining_tokens = budget - HEADING_TOKENS
        usable_entries = SpeakerMemoryService(turn).list_diary_entries().only("content", "created_at")
        entries = list(usable_entries.annotate(usable_count=Window(Count("pk")))[:MAX_ENTRIES])
        for entry in entries:
            content = " ".join(entry.content.split())
            line = f"- {entry.age}: {escape_tags(content)}"
            if (token_count := estimate_tokens(line) + 1) > remaining_tokens:
                if not memories:
                    # Clip the newest entry, because the diary would otherwise appear empty.
                    line = f"- {entry.age}: {escape_tags(turn.get_redactor().redact_text(content))}"
                    memories.append(Memory(entry.pk, clip_to_tokens(line, remaining_tokens) + "…", clipped=True))
                break
            memories.append(Memory(entry.pk, line))
            remaining_tokens -= token_count
        if entries:
            turn.omitted[self.name] = OmittedCounts(entries[0].usable_count - len(memories))
        return memories

    def render_section(self, turn: RetrievalContext, memories: Sequence[Memory]) -> str:
        entries = "\n".join(memory.text for memory in memories)
        assert turn.speaker
        return (
            entries
            if self.name in turn.positioned_sources
            else render_prompt(PROMPT, name=turn.speaker.name, entries=entries)
        )

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        entries = Entry.objects.for_user(owner).filter(pk__in=refs, outdated=False).select_related("character")
        return {
            entry.pk: MemoryDescription(
                f"{entry.character.name}'s diary", entry.content, entry.get_absolute_url(), entry.created_at
            )
            for entry in entries
        }

    def forget_ref(self, owner: User, ref: int) -> None:
        for entry in Entry.objects.for_user(owner).filter(pk=ref):
            delete_entry(entry)

    def resolve_keys(self, owner_id: int, refs: Collection[int]) -> dict[int, list[int]]:
        return {ref: [SourceKind.DIARY_ENTRY.build_key(ref)] for ref in refs}

    def find_derived_keys(self, message_ids: Collection[int]) -> list[tuple[int, int]]:
        rows = Source.objects.filter(message__in=build_id_subquery(message_ids)).values_list("message", "entry")
        return [(message_id, SourceKind.DIARY_ENTRY.build_key(entry_id)) for message_id, entry_id in rows]


diary = DiarySource()
