"""Parse one conversation of a Claude.ai export."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import Any

from memoryproject.core.errors import ApplicationError

from . import values
from .parsed import ParsedChat
from .tree import TreeMessage, add_branch, assign_tree_keys
from .values import extract_text, parse_keyword, parse_label, parse_list, parse_text

_ROLES = {"human": "user", "user": "user", "assistant": "assistant"}
_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"


def parse_conversation(document: Mapping[str, Any], location: str, zone: tzinfo) -> list[ParsedChat]:
    chat = ParsedChat("Claude.ai", location, parse_label(document.get("name"), "Its name"))
    chat.created_at = chat.parse_date_or_report(document.get("created_at"), zone, "its start")
    parents: dict[str, str | None] = {}
    declared_parents: dict[str, str] = {}
    messages, previous = {}, None
    for number, item in enumerate(parse_list(document["chat_messages"], "chat_messages"), 1):
        message = item if isinstance(item, dict) else {}
        node = str(message.get("uuid") or "")
        node = node if node and node not in parents else f"message {number}"
        parents[node], previous = previous, node
        if message.get("parent_message_uuid"):
            declared_parents[node] = str(message["parent_message_uuid"])
        with chat.skip_on_error(f"message {number}"):
            if parsed_message := _parse_message(message, chat, zone, f"message {number}"):
                messages[node] = parsed_message
    # Only exports that include edits and retries have valid parent ids.
    if any(parent in parents for parent in declared_parents.values()):
        parents |= declared_parents
    leaf = str(document.get("current_leaf_message_uuid"))
    add_branch(chat, parents, messages, leaf if leaf in parents else previous)
    assign_tree_keys(chat, "claude", document.get("uuid"))
    return [chat]


def _parse_message(message: Mapping[str, Any], chat: ParsedChat, zone: tzinfo, label: str) -> TreeMessage | None:
    if not (role := _ROLES.get(parse_keyword(message.get("sender")))):
        raise ApplicationError("Its sender is neither human nor assistant.", code="invalid_role")
    text = extract_text(message.get("content"), chat.left_out) or parse_text(message.get("text"), "Its text")
    text = text.replace(_PLACEHOLDER, "")
    for key in ("attachments", "files"):
        chat.left_out[values.ATTACHMENTS_CATEGORY] += len(parse_list(message.get(key), f"Its {key}"))
    if text.strip() in ("", _PLACEHOLDER.strip("`\n")):
        chat.left_out["Messages without text"] += 1
        return None
    return TreeMessage(role, text, chat.parse_date_or_report(message.get("created_at"), zone, label))
