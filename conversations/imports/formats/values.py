"""Coerce loosely typed JSON values. Null gives a default; a wrong type raises an error that includes `name`."""

from collections import Counter
from typing import Any

from characters.formats import values
from memoryproject.core.errors import ApplicationError
from memoryproject.core.text import sanitize_text

parse_mapping = values.read_object


def parse_text(value: Any, name: str) -> str:
    return sanitize_text(values.read_text(value, name))


def parse_label(value: Any, name: str) -> str:
    """Return a name or title as a single line of at most 200 characters."""
    return " ".join(parse_text(value, name).split())[:200]


def parse_keyword(value: Any) -> str:
    return str(value or "").strip().lower()


def parse_flag(value: Any, name: str) -> bool:
    return bool(value) and values.read_boolean(value, name)


def parse_list(value: Any, name: str) -> list[Any]:
    if value and not isinstance(value, list):
        raise ApplicationError(f"{name} must be a list.", code="invalid_field")
    return value or []


def parse_index(value: Any, name: str, length: int) -> int:
    return min(values.read_count(value or 0, name), max(length - 1, 0))


def extract_text(content: Any, left_out: Counter[str]) -> str:
    """Return the text of a string or a list of content parts, and count non-text parts in `left_out`."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(parse_text(part, "Its text"))
            continue
        kind = parse_keyword(part.get("type") or part.get("content_type"))
        if kind in ("text", "audio_transcription", "voice_note") or (not kind and "text" in part):
            texts.append(parse_text(part.get("text"), "Its text"))
        elif "image" in kind:
            left_out[IMAGES_CATEGORY] += 1
        elif any(word in kind for word in ("audio", "file", "document")):
            left_out[ATTACHMENTS_CATEGORY] += 1
        else:
            left_out[REASONING_CATEGORY] += 1
    return "\n\n".join(filter(None, texts))


IMAGES_CATEGORY = "Images in messages"
ATTACHMENTS_CATEGORY = "Attached files and sound"
REASONING_CATEGORY = "Reasoning, tool calls and system notes"
