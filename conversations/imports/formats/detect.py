"""Detect a file's format from its content and parse its chats."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import tzinfo
from itertools import islice
from typing import IO, Any

from memoryproject.core.errors import ApplicationError

from . import chatgpt, choral, claude, streams, tavern, values
from .parsed import ParsedChat, SkippedItem

# Stop reading a list after this many leading items that are not conversations.
MAX_UNKNOWN_ITEMS = 100
SNIFF_LENGTH = 20_000


class NoChatsError(ApplicationError):
    def __init__(self, reason: str = "") -> None:
        super().__init__(
            f"This file holds no chats in a known format{reason}. Use an export from ChatGPT, Claude.ai or this "
            "server, a SillyTavern or TavernAI .jsonl, a choral chat, or a zipped SillyTavern data folder.",
            code="no_chats",
        )


def parse_chats(
    file: IO[bytes], location: str, zone: tzinfo, directory: tavern.DirectoryContext
) -> Iterator[ParsedChat | SkippedItem]:
    """Yield each chat or skipped item in `file`. Raise an application error if the remainder is unreadable."""
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    stream = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    try:
        head = stream.read(SNIFF_LENGTH).lstrip()
        first_character = head[:1]
        stream.seek(0)
        is_log = _is_tavern_log(
            streams.iter_lines(stream) if first_character == "{" else head.split("\n") if first_character != "[" else []
        )
        stream.seek(0)
        if is_log:
            yield _skip_if_empty(tavern.parse_log(streams.iter_lines(stream), location, zone, directory))
        elif first_character in ("{", "["):
            yield from _parse_documents(stream, first_character == "[", location, zone)
        else:
            raise NoChatsError(": it starts as neither JSON nor a ZIP")
    except UnicodeError:
        raise NoChatsError from None
    finally:
        # Detach so that the wrapper does not close the caller's file.
        with suppress(ValueError):
            stream.detach()


def _is_tavern_log(lines: Iterable[str]) -> bool:
    """Check the first three non-blank lines, because the first ones may be malformed."""
    for line in islice(filter(str.strip, lines), 3):
        with suppress(ApplicationError):
            if isinstance(row := streams.parse_value(line), dict) and row.keys() & {"mes", *tavern.HEADER_KEYS}:
                return True
    return False


def _parse_documents(stream: IO[str], in_list: bool, location: str, zone: tzinfo) -> Iterator[ParsedChat | SkippedItem]:
    pending_skips: list[SkippedItem] = []
    is_known_format, parse_error = False, None
    for number, source in enumerate(streams.iter_objects(stream, in_list), 1):
        item_location = f"{location}, conversation {number}" if in_list or number > 1 else location
        document = None
        try:
            if isinstance(source, ApplicationError):
                raise source
            document = streams.parse_value(source)
            if not (parser := _select_parser(document)):
                raise ApplicationError("It is not a conversation.", code="not_a_conversation")
            is_known_format = True
            chats = parser(document, item_location, zone)
        except ApplicationError as error:
            title = isinstance(document, dict) and (document.get("title") or document.get("name"))
            title = values.parse_label(str(title or ""), "Its title")
            pending_skips.append(_build_skipped_item(item_location, title, str(error)))
            chats, parse_error = [], parse_error or (error if document is None else None)
        if is_known_format:
            yield from pending_skips
            yield from map(_skip_if_empty, chats)
            pending_skips = []
        elif number > MAX_UNKNOWN_ITEMS:
            break
    if not is_known_format:
        raise parse_error or NoChatsError


def _select_parser(document: Any) -> Callable[[Any, str, tzinfo], list[ParsedChat]] | None:
    if not isinstance(document, dict):
        return None
    if "mapping" in document:
        return chatgpt.parse_conversation
    if "chat_messages" in document:
        return claude.parse_conversation
    is_choral = "branches" in document or ("messages" in document and document.keys() & choral.CAST_KEYS)
    return choral.parse_conversation if is_choral else None


def _skip_if_empty(chat: ParsedChat) -> ParsedChat | SkippedItem:
    if chat.lines:
        return chat
    reason = f"None of its messages can be read. {chat.skipped[0].reason}" if chat.skipped else "It has no messages."
    return _build_skipped_item(chat.location, chat.title, reason)


def _build_skipped_item(location: str, title: str, reason: str) -> SkippedItem:
    return SkippedItem(location if title in location else f"{location} (“{title}”)", reason)
