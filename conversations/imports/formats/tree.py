"""Flatten a message tree to one path, with each message's siblings as its versions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from memoryproject.core.errors import ApplicationError

from .parsed import LineVersion, ParsedChat, ParsedLine, assign_content_keys, compute_fingerprint


@dataclass(frozen=True)
class TreeMessage:
    role: str
    content: str
    sent_at: datetime | None


def add_branch(
    chat: ParsedChat, parents: Mapping[str, str | None], messages: Mapping[str, TreeMessage], leaf: str | None
) -> None:
    """Add the path that ends at `leaf` to `chat`.

    `parents` has every node, with older siblings first. `messages` has only the visible nodes.
    """
    children = defaultdict(list)
    for node, parent in parents.items():
        children[parent if parent in parents else None].append(node)
    previous, imported_count = None, 0
    for number, node in enumerate((node for node in _get_path_from_root(parents, leaf) if node in messages), 1):
        message = messages[node]
        candidates = _iter_visible_children(previous, children, messages)
        siblings = [other for other in candidates if messages[other].role == message.role]
        texts = [LineVersion(messages[other].content) for other in siblings]
        with chat.skip_on_error(f"message {number}"):
            key = compute_fingerprint(siblings[0])
            chat.add_line(ParsedLine(message.role, texts, siblings.index(node), message.sent_at, key=key))
        previous, imported_count = node, imported_count + len(siblings)
    chat.left_out["Messages on branches that were not selected"] += len(messages) - imported_count


def assign_tree_keys(chat: ParsedChat, program: str, source_id: object) -> None:
    if source_id:
        chat.keys, chat.path = [compute_fingerprint(program, source_id)], chat.lines
    else:
        assign_content_keys(chat, program)


def _get_path_from_root(parents: Mapping[str, str | None], node: str | None) -> list[str]:
    path = []
    while node is not None and node in parents:
        path.append(node)
        if len(path) > len(parents):
            raise ApplicationError("Its messages are each other's parents.", code="message_cycle")
        node = parents[node]
    return path[::-1]


def _iter_visible_children(
    node: str | None, children: Mapping[str | None, list[str]], messages: Mapping[str, TreeMessage]
) -> Iterator[str]:
    """Yield the nearest visible descendants. A regenerated reply can branch above hidden reasoning or tool calls."""
    stack = children[node][::-1]
    while stack:
        if (child := stack.pop()) in messages:
            yield child
        else:
            stack += children[child][::-1]
