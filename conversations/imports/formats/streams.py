"""Read large JSON and JSON Lines files one value at a time."""

import re
from collections.abc import Iterator
from typing import IO, Any

from django.conf import settings

from memoryproject.core.errors import ApplicationError, TooLargeError
from memoryproject.core.text import build_depth_error, parse_json

CHUNK_SIZE = 1 << 20
# Matches up to the next bracket outside a string, or up to the start of an unterminated string.
_NEXT_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])?', re.DOTALL)


def parse_value(source: str) -> Any:
    try:
        # Decoded again, so that bytes that are not UTF-8 are refused here, one line or conversation at a time.
        text = source.encode(errors="surrogateescape").decode("utf-8-sig", "surrogatepass")
    except UnicodeError:
        raise ApplicationError("It is not UTF-8 text. Save the file as UTF-8.", code="unknown_encoding") from None
    return parse_json(text, "It", strict=False)


def iter_lines(stream: IO[str]) -> Iterator[str]:
    size = 0
    while line := stream.readline(settings.MAX_UPLOAD_BYTES):
        if (size := size + len(line)) > settings.MAX_UNPACKED_BYTES:
            raise TooLargeError(
                f"It is larger than the limit of {settings.MAX_UNPACKED_BYTES / 1e6:g} MB for one log.",
                code="unpacked_too_large",
            )
        yield line


def iter_objects(stream: IO[str], in_list: bool) -> Iterator[str | ApplicationError]:
    """Yield the source text of each object in a list or a concatenation, or the error that makes it unreadable.

    Only brackets are tracked, so a syntax error inside one object does not affect the others.
    """
    base_depth, depth = int(in_list), 0
    buffer, position, start = "", 0, 0
    error: ApplicationError | None = None
    while True:
        match = _NEXT_BRACKET.match(buffer, position)
        assert match, "the pattern matches the empty string"
        if depth == base_depth and buffer[position : match.start(1) if match[1] else match.end()].strip(", \t\r\n"):
            yield ApplicationError("It is not a conversation.", code="not_a_conversation")
        position = match.end()
        if match[1] in ("{", "["):
            if (depth := depth + 1) == base_depth + 1:
                start, error = position - 1, None
            elif depth > settings.MAX_JSON_DEPTH + base_depth:
                error = build_depth_error("It")
                if depth > CHUNK_SIZE:
                    raise error
        elif match[1]:
            if (depth := depth - 1) == base_depth:
                is_too_large = position - start > settings.MAX_UPLOAD_BYTES
                yield error or (_build_size_error() if is_too_large else buffer[start:position])
            elif depth < 0:
                raise ApplicationError(
                    "It is not valid JSON: a bracket closes that was never opened.", code="invalid_json"
                )
        else:
            if len(buffer) - position > settings.MAX_UPLOAD_BYTES:
                raise _build_size_error()
            if depth > base_depth and position - start > settings.MAX_UPLOAD_BYTES:
                error = _build_size_error()
            keep_from = start if depth > base_depth and not error else position
            if not (chunk := stream.read(max(CHUNK_SIZE, len(buffer) - position))):
                break
            buffer, position, start = buffer[keep_from:] + chunk, position - keep_from, 0
    if depth or buffer[position:].strip():
        raise ApplicationError(
            "It is cut off: its JSON stops before the end. Download the export again.", code="invalid_json"
        )


def _build_size_error() -> ApplicationError:
    return TooLargeError(
        f"It is larger than the limit of {settings.MAX_UPLOAD_BYTES / 1e6:g} MB for one conversation.",
        code="conversation_too_large",
    )
