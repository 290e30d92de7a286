"""Parses the season that a question names: "last spring", "in the summer of 2024"."""

import re
from datetime import date, tzinfo

from dateutil.relativedelta import relativedelta

from .date_lexicon import SEASONS

_SEASON = "(?P<season>{})".format("|".join(SEASONS.values()))
_WITH_YEAR = re.compile(rf"\b{_SEASON},? (?:of |de )?(?P<year>(?:19|20)\d\d)\b")
_OF_LAST_YEAR = re.compile(rf"\b{_SEASON} (?:of )?last year\b")
_OF_LAST_YEAR_UNSPACED = re.compile(rf"[去昨]年[の的]?{_SEASON}天?")
_LAST = re.compile(rf"(?<!my )(?<!the )\b(?:last|this past|letzte[nms]|vergangene[nms]|прошл[оы][йм]) {_SEASON}\b")
_LAST_POSTFIX = re.compile(rf"\b{_SEASON} pasad[oa]\b")
_LATEST = re.compile(rf"\b(?:this|(?:in|during|over)(?: the)?|im|diese[nms]|est[ae]|эт[ои][йм]) {_SEASON}\b(?! of)")
_SOUTHERN_ZONE = re.compile(
    "Australia/|Antarctica/|Argentina/|Auckland|Sao_Paulo|Santiago|Montevideo|Asuncion|La_Paz|Lima|Johannesburg"
    "|Windhoek|Gaborone|Harare|Maputo|Lusaka"
)
_SEASON_LENGTH = relativedelta(months=3)


def parse_season(
    folded_text: str, today: date, zone: tzinfo | None, is_past_tense: bool
) -> tuple[tuple[date, date], re.Match[str]] | None:
    """Return the season's half-open date range, and the match that names it."""
    patterns = [_WITH_YEAR, _OF_LAST_YEAR, _OF_LAST_YEAR_UNSPACED, _LAST, _LAST_POSTFIX, *[_LATEST] * is_past_tense]
    if not (match := next(filter(None, (pattern.search(folded_text) for pattern in patterns)), None)):
        return None
    month = next(month for month, names in SEASONS.items() if match["season"] in names.split("|"))
    start = date(today.year, (month + 5) % 12 + 1 if _SOUTHERN_ZONE.search(str(zone)) else month, 1)
    if match.re in (_WITH_YEAR, _OF_LAST_YEAR, _OF_LAST_YEAR_UNSPACED):
        # The season that starts in December belongs to the year that contains most of it.
        year = int(match["year"]) if match.re is _WITH_YEAR else today.year - 1
        start = start.replace(year=year - (start.month == 12))
    else:
        while (start if match.re is _LATEST else start + _SEASON_LENGTH) > today:
            start -= relativedelta(years=1)
    return (start, start + _SEASON_LENGTH), match
