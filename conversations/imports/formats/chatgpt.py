"""Parse one conversation of a ChatGPT export."""

import re
from collections.abc import Mapping
from datetime import tzinfo
from typing import Any

from memoryproject.core.errors import ApplicationError

from . import values
from .parsed import ParsedChat
from .tree import TreeMessage, add_branch, assign_tree_keys
from .values import extract_text, parse_flag, parse_keyword, parse_label, parse_list, parse_mapping

# An entity marker contains words of the sentence, as in entity["city","Paris"]. Other markers are citations.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]*",\\s*"([^"]*)"[^\ue200\ue201]*\ue201')
_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【\\d+(?::\\d+)?†[^【】]*】")
_HIDDEN_CONTENT_TYPES = {"user_editable_context", "model_editable_context", "thoughts", "reasoning_recap"}


def parse_conversation(document: Mapping[str, Any], location: str, zone: tzinfo) -> list[ParsedChat]:
    chat = ParsedChat("ChatGPT", location, parse_label(document.get("title"), "Its title"))
    chat.created_at = chat.parse_date_or_report(document.get("create_time"), zone, "its start")
    chat.settings["remembers"] = not parse_flag(document.get("is_do_not_remember"), "is_do_not_remember")
    nodes = {
        key: node if isinstance(node, dict) else {"message": node}
        for key, node in parse_mapping(document["mapping"], "Its mapping").items()
    }
    messages = {}
    for number, (key, node) in enumerate(nodes.items(), 1):
        with chat.skip_on_error(f"node {number}"):
            source = parse_mapping(node.get("message"), "A message")
            if message := _parse_message(source, chat, zone, f"node {number}"):
                messages[key] = message
    parents = _map_parents(nodes)
    leaf = str(document.get("current_node"))
    add_branch(chat, parents, messages, leaf if leaf in nodes else _find_newest_leaf(parents, messages))
    assign_tree_keys(chat, "chatgpt", document.get("conversation_id") or document.get("id"))
    return [chat]


def _parse_message(message: Mapping[str, Any], chat: ParsedChat, zone: tzinfo, label: str) -> TreeMessage | None:
    if not message:
        return None
    role = parse_keyword(parse_mapping(message.get("author"), "Its author").get("role"))
    if role not in ("user", "assistant", "system", "tool"):
        raise ApplicationError("Its author is none of user, assistant, system and tool.", code="invalid_role")
    content = parse_mapping(message.get("content"), "Its content")
    metadata = parse_mapping(message.get("metadata"), "Its metadata")
    if parse_flag(metadata.get("is_visually_hidden_from_conversation"), "is_visually_hidden_from_conversation"):
        return None
    text = extract_text(content.get("parts") or content.get("text"), chat.left_out)
    is_tool_call = parse_keyword(message.get("recipient")) not in ("", "all")
    is_hidden_type = parse_keyword(content.get("content_type")) in _HIDDEN_CONTENT_TYPES
    if role in ("system", "tool") or is_tool_call or is_hidden_type:
        chat.left_out[values.REASONING_CATEGORY] += bool(text) or role != "system"
        return None
    # Images are also listed as attachments, but were already counted with the content parts.
    attachments = parse_list(metadata.get("attachments"), "Its attachments")
    chat.left_out[values.ATTACHMENTS_CATEGORY] += sum("image/" not in str(file) for file in attachments)
    if role == "assistant":
        text = _CITATION.sub("", _ENTITY.sub(r"\1", text))
    if not text.strip():
        return None
    return TreeMessage(role, text, chat.parse_date_or_report(message.get("create_time"), zone, label))


def _map_parents(nodes: Mapping[str, Mapping[str, Any]]) -> dict[str, str | None]:
    """Map each node to its parent. Siblings follow the order of the parent's `children` list, if it has one."""
    child_lists = [node["children"] for node in nodes.values() if isinstance(node.get("children"), list)]
    sibling_indexes = {str(child): index for children in child_lists for index, child in enumerate(children)}
    return {key: str(nodes[key].get("parent")) for key in sorted(nodes, key=lambda key: sibling_indexes.get(key, 0))}


def _find_newest_leaf(parents: Mapping[str, str | None], messages: Mapping[str, TreeMessage]) -> str | None:
    def get_timestamp(leaf: str) -> float:
        node = leaf
        for _ in range(100):
            if node in messages and (sent_at := messages[node].sent_at):
                return sent_at.timestamp()
            node = parents.get(node) or ""
        return 0

    inner_nodes = set(parents.values())
    leaves = [node for node in parents if node not in inner_nodes]
    return max(reversed(leaves or [*parents]), key=get_timestamp, default=None)
