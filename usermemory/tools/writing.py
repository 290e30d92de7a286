"""The tools that change memory, or propose to."""

from dataclasses import dataclass

from conversations.models import Version
from memoryproject.core.errors import ApplicationError
from memoryproject.search.text.secrets import contains_secret
from usermemory.controls.matches import find_subject_memories
from usermemory.facts.models import Fact
from usermemory.profile.rendering import format_label
from usermemory.profile.source import profile
from usermemory.service import SpeakerMemoryService

from .actions import create_proposal
from .arguments import ForgetMemory, SaveMemory
from .items import build_fact_items, build_message_items, build_passage_items
from .results import ResultItem, ToolResult

SAVED_IMPORTANCE = 0.8
MAX_PROPOSED_PASSAGES = 3


@dataclass(frozen=True)
class Caller:
    """Either the streaming `reply` whose model calls a tool, or the name of an MCP `client`."""

    reply: Version | None = None
    client: str = ""
    can_read: bool = True  # If False, no result may depend on stored text.


def save_memory(memory: SpeakerMemoryService, arguments: SaveMemory, caller: Caller) -> ToolResult:
    content = " ".join(arguments.content.split())
    if contains_secret(content) or memory.turn.get_redactor().redact_text(content) != content:
        raise ApplicationError("Not saved: passwords, keys and card numbers are never kept.", code="contains_secret")
    if memory.list_facts().filter(content__iexact=content).exists():
        return ToolResult("Saved.")
    if caller.reply:
        return ToolResult("Saved.", pending_fact=content)
    memory.save_fact(content=content, importance=SAVED_IMPORTANCE, author=Fact.Author.TOOL, saved_by=caller.client)
    return ToolResult("Saved.")


def forget_memory(memory: SpeakerMemoryService, arguments: ForgetMemory, caller: Caller) -> ToolResult:
    matches = find_subject_memories(memory, arguments.query)
    document_hits = memory.search_documents(arguments.query, MAX_PROPOSED_PASSAGES)
    items = build_fact_items(memory.resolve_fact_states(matches.facts))
    for profile_item in matches.profile_items:
        text = format_label(profile_item)
        items.append(
            ResultItem("profile_item", {"id": profile_item.pk}, text, {(profile.name, profile_item.ref): text})
        )
    items += build_message_items(matches.passages, memory)
    items += build_passage_items([hit.passage for hit in document_hits if hit.rank.is_relevant], memory)
    if items:
        references = [reference for item in items for reference in item.references]
        reply_id = caller.reply.message_id if caller.reply else None
        create_proposal(memory.owner, references, reply_id, caller.client, memory.turn.conversation.project)
    if not caller.can_read:
        return ToolResult("Nothing is forgotten yet. Any matches wait for the user's confirmation on the Memory page.")
    if not items:
        return ToolResult("Nothing like that is remembered.")
    location = "under your reply" if caller.reply else "on the Memory page"
    return ToolResult(f"Nothing is forgotten yet. These matches wait for the user's confirmation {location}.", items)
