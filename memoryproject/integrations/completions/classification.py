"""Reads from a request which client sent it, who is to reply, and whether it is a turn of a chat. Pure."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile
from urllib.parse import unquote

from django.conf import settings

from memoryproject.core.text import sanitize_text

from ..history.dialogue import DialogueLine
from .errors import InvalidRequestError
from .schema import ChatMessage, CompletionBody

SILLYTAVERN, OPEN_WEBUI, LIBRECHAT = "SillyTavern", "Open WebUI", "LibreChat"
IMAGE_PLACEHOLDER = "(Image)"
MAX_HEADER_CHARACTERS = 200
# SillyTavern's default main prompt, which is the only place where an unconfigured request names the character.
_ROLE_PLAY_PROMPT = re.compile(r"Write (.{1,200}?)'s next reply in a fictional chat between")
# Its default separators. Before release 1.20 it sends no User-Agent of its own.
_SILLYTAVERN_SEPARATOR = re.compile(r"\[(?:Start a new (?:group )?chat|Example Chat)[].]", re.IGNORECASE)
_GROUP_NUDGE_PREFIX = "[Write the next reply only as "
# Clients resend a reply's reasoning before its text.
_REASONING_BLOCK = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)
# An unexpanded macro, or what a client sends before the chat has an id.
_UNSET_VALUE = re.compile(r"\{\{.*\}\}|new|null|undefined")
# Open WebUI's prefixes for the id of a chat that it does not save.
_TEMPORARY_CHAT_PREFIXES = ("temporary:", "local:")
_OPEN_WEBUI_TASK_PREFIX = "### Task:"
# Open WebUI puts retrieved documents before the user's own text, in a template that begins like a task.
_OPEN_WEBUI_CONTEXT_END = "</context>"


class RequestKind(Enum):
    TURN = auto()  # It gets memory and is stored.
    TURN_WITHOUT_MEMORY = auto()  # It is not stored, now or when it is resent as history.
    TASK = auto()  # A title, a summary or another call that is no part of the chat.


@dataclass(frozen=True)
class Classification:
    kind: RequestKind
    lines: list[DialogueLine]  # Up to the last user message.
    trailing_reply: str  # An assistant message after that: a prefill, or a reply that is to be continued.
    known_client: str
    chat_key: str
    character_name: str
    inferred_character_name: str
    project_reference: str

    @property
    def is_role_play(self) -> bool:
        return self.known_client == SILLYTAVERN


def classify_request(body: CompletionBody, headers: Mapping[str, str], uses_memory: bool) -> Classification:
    """`uses_memory` is False if the model id or the server's settings turn memory off."""
    memory_mode = _read_header(headers, "X-Memory").lower()
    if memory_mode not in ("", "on", "off"):
        raise InvalidRequestError("X-Memory", "expected on or off")
    inferred_name = _infer_character_name(body.messages)
    known_client = (
        SILLYTAVERN if inferred_name or any(map(_is_from_sillytavern, body.messages)) else _detect_client(headers)
    )
    chat_key = _read_header(headers, "X-Conversation-Id") or _read_header(headers, "X-OpenWebUI-Chat-Id")
    lines, trailing_reply = _extract_dialogue(body.messages), ""
    while lines and lines[-1].role == "assistant":
        trailing_reply = trailing_reply or lines[-1].text
        lines.pop()
    # SillyTavern's quiet prompts look like turns with a closing instruction, except that they are never streamed.
    is_quiet = known_client == SILLYTAVERN and body.messages[-1].is_system and not body.stream and memory_mode != "on"
    is_task = is_quiet or _read_header(headers, "X-Memory-Task") or _is_instruction_after_reply(body.messages)
    if not lines or is_task or _is_open_webui_task(body, lines[-1].text):
        kind = RequestKind.TASK
    elif not uses_memory or memory_mode == "off" or chat_key.startswith(_TEMPORARY_CHAT_PREFIXES):
        kind = RequestKind.TURN_WITHOUT_MEMORY
    else:
        kind = RequestKind.TURN
    character_name = _read_header(headers, "X-Memory-Character") or (body.memory_character or "").strip()
    if len(character_name) > MAX_HEADER_CHARACTERS:
        raise InvalidRequestError("memory_character", f"has more than {MAX_HEADER_CHARACTERS} characters")
    return Classification(
        kind,
        lines,
        trailing_reply,
        known_client,
        chat_key,
        character_name,
        inferred_name,
        _read_header(headers, "X-Memory-Project"),
    )


def _read_header(headers: Mapping[str, str], name: str) -> str:
    """Return the header's value, which may be Latin-1, UTF-8 or percent-encoded, or "" if it is unset."""
    value = headers.get(name, "")
    with suppress(UnicodeError):
        value = value.encode("latin-1").decode()
    value = sanitize_text(unquote(value)).strip()
    if len(value) > MAX_HEADER_CHARACTERS:
        raise InvalidRequestError(name, f"has more than {MAX_HEADER_CHARACTERS} characters")
    return "" if _UNSET_VALUE.fullmatch(value) else value


def _detect_client(headers: Mapping[str, str]) -> str:
    if "X-OpenWebUI-Chat-Id" in headers or "X-OpenWebUI-User-Id" in headers:
        return OPEN_WEBUI
    user_agent = re.sub(r"\W", "", headers.get("User-Agent", "")).lower()
    return next(
        (name for name in (SILLYTAVERN, OPEN_WEBUI, LIBRECHAT) if name.replace(" ", "").lower() in user_agent), ""
    )


def _infer_character_name(messages: list[ChatMessage]) -> str:
    # A client that merges roles sends the main prompt at the start of a user message.
    matches = [_ROLE_PLAY_PROMPT.search(message.text) for message in messages if message.is_system]
    matches.append(_ROLE_PLAY_PROMPT.match(messages[0].text))
    return next((match[1].strip() for match in matches if match), "")


def _is_example(message: ChatMessage) -> bool:
    return message.name in ("example_user", "example_assistant")


def _is_from_sillytavern(message: ChatMessage) -> bool:
    return _is_example(message) or (message.is_system and bool(_SILLYTAVERN_SEPARATOR.match(message.text)))


def _is_instruction_after_reply(messages: list[ChatMessage]) -> bool:
    """Return whether only system messages follow the last reply, and none asks a group's next member to speak."""
    instructions = list(takewhile(lambda message: message.is_system, reversed(messages)))
    if not 0 < len(instructions) < len(messages) or messages[-1 - len(instructions)].role != "assistant":
        return False
    return not any(message.text.startswith(_GROUP_NUDGE_PREFIX) for message in instructions)


def _extract_dialogue(messages: list[ChatMessage]) -> list[DialogueLine]:
    """Return what the user and the assistant said, without system prompts, examples and rounds of tool calls."""
    lines = []
    for message in messages:
        if message.role not in ("user", "assistant") or message.tool_calls or _is_example(message):
            continue
        text = message.text[: settings.MAX_MESSAGE_CHARACTERS]
        if message.role == "assistant":
            text = _REASONING_BLOCK.sub("", text)
        has_context = _OPEN_WEBUI_CONTEXT_END in text.partition("<chat_history>")[0]
        if has_context and text.startswith(_OPEN_WEBUI_TASK_PREFIX):
            text = text.rpartition(_OPEN_WEBUI_CONTEXT_END)[2].strip()
        if _ROLE_PLAY_PROMPT.match(text):
            continue
        if text.strip() or message.has_image:
            lines.append(DialogueLine(message.role, text if text.strip() else IMAGE_PLACEHOLDER))
    return lines


def _is_open_webui_task(body: CompletionBody, last_text: str) -> bool:
    return not body.stream and last_text.lstrip().startswith(_OPEN_WEBUI_TASK_PREFIX)
