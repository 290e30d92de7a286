"""Memory for a reply that another program generates, with or without a stored chat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from characters.models import Character
from memoryproject.accounts.models import User
from memoryproject.llm.tokens import estimate_tokens

from ..memory import MemoryOptions, RetrievalContext, get_memory_sources
from ..models import Conversation
from ..projects.models import UNSTORED_ID, Project
from .retrieval import MemorySourceResult, compute_slot_budgets, cut_to_budget, retrieve_memories


@dataclass(frozen=True)
class MemoryContext:
    results: list[MemorySourceResult]

    def get_text(self, slot: str | None = None) -> str:
        """Join the sections of all sources, or only of those in `slot`: "system" rarely changes, unlike "turn"."""
        return "\n\n".join(result.text for result in self.results if result.text and slot in (None, result.source.slot))

    @property
    def token_count(self) -> int:
        return estimate_tokens(self.get_text())

    @property
    def references(self) -> list[list[Any]]:
        """[source name, ref] for each memory, as `Version.generation["memories"]` stores them."""
        return [[result.source.name, memory.ref] for result in self.results for memory in result.memories]


def build_unstored_turn(
    owner: User, project: Project | None = None, speaker: Character | None = None, recent_texts: Sequence[str] = ()
) -> RetrievalContext:
    """Describe the first reply of a new one-to-one chat in `project` with `speaker`, by default the assistant."""
    conversation = Conversation(pk=UNSTORED_ID, owner=owner, project=project)
    conversation.inherit_project()
    return RetrievalContext(
        owner, conversation, speaker, recent_texts, window_start=0, position=0, max_results=MemoryOptions().result_limit
    )


def build_memory_context(turn: RetrievalContext, max_tokens: int | None = None) -> MemoryContext:
    """Retrieve the redacted memories of `turn` within a chat's usual budget and, if it is given, `max_tokens`."""
    if not MemoryOptions().is_enabled_for(turn.conversation):
        return MemoryContext([])
    sources = get_memory_sources()
    budgets = compute_slot_budgets(sources, settings.CHAT_CONTEXT_TOKENS - settings.CHAT_REPLY_TOKENS)
    if max_tokens is None:
        return MemoryContext(retrieve_memories(sources, turn, budgets))
    results = retrieve_memories(sources, turn, {slot: min(budget, max_tokens) for slot, budget in budgets.items()})
    # One token per section is reserved for the blank lines between them.
    cut_to_budget(results, turn, max(max_tokens - sum(bool(result.text) for result in results), 0))
    return MemoryContext(results)
