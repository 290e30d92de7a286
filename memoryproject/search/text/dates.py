"""Parses the period that a question names: "last week", "since March", "between 25 and 26 July"."""

import re
import unicodedata
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from .calendar_dates import CalendarDate, CalendarMatch, find_calendar_dates
from .date_lexicon import APPROXIMATE_NUMBERS, HAN_NUMBER, NAMED_PERIODS, NUMBERS, UNITS, WEEKDAYS, parse_number
from .seasons import parse_season
from .terms import fold_text

type DateRange = tuple[date, date]  # Half-open.


class Period(NamedTuple):
    start: datetime
    end: datetime
    remaining_text: str  # Without a relative phrase such as "last week", which means another week in older messages.


_UNIT = "(?P<unit>{})".format("|".join(UNITS.values()))
_COUNT = "(?P<count>{})".format("|".join([r"\d{1,3}", HAN_NUMBER, *NUMBERS, *APPROXIMATE_NUMBERS]))
# The calendar unit that lies a number of units back. It is the pattern's `count`, or else the number given here.
_UNITS_BACK = [
    (re.compile(pattern), units_back)
    for pattern, units_back in [
        (rf"(?:\b{_COUNT} |\b){_UNIT} (?:ago|назад|atras)\b", 1),
        (rf"\b(?:vor|hace|ha|il y a) {_COUNT} {_UNIT}\b", 1),
        (rf"(?<![\d月]){_COUNT}{_UNIT} ?(?:[以之]?前|전)", 1),
        (rf"\b{_UNIT} (?:before last(?! \w)|antepasad[oa]|retrasad[oa])\b", 2),
        (rf"\b(?:vorletzte[nmrs]?|позапрошл[оы][йм]) {_UNIT}\b", 2),
        (rf"(?<!\bthe )\b(?:last|letzte[nmrs]?|vergangene[nmrs]?|прошл[оы][йм]) {_UNIT}(?:end|ende)?\b", 1),
        (rf"\b{_UNIT} (?:pass?ad[oa]|dernier|derniere)\b", 1),
    ]
]
# A number of units up to today.
_PAST_UNITS = [
    re.compile(
        rf"\b(?:the last|past|last(?= \S+ \w+s\b)|den letzten|ultim[oa]s|последние) (?:{_COUNT} )?{_UNIT}\b(?! of)"
    ),
    re.compile(rf"(?:最近|过去|過去|ここ){_COUNT}{_UNIT}"),
    re.compile(rf"\bmy {_UNIT}(?= so far|[.?!]|$)"),
]
_THIS_UNIT = re.compile(rf"\b(?:this|diese[nmrs]?|est[ae]|cette|ce|это[йм]) {_UNIT}\b")
_SINCE_PREFIX, _SINCE_SUFFIX = re.compile(r"\b(?:since|seit|desde|depuis) "), re.compile("以来|以降|以后")
_PAST_TENSE = re.compile(
    r"\b(?:did|was|were|had|said|told|last|earlier|have (?:i|we)|\w{3,}[^e\W]ed|war|hatten?|ge\w{3,}(?:t|en)|dije|fue"
    r"|hablamos|\w+[аие]л[аи]?)\b|[了过た했었았]"
)


def parse_period(text: str, now: datetime, latest: datetime | None = None) -> Period | None:
    """Return the period that `text` names, in the time zone of `now`.

    A date without a year resolves to its last occurrence up to `latest`, the time of the newest searched passage.
    """
    folded_text, today, zone = fold_text(unicodedata.normalize("NFKC", text)), now.date(), now.tzinfo
    is_past_tense = bool(_PAST_TENSE.search(folded_text))
    days, span, remaining_text = None, (0, 0), text
    try:
        relative_date = _parse_relative_date(folded_text, today, is_past_tense)
        if calendar := find_calendar_dates(folded_text):
            last_day = min(latest or now, now).astimezone(zone).date()
            days, span = _resolve_dates(calendar, relative_date and relative_date[0], last_day), calendar.span
        allows_season = not calendar or calendar.first.unit == "years"
        season = parse_season(folded_text, today, zone, is_past_tense) if allows_season else None
        if phrase := season or (None if calendar else relative_date):
            days, span = phrase[0], phrase[1].span()
            remaining_text = folded_text[: span[0]] + folded_text[span[1] :]
    except ValueError, OverflowError:  # Such as 31 February.
        return None
    if days is None:
        return None
    start, end = days
    prefix = _SINCE_PREFIX.search(folded_text, max(span[0] - 8, 0), span[1])
    if prefix or _SINCE_SUFFIX.match(folded_text, span[1]):
        end = max(end, today + timedelta(1))
    return Period(datetime.combine(start, time.min, zone), datetime.combine(end, time.min, zone), remaining_text)


def _resolve_dates(calendar: CalendarMatch, relative_days: DateRange | None, last_day: date) -> DateRange:
    """Supply the omitted years. `relative_days` is the relative period that the text names too, if any."""
    first, last, _ = calendar
    if first.year:
        start = _build_date(first, first.year)
    elif last.year:
        start = _build_date(first, last.year - ((first.month or 1) > (last.month or 1)))
    elif relative_days and (relative_days[1] - relative_days[0]).days >= 365:  # As in "in March last year".
        start = _build_date(first, relative_days[0].year)
    else:
        start = _build_date(first, last_day.year - ((first.month, first.day or 1) > (last_day.month, last_day.day)))
    end = _build_date(last, last.year or start.year + ((last.month or 1) < start.month))
    return min(start, end), max(start, end) + _build_delta(last.unit, 1)


def _build_date(fields: CalendarDate, year: int) -> date:
    return date(year, fields.month or 1, fields.day or 1)


def _parse_relative_date(text: str, today: date, is_past_tense: bool) -> tuple[DateRange, re.Match[str]] | None:
    for pattern in _PAST_UNITS:
        if match := pattern.search(text):
            length = _build_delta(_parse_unit(match["unit"]), parse_number(match.groupdict().get("count"), NUMBERS))
            return (today - length, today + timedelta(1)), match
    weekdays = ((weekday, re.search(phrase, text)) for weekday, phrase in enumerate(WEEKDAYS))
    weekday, weekday_match = next((item for item in weekdays if item[1]), (0, None))
    if named_unit := _find_named_unit(text, is_past_tense):
        unit, units_back, match = named_unit
        start, end = _get_calendar_unit(unit, units_back, today)
        if unit == "weeks" and weekday_match:  # As in "on Tuesday last week".
            start, end = start + timedelta(weekday), start + timedelta(weekday + 1)
        return (start, end), match
    if is_past_tense and weekday_match:
        return _get_calendar_unit("days", (today.weekday() - weekday - 1) % 7 + 1, today), weekday_match
    return None


def _find_named_unit(text: str, is_past_tense: bool) -> tuple[str, int, re.Match[str]] | None:
    """Return the calendar unit that `text` names, how many units back it lies, and the match."""
    for pattern, units_back in _UNITS_BACK:
        if match := pattern.search(text):
            count = match.groupdict().get("count")
            return _parse_unit(match["unit"]), parse_number(count, NUMBERS) if count else units_back, match
    # "What should I cook today?" and "Am I free this week?" do not ask about messages from that time.
    if is_past_tense and (match := _THIS_UNIT.search(text)):
        return _parse_unit(match["unit"]), 0, match
    for unit, units_back, phrase in NAMED_PERIODS:
        if (units_back or is_past_tense) and (match := re.search(phrase, text)):
            return unit, units_back, match
    return None


def _get_calendar_unit(unit: str, units_back: int, today: date) -> DateRange:
    """Return the calendar day, week, month or year that is `units_back` before the one that contains `today`."""
    current_starts = {
        "days": today,
        "weeks": today - timedelta(today.weekday()),
        "months": today.replace(day=1),
        "years": today.replace(month=1, day=1),
    }
    start = current_starts[unit] - _build_delta(unit, units_back)
    return start, start + _build_delta(unit, 1)


def _build_delta(unit: str, count: int) -> relativedelta:
    return relativedelta(**{unit: count})


def _parse_unit(word: str) -> str:
    return next(unit for unit, pattern in UNITS.items() if re.fullmatch(pattern, word))
