"""Resolves the memory references that a reply stored."""

from dataclasses import dataclass

from django.http import Http404

from .memory import MemoryDescription, get_memory_resolvers
from .models import Message

SHOWN_COUNT = 4


@dataclass(frozen=True)
class RememberedMemory:
    source: str
    ref: int
    description: MemoryDescription | None  # None once its text has been changed, forgotten or deleted.


@dataclass(frozen=True)
class RememberedGroup:
    """The memories of one source, best first."""

    title: str
    shown: list[RememberedMemory]
    folded: list[RememberedMemory]
    removed_count: int


@dataclass(frozen=True)
class RememberedGroups:
    turn_groups: list[RememberedGroup]  # Retrieved for this reply.
    standing_groups: list[RememberedGroup]  # In every prompt of its chat.

    @property
    def is_standing_open(self) -> bool:
        """Whether there is nothing else to show, or one of its memories may just have been forgotten."""
        return not self.turn_groups or any(group.removed_count for group in self.standing_groups)


def list_remembered(message: Message) -> list[RememberedMemory]:
    references = message.current.memories
    descriptions = {
        source.name: source.describe_refs(message.owner, source_refs)
        for source in get_memory_resolvers()
        if (source_refs := [ref for name, ref in references if name == source.name])
    }
    return [RememberedMemory(name, ref, descriptions.get(name, {}).get(ref)) for name, ref in references]


def group_remembered(message: Message) -> RememberedGroups:
    """Group the reply's memories by source. The sources that a prompt has last are the most specific, so they lead."""
    items, resolvers = list_remembered(message), get_memory_resolvers()
    groups: dict[str, list[RememberedGroup]] = {"turn": [], "system": []}
    for resolver in reversed(resolvers):
        if source_items := [item for item in items if item.source == resolver.name]:
            described = [item for item in source_items if item.description]
            removed_count = len(source_items) - len(described)
            group = RememberedGroup(resolver.title, described[:SHOWN_COUNT], described[SHOWN_COUNT:], removed_count)
            groups[resolver.slot].append(group)
    return RememberedGroups(groups["turn"], groups["system"][::-1])


def forget_remembered_memory(message: Message, name: str, ref: int) -> None:
    source = next((source for source in get_memory_resolvers() if source.name == name), None)
    if source is None or [name, ref] not in message.current.memories:
        raise Http404
    source.forget_ref(message.owner, ref)
