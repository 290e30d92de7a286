"""Partial dates: ISO 8601 text whose length gives its precision, such as "2026", "2026-03" or "2026-03-09"."""

import re
from datetime import date
from typing import Literal, NamedTuple

from dateutil.relativedelta import relativedelta
from django.core.exceptions import ValidationError
from django.db.models import Q, Value
from django.db.models.functions import Left, Length

DATE_FIELDS = ["event_date", "valid_from", "valid_until", "due_date"]
MIN_YEAR, MAX_YEAR = 1000, 2999
_PARTIAL_DATE = re.compile(r"([0-9]{4})(?:-([0-9]{2})(?:-([0-9]{2}))?)?")


class PartialDate(NamedTuple):
    first_day: date
    last_day: date
    precision: Literal["day", "month", "year"]


def parse_partial_date(text: str) -> PartialDate | None:
    """Return the days that `text` covers, or None if it is empty or invalid."""
    if not (match := _PARTIAL_DATE.fullmatch(text)) or not MIN_YEAR <= int(match[1]) <= MAX_YEAR:
        return None
    year, month, day = match.groups()
    try:
        first_day = date(int(year), int(month or 1), int(day or 1))
    except ValueError:
        return None
    if day:
        return PartialDate(first_day, first_day, "day")
    if month:
        return PartialDate(first_day, first_day + relativedelta(day=31), "month")
    return PartialDate(first_day, first_day.replace(month=12, day=31), "year")


def validate_partial_date(text: str) -> None:
    if not parse_partial_date(text):
        raise ValidationError("Give a day, a month or a year, such as 2026-03-09, 2026-03 or 2026.", code="invalid")


def is_before(first: str, second: str) -> bool:
    """Return whether the partial date `first` ends before `second` starts. False if either is empty."""
    length = min(len(first), len(second))
    return first[:length] < second[:length]


def format_partial_date(text: str) -> str:
    """Return `text` in words, such as "9 March 2026" or "March 2026"."""
    if not (parsed := parse_partial_date(text)):
        return ""
    day = parsed.first_day
    return {"day": f"{day.day} {day:%B %Y}", "month": f"{day:%B %Y}", "year": str(day.year)}[parsed.precision]


def build_overlap_condition(field_name: str, after: date | None, before: date | None) -> Q:
    """Match the rows whose partial date in `field_name` has a day from `after` to `before`, both inclusive."""
    condition = ~Q(**{field_name: ""})
    if after:
        condition &= Q(**{f"{field_name}__gte": Left(Value(after.isoformat()), Length(field_name))})
    if before:
        condition &= Q(**{f"{field_name}__lte": before.isoformat()})
    return condition
