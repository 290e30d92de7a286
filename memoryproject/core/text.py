"""Sanitizes untrusted text and JSON for storage in Postgres."""

import json
import re
from typing import Any

from django.conf import settings

from .errors import ApplicationError, TooLargeError

_UNSTORABLE_PATTERN = re.compile("[\0\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    """Remove NUL characters and replace lone surrogates, both of which Postgres rejects."""
    if text.isascii():
        return text.replace("\0", "")
    return _UNSTORABLE_PATTERN.sub(lambda match: "" if match[0] == "\0" else "\ufffd", text)


def load_json(data: bytes | str, subject: str) -> Any:
    """Parse `data` and sanitize its strings. `subject` begins any error message."""
    return _sanitize_json(parse_json(data, subject, parse_constant=_reject_constant), subject)


def parse_json(data: bytes | str, subject: str, **options: Any) -> Any:
    """Call `json.loads` with `options`. Raise an error about `subject` if `data` is invalid or over a limit."""
    _check_value_count(data, subject)
    try:
        return json.loads(data, **options)
    except RecursionError:
        raise build_depth_error(subject) from None
    except ValueError as error:
        raise ApplicationError(f"{subject} is not valid JSON, or is cut off: {error}.", code="invalid_json") from None


def _check_value_count(data: bytes | str, subject: str) -> None:
    """Enforce MAX_PARTS. A byte limit does not bound memory, because `{},` is 50 times larger once parsed."""
    if len(data) > settings.MAX_PARTS:
        delimiters: Any = ",[{" if isinstance(data, str) else b",[{"
        if sum(map(data.count, delimiters)) > settings.MAX_PARTS:
            raise TooLargeError(
                f"{subject} has more than the limit of {settings.MAX_PARTS:,} values.", code="too_many_parts"
            )


def _sanitize_json(value: Any, subject: str, depth: int = 1) -> Any:
    if isinstance(value, str):
        return sanitize_text(value)
    if isinstance(value, float) and abs(value) == float("inf"):
        raise ApplicationError(f"{subject} holds a number that is too large to store.", code="number_too_large")
    if not isinstance(value, list | dict):
        return value
    if depth > settings.MAX_JSON_DEPTH:
        raise build_depth_error(subject)
    if isinstance(value, list):
        return [_sanitize_json(item, subject, depth + 1) for item in value]
    return {sanitize_text(key): _sanitize_json(item, subject, depth + 1) for key, item in value.items()}


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def build_depth_error(subject: str) -> ApplicationError:
    return ApplicationError(
        f"{subject} is nested deeper than the limit of {settings.MAX_JSON_DEPTH} levels.", code="json_too_deep"
    )
