"""Finds a calendar date or a range of two: "3 May 2024", "in March", "between 25 and 26 July"."""

import re
from typing import NamedTuple

from .date_lexicon import HAN_NUMBER, MONTHS, parse_number


class CalendarDate(NamedTuple):
    """A date as it was written. Each omitted field is None."""

    year: int | None
    month: int | None
    day: int | None

    @property
    def unit(self) -> str:
        return "days" if self.day else "months" if self.month else "years"


class CalendarMatch(NamedTuple):
    first: CalendarDate
    last: CalendarDate  # Equal to `first` unless the text names a range.
    span: tuple[int, int]


_MONTH, _YEAR = f"(?P<month>{'|'.join(MONTHS)})", r"(?P<year>(?:19|20)\d\d)"
_DAY, _HAN_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?", rf"(?P<day>\d\d?|{HAN_NUMBER})"
# A word boundary that also holds next to a script without spaces.
_START, _END = r"(?<![a-zа-я\d])", r"(?![a-zа-я\d])"
_DATES = [
    rf"{_START}{_YEAR}[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?(?!\d)",
    rf"{_START}(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}{_END}",
    rf"(?:{_YEAR}[年년] ?)?(?P<month>\d\d?|{HAN_NUMBER})[月월](?: ?{_HAN_DAY}[日号號일])?",
    rf"{_START}{_DAY} (?:of |de )?{_MONTH}{_END}(?:,? ?(?:de )?{_YEAR})?",
    rf"{_START}{_MONTH}\.? {_DAY}{_END}(?:,? ?{_YEAR})?",
    rf"{_START}{_MONTH},? (?:of |de )?{_YEAR}{_END}",
    rf"{_YEAR}[年년]",
]
# Without a preposition, "May", "March" and "April" are as likely to be a verb or a name, and 2024 a quantity.
_PREPOSITION = (
    r"\b(?:in|during|throughout|since|between|from|my|last|this|early|late|mid"
    r"|(?:end|start|beginning|week|half|month|summary|recap) of|im|seit|zwischen|von|anfang|ende"
    r"|e[nm]|entre|desde|depuis|[вс])[ -]"
)
_BARE_MONTH, _BARE_YEAR = rf"{_START}{_MONTH}{_END}(?!['’]s)", rf"{_START}{_YEAR}{_END}"
_BARE_DAYS = [rf"{_HAN_DAY}[日号號일]", rf"{_START}{_DAY}{_END}(?:, {_YEAR})?"]
_SINGLE_DATES = [
    re.compile(pattern)
    for pattern in (*_DATES, _PREPOSITION + _BARE_MONTH, rf"(?:{_PREPOSITION}|\b(?:of|jahr) ){_BARE_YEAR}")
]
_RANGE_STARTS = [
    re.compile(f"(?:{pattern})$")
    for pattern in (*_DATES, _PREPOSITION + _BARE_MONTH, _PREPOSITION + _BARE_YEAR, *_BARE_DAYS)
]
_RANGE_STARTS.insert(0, re.compile(rf"(?:{_YEAR}年)?(?P<month>\d\d?|{HAN_NUMBER})月{_HAN_DAY}$"))
_RANGE_ENDS = [re.compile(pattern) for pattern in (*_DATES, _BARE_MONTH, _BARE_YEAR, *_BARE_DAYS)]
_CONNECTOR = re.compile(
    r" (?:and|or|to|through|until|till|und|bis|y|al?|hasta|et|au|e|ate|и|по|до) (?:(?:the|zum|dem|el|le) )?"
    r"| ?(?:[-–—/~〜到至和]|\.\.|から|부터) ?"
)
_MAX_DATE_LENGTH, _MAX_CONNECTORS = 40, 100


def find_calendar_dates(folded_text: str) -> CalendarMatch | None:
    if date_range := _find_range(folded_text):
        return date_range
    if match := next(filter(None, (pattern.search(folded_text) for pattern in _SINGLE_DATES)), None):
        return CalendarMatch(_parse_fields(match), _parse_fields(match), match.span())
    return None


def _find_range(text: str) -> CalendarMatch | None:
    """Find two dates of the same precision around a connector. Each takes the fields that it omits from the other."""
    for connector in [*_CONNECTOR.finditer(text)][-_MAX_CONNECTORS:]:
        if not (end := next(filter(None, (pattern.match(text, connector.end()) for pattern in _RANGE_ENDS)), None)):
            continue
        window = (max(connector.start() - _MAX_DATE_LENGTH, 0), connector.start())
        if not (start := next(filter(None, (pattern.search(text, *window) for pattern in _RANGE_STARTS)), None)):
            continue
        first, last = _parse_fields(start), _parse_fields(end)
        if first.unit == last.unit and (first.month or last.month or not first.day):
            first, last = (
                first._replace(month=first.month or last.month),
                last._replace(month=last.month or first.month),
            )
            return CalendarMatch(first, last, (start.start(), end.end()))
    return None


def _parse_fields(match: re.Match[str]) -> CalendarDate:
    fields = match.groupdict()
    return CalendarDate(
        *(parse_number(fields[name], MONTHS) if fields.get(name) else None for name in CalendarDate._fields)
    )
