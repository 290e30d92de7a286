"""Digests and dated facts, as sources of memory for a reply."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from django.conf import settings
from django.db.models import Q

from conversations.memory import Memory, MemoryDescription, OmittedCounts, RetrievalContext
from conversations.models import Conversation, Message
from conversations.provenance.keys import SourceKind
from memoryproject.accounts.models import User
from memoryproject.core.prompts import escape_tags, render_prompt
from memoryproject.llm.tokens import estimate_tokens
from usermemory.facts.source import facts
from usermemory.facts.states import FactState, format_fact

from .actions import forget_digest
from .entries import OWNER_LABELS, ROLE_LABELS, DigestEntry, get_digest_id, resolve_entries
from .models import Digest
from .selection import DETAILED_TOKENS, TimelineSelector
from .worker import PROMPTS

HEADING_TOKENS = 70
RECENT_TEXT_TOKENS, RECENT_TURN_TOKENS = 90, 24
# A small model takes "User:" for the start of a turn.
PLAIN_LABELS = {"user": "I told you", "assistant": "You said"}
RELATIVE_DAY_NAMES = {0: " (today)", 1: " (yesterday)"}


@dataclass(frozen=True, kw_only=True)
class DigestLine(Memory):
    started_at: datetime
    heading: str


class DigestSource:
    """Describes and forgets digests. Its subclasses choose them."""

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        entries = resolve_entries(Digest.objects.for_user(owner), refs)
        chats = Conversation.objects.with_labels().in_bulk({entry.digest.conversation_id for entry in entries.values()})
        return {
            ref: MemoryDescription(
                f"{'Digest' if entry.text else 'First and last turns'} of “{chat.label}”",
                entry.format_text(None, DETAILED_TOKENS, OWNER_LABELS),
                entry.url,
                entry.digest.started_at,
            )
            for ref, entry in entries.items()
            if (chat := chats.get(entry.digest.conversation_id))
        }

    def forget_ref(self, owner: User, ref: int) -> None:
        forget_digest(owner.pk, ref)

    def resolve_keys(self, owner_id: int, refs: Collection[int]) -> dict[int, list[int]]:
        """Return the keys of each digest, of the messages in its range, and of the message that named its chat."""
        digests = Digest.objects.filter(owner=owner_id, pk__in=[get_digest_id(ref) for ref in refs])
        fields = ["pk", "conversation", "first_position", "last_position", "conversation__title_source__message"]
        rows = list(digests.values_list(*fields))
        in_ranges = Q(pk__in=[])
        for _, chat_id, first_position, last_position, _ in rows:
            in_ranges |= Q(conversation=chat_id, position__range=(first_position, last_position))
        messages_by_chat = defaultdict(list)
        for chat_id, position, pk in Message.objects.filter(in_ranges).values_list("conversation", "position", "pk"):
            messages_by_chat[chat_id].append((position, pk))
        keys = {}
        for digest_id, chat_id, first_position, last_position, title_message_id in rows:
            message_ids = [
                pk for position, pk in messages_by_chat[chat_id] if first_position <= position <= last_position
            ]
            message_keys = map(SourceKind.MESSAGE.build_key, filter(None, [*message_ids, title_message_id]))
            keys[digest_id] = [SourceKind.DIGEST.build_key(digest_id), *message_keys]
        return {ref: keys[get_digest_id(ref)] for ref in refs if get_digest_id(ref) in keys}


class RecentChatSource(DigestSource):
    name = "recent_chats"
    title = "Recent chats"
    slot: Literal["system", "turn"] = "system"
    max_tokens = 450

    def find_memories(self, turn: RetrievalContext, token_budget: int) -> list[Memory]:
        if turn.max_results == 0:
            return []
        selector = TimelineSelector(turn)
        return [
            _build_line(selector, entry, RECENT_TEXT_TOKENS if entry.text else RECENT_TURN_TOKENS)
            for entry in selector.select_recent_entries()
        ]

    def render_section(self, turn: RetrievalContext, memories: Sequence[Memory]) -> str:
        return render_prompt(PROMPTS / "recent_chats.txt", memories=memories, is_plain=turn.is_plain_text)


class TimelineSource(DigestSource):
    name = "timeline"
    title = "Timeline"
    slot: Literal["system", "turn"] = "turn"
    max_tokens = settings.TIMELINE_TOKENS

    def find_memories(self, turn: RetrievalContext, token_budget: int) -> list[Memory]:
        if turn.max_results == 0:
            return []
        selector = TimelineSelector(turn)
        groups = selector.select_entry_groups(token_budget - HEADING_TOKENS)
        turn.omitted[self.name] = OmittedCounts(sum(group.omitted_count for group in groups))
        lines: dict[int, Memory] = {}
        for group in groups:
            for entry in group.entries:
                if entry.ref not in lines:
                    lines[entry.ref] = _build_line(selector, entry, group.entry_tokens, group.heading)
        return list(lines.values())

    def render_section(self, turn: RetrievalContext, memories: Sequence[Memory]) -> str:
        lines = [memory for memory in memories if isinstance(memory, DigestLine)]
        groups: dict[str, list[DigestLine]] = {line.heading: [] for line in lines}
        for line in sorted(lines, key=lambda line: line.started_at):
            groups[line.heading].append(line)
        return render_prompt(PROMPTS / "timeline.txt", groups=groups.items(), is_plain=turn.is_plain_text)


def _build_line(selector: TimelineSelector, entry: DigestEntry, max_tokens: int, heading: str = "") -> DigestLine:
    turn, redactor = selector.turn, selector.turn.get_redactor()
    day = entry.digest.started_at.astimezone(selector.now.tzinfo).date()
    label = f"{day.day} {day:%B %Y}" if turn.is_plain_text else f"{day:%a} {day}"
    label += RELATIVE_DAY_NAMES.get((selector.today - day).days, "")
    if entry.digest.conversation_id == turn.conversation.pk:
        label += ", this chat"
    elif title := entry.format_title(redactor):
        label += f", “{title}”"
    text = entry.format_text(redactor, max_tokens, PLAIN_LABELS if turn.is_plain_text else ROLE_LABELS)
    return DigestLine(entry.ref, escape_tags(f"- {label}: {text}"), started_at=entry.digest.started_at, heading=heading)


@dataclass(frozen=True)
class DatedFactSource:
    """Facts that are chosen by their dates instead of their subject."""

    name: str
    title: str
    slot: Literal["system", "turn"]
    max_tokens: int
    heading: str
    select_facts: Callable[[TimelineSelector], list[FactState]]

    describe_refs = staticmethod(facts.describe_refs)
    forget_ref = staticmethod(facts.forget_ref)
    resolve_keys = staticmethod(facts.resolve_keys)

    def find_memories(self, turn: RetrievalContext, token_budget: int) -> list[Memory]:
        selector = TimelineSelector(turn)
        states, attribution = self.select_facts(selector), "I told you" if turn.is_plain_text else "The user said"
        memories, remaining_tokens = [], token_budget - estimate_tokens(self.render_section(turn, [])) if states else 0
        for state in states:
            line = escape_tags(f"- {format_fact(state, selector.today, attribution)}")
            if (remaining_tokens := remaining_tokens - estimate_tokens(line) - 1) < 0:
                break
            memories.append(Memory(state.fact.ref, line))
        turn.omitted[self.name] = OmittedCounts(len(states) - len(memories))
        return memories

    def render_section(self, turn: RetrievalContext, memories: Sequence[Memory]) -> str:
        context = {"tag": self.name, "heading": self.heading, "memories": memories, "is_plain": turn.is_plain_text}
        return render_prompt(PROMPTS / "dated_facts.txt", **context)


recent_chats = RecentChatSource()
timeline = TimelineSource()
due_soon = DatedFactSource("due_soon", "Due soon", "system", 250, "Due soon", TimelineSelector.select_due_facts)
dated_facts = DatedFactSource(
    "dated_facts",
    "Plans and dated facts",
    "turn",
    settings.TIMELINE_TOKENS // 2,
    "Plans and facts, with their dates",
    TimelineSelector.select_dated_facts,
)
