"""Readers for loosely typed JSON values. `label` names the value in the error that each raises for bad input."""

import math
import re
from collections.abc import Callable
from typing import Any

from django.conf import settings

from memoryproject.core.errors import ApplicationError, TooLargeError
from memoryproject.core.text import load_json

MAX_INTEGER = 2**31 - 1
_LIST_ITEM_PATTERN = re.compile(r"\s*(/(?:\\.|[^\\/]){1,2000}/[gimsuy]*(?=\s*(?:,|$))|(?:\\,|[^,])+)")
_BOOLEAN_BY_TEXT = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SCRIPT_KEYS = {
    *["regex_scripts", "tavern_helper", "TavernHelper_scripts"],
    *["customScripts", "triggerscript", "virtualscript", "backgroundHTML"],
}


def check_size(data: bytes, label: str) -> None:
    if len(data) > settings.MAX_UPLOAD_BYTES:
        raise TooLargeError(
            f"{label} is larger than the limit of {settings.MAX_UPLOAD_BYTES / 1e6:g} MB.", code="file_too_large"
        )
    if not data:
        raise ApplicationError(f"{label} is empty.", code="file_empty")


def parse_json_object(data: bytes, label: str) -> dict[str, Any]:
    check_size(data, label)
    document = load_json(data, label)
    if not isinstance(document, dict):
        raise ApplicationError(f"{label} must be one JSON object, in curly braces.", code="json_object_required")
    return document


def is_blank(value: Any) -> bool:
    return value is None or value == ""


def read_optional(reader: Callable[[Any, str], Any], value: Any, label: str, default: Any = None) -> Any:
    return default if is_blank(value) else reader(value, label)


def check_object_list(value: Any, label: str) -> None:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ApplicationError(f"{label} must be a list of objects.", code="invalid_field")


def read_object(value: Any, label: str) -> dict[str, Any]:
    # Some programs serialize an empty object as an empty list.
    if value and not isinstance(value, dict):
        raise ApplicationError(f"{label} must be an object.", code="invalid_field")
    return value or {}


def read_text(value: Any, label: str) -> str:
    if isinstance(value, list | dict) and value:
        raise ApplicationError(f"{label} must be text.", code="invalid_field")
    return str(value) if value or type(value) in (int, float) else ""


def read_text_list(value: Any, label: str) -> list[str]:
    if isinstance(value, list):
        return [read_text(item, label) for item in value]
    return [read_text(value, label)] if value else []


def read_comma_list(value: Any, label: str) -> list[str]:
    return split_commas(value) if isinstance(value, str) else read_text_list(value, label)


def split_commas(comma_list: str) -> list[str]:
    """Split `comma_list` at commas, except those inside a /regex/ or after a backslash."""
    items = [item.strip() for item in _LIST_ITEM_PATTERN.findall(comma_list.strip())]
    return [item if item.startswith("/") else item.replace("\\,", ",") for item in items if item]


def join_commas(items: list[str]) -> str:
    return ", ".join(item if item.startswith("/") else item.replace(",", "\\,") for item in items)


def read_boolean(value: Any, label: str) -> bool:
    if (parsed := _BOOLEAN_BY_TEXT.get(str(value).strip().lower())) is None:
        raise ApplicationError(f"{label} must be true or false.", code="invalid_field")
    return parsed


def read_number(value: Any, label: str) -> float:
    try:
        if math.isfinite(parsed := float(value)):
            return parsed
    except TypeError, ValueError, OverflowError:
        pass
    raise ApplicationError(f"{label} must be a number.", code="invalid_field")


def read_count(value: Any, label: str) -> int:
    return min(max(int(read_number(value, label)), 0), MAX_INTEGER)


def read_role(value: Any, label: str) -> str:
    roles = {"0": "system", "1": "user", "2": "assistant", "model": "assistant", "developer": "system"}
    name_or_number = str(value).strip().lower()
    if (parsed := roles.get(name_or_number, name_or_number)) not in roles.values():
        raise ApplicationError(f"{label} must be system, user or assistant.", code="invalid_field")
    return parsed


def has_scripts(extensions: Any) -> bool:
    return isinstance(extensions, dict) and any(
        (key in _SCRIPT_KEYS and value) or has_scripts(value) for key, value in extensions.items()
    )
