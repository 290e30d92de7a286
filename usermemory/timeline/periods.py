"""The past period that a message names."""

import calendar
import gettext
import re
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import django.conf
from dateutil.relativedelta import relativedelta
from django.contrib import humanize

from memoryproject.search.text.cues import refers_to_past
from memoryproject.search.text.dates import Period, parse_period

MAX_CHARACTERS = 300
# A shorter name must be a whole word. A longer one may be followed by an inflection.
MIN_STEM_LENGTH = 5
# Where two languages share a name, the earlier one decides.
LOCALES = [
    *["de", "es", "fr", "pt", "it", "nl", "pl", "ru", "uk", "tr", "sv", "da", "nb", "fi", "cs", "hu", "ro", "el"],
    *["id", "vi", "ar", "he", "fa", "hi", "bn", "th", "ko", "ja", "zh_Hans"],
]
MONTHS = calendar.month_name[1:]
DAYS_AGO = {"yesterday": 1, "today": 0}


def find_period(text: str, now: datetime, is_recap: bool) -> Period | None:
    """If `is_recap`, `text` asks for an account of some period, so even a bare "May" or "gisteren" names one."""
    text = text[-MAX_CHARACTERS:]
    if not is_recap:
        return parse_period(text, now) if refers_to_past(text) else None
    return parse_period(text, now) or _find_translated_period(text, now)


def _find_translated_period(text: str, now: datetime) -> Period | None:
    matches = [(name, english) for name, (pattern, english) in _load_names().items() if pattern.search(text.casefold())]
    if not matches:
        return None
    _, english_name = max(matches, key=lambda match: len(match[0]))
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if english_name in DAYS_AGO:
        start = midnight - timedelta(DAYS_AGO[english_name])
        return Period(start, start + timedelta(1), text)
    start = midnight + relativedelta(month=MONTHS.index(english_name) + 1, day=1)
    start -= relativedelta(years=int(start > now))
    return Period(start, start + relativedelta(months=1), text)


@cache
def _load_names() -> dict[str, tuple[re.Pattern[str], str]]:
    """Map the names of months and days, from Django's own translations, to their pattern and English name."""
    english_names = {name.casefold(): name for name in [*MONTHS, *DAYS_AGO]}
    for module, messages in [(django.conf, MONTHS), (humanize, list(DAYS_AGO))]:
        for locale in LOCALES:
            # Not `gettext.translation`, which would keep every catalog in memory.
            with Path(module.__path__[0], "locale", locale, "LC_MESSAGES", "django.mo").open("rb") as file:
                catalog = gettext.GNUTranslations(file)
            for message in messages:
                for name in (catalog.gettext(message), catalog.pgettext("alt. month", message)):
                    english_names.setdefault(name.casefold(), message)
    return {name: (_compile_name(name), english_name) for name, english_name in english_names.items()}


def _compile_name(name: str) -> re.Pattern[str]:
    if name[-1] >= "\u0e00" and not name[-1].islower():  # Thai and East Asian scripts do not delimit words.
        return re.compile(rf"(?<!\d){re.escape(name)}")
    return re.compile(rf"(?<!\w){re.escape(name)}" + ("" if len(name) >= MIN_STEM_LENGTH else r"(?!\w)"))
