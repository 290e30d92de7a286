"""Parse timestamps in many formats. One without a time zone is interpreted in the user's zone."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from memoryproject.core.errors import ApplicationError

_NUMBER = re.compile(r"\d+(\.\d+)?")
_TAVERN_DATE = re.compile(r"(\d{4})-(\d\d?)-(\d\d?) ?@(\d\d?)h ?(\d\d?)m ?(\d\d?)s(?: ?(\d{1,3})ms)?", re.IGNORECASE)
# Accept only dates with a leading year or a month name, because 01/02/2024 is ambiguous.
_UNAMBIGUOUS = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|.*([a-z]{3}\.? \d\d?\D|\d\.?[ -][a-z]{3}).*\d{4}", re.IGNORECASE)
_MAX_EPOCH_SECONDS = 1e11


def parse_date(value: Any, zone: tzinfo) -> datetime | None:
    if not value or not (text := str(value).strip()):
        return None
    try:
        parsed = _parse_text(text[:100])
        if not 1970 <= parsed.year < 3000:
            raise ValueError(f"year {parsed.year} is out of range")
    except ValueError, ArithmeticError, OSError:
        raise ApplicationError(
            "It cannot be read for certain. Write it as 2024-06-19T14:20:00.", code="invalid_date"
        ) from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)


def _parse_text(text: str) -> datetime:
    if _NUMBER.fullmatch(text) and len(text) > len("20240619"):
        number = float(text)
        return datetime.fromtimestamp(number / 1000 if number > _MAX_EPOCH_SECONDS else number, UTC)
    if match := _TAVERN_DATE.fullmatch(text):
        year, month, day, hour, minute, second, milliseconds = map(int, match.groups(default="0"))
        return datetime(year, month, day, hour, minute, second, milliseconds * 1000)  # noqa: DTZ001
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if not _UNAMBIGUOUS.match(text):
            raise
    from dateutil import parser

    return parser.parse(text, tzinfos=_resolve_timezone)


def _resolve_timezone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError(f"time zone abbreviation {name!r} is ambiguous")
    return None if offset is None else timezone(timedelta(seconds=offset))
