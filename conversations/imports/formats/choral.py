"""Parse a choral chat. Each branch becomes a chat, and all of them share one fork family."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import tzinfo
from typing import Any

from characters.formats.values import read_role as read_role

from .parsed import (
    LineVersion,
    ParsedChat,
    ParsedLine,
    Speaker,
    assign_content_keys,
    compute_fingerprint,
    strip_extension,
)
from .values import extract_text, parse_index, parse_label, parse_list, parse_mapping, parse_text

CAST_KEYS = {"character", "characterFilename", "characterFilenames"}


def parse_conversation(document: Mapping[str, Any], location: str, zone: tzinfo) -> list[ParsedChat]:
    branches = parse_mapping(document.get("branches"), "Its branches") or {"": document}
    main_branch, current_branch = str(document.get("mainBranch") or ""), str(document.get("currentBranch") or "")
    cast = _parse_cast(document)
    # `timestamp` changes on every save, so it cannot identify the chat.
    source_id = str(document.get("filename") or document.get("created") or location.rpartition("/")[2])
    chats = []
    # Import the selected branch last, so that it is first in the chat list.
    for key in sorted(branches, key=lambda key: key == current_branch):
        branch = parse_mapping(branches[key], "A branch")
        title = parse_label(document.get("title") or document.get("name"), "Its title")
        if key not in (current_branch or main_branch, ""):
            title = parse_label(f"{title} ({parse_text(branch.get('name'), 'A name') or key})", "Its title")
        chat = ParsedChat("choral", f"{location}, branch {key}" if key else location, title, cast=cast)
        created = document.get("created") or document.get("timestamp")
        chat.created_at = chat.parse_date_or_report(created, zone, "its start")
        for number, message in enumerate(parse_list(branch.get("messages"), "Its messages"), 1):
            with chat.skip_on_error(f"message {number}"):
                line = _parse_line(parse_mapping(message, "A message"), chat, zone, f"message {number}")
                line.branch = _find_origin_branch(branches, key, number - 1)
                chat.add_line(line)
        assign_content_keys(chat, cast[0].card or cast[0].name, "" if key == main_branch else key, source_id)
        chats.append(chat)
    return _assign_family(chats, source_id, cast[0].card)


def _assign_family(chats: list[ParsedChat], source_id: str, card: str) -> list[ParsedChat]:
    """Derive the family of all `chats` from the first user line in any of them."""
    user_lines = ((chat, line) for chat in chats for line in chat.lines if line.role == "user")
    if not (first := next(user_lines, None)):
        return [replace(chat, family=None) for chat in chats]
    first_chat, line = first
    fallback = line.fallback_key if first_chat.key_metadata.fallback_chat_keys else 0
    for chat in chats:
        chat.family = compute_fingerprint("choral", source_id, card, line.key)
        chat.key_metadata = replace(chat.key_metadata, family_line_key=line.key, fallback_family=fallback)
    return chats


def _find_origin_branch(branches: Mapping[str, Any], key: str, index: int) -> str:
    """Return the branch on which message `index` was written. A branch starts with copies of its parent's."""
    for _ in branches:
        parent, branch_point = str(branches[key].get("parentBranchId")), branches[key].get("branchPointMessageIndex")
        if not (isinstance(branches.get(parent), dict) and isinstance(branch_point, int) and index <= branch_point):
            break
        key = parent
    return key


def _parse_cast(document: Mapping[str, Any]) -> list[Speaker]:
    if files := parse_list(document.get("characterFilenames"), "characterFilenames"):
        return [_parse_speaker(file) for file in files]
    name = parse_label(document.get("character"), "Its character")
    card = _parse_speaker(document.get("characterFilename") or (name if strip_extension(name) != name else "")).card
    return [Speaker(strip_extension(name), card)]


def _parse_speaker(file: Any) -> Speaker:
    return Speaker(card=strip_extension(parse_label(file, "A character's file name")))


def _parse_line(message: Mapping[str, Any], chat: ParsedChat, zone: tzinfo, label: str) -> ParsedLine:
    role = read_role(message.get("role"), "Its role")
    swipes = parse_list(message.get("swipes"), "Its swipes") or [message.get("content")]
    files = parse_list(message.get("swipeCharacters"), "swipeCharacters")
    texts = []
    for index, swipe in enumerate(swipes):
        file = (files[index] if index < len(files) else None) or message.get("characterFilename")
        speaker = None if role != "assistant" else _parse_speaker(file) if file else chat.cast[0]
        texts.append(LineVersion(extract_text(swipe, chat.left_out), speaker=speaker))
    selected = parse_index(message.get("swipeIndex"), "swipeIndex", len(texts))
    return ParsedLine(role, texts, selected, chat.parse_date_or_report(message.get("timestamp"), zone, label))
