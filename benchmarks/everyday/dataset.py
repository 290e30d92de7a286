"""Loads the history and the questions, dated relative to the day of the run.

A day is written as `d3` (three days ago), `w1d2` (last week's Wednesday) or `m4d15` (the 15th, four months ago), and a
negative count is in the future. In a text, `{date:DAY}` stands for that day and `{month:DAY}` for its month.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from dateutil.relativedelta import relativedelta

_DAY = re.compile(r"(?:(?P<unit>[wm])(?P<count>-?\d+))?d(?P<day>-?\d+)")
_PLACEHOLDER = re.compile(r"\{(date|month):([^}]+)\}")
FIRST_CHAT_TIME = time(9, tzinfo=UTC)


@dataclass(frozen=True)
class Chat:
    title: str
    started_at: datetime
    texts: list[str]
    is_filler: bool

    def build_request_body(self) -> dict[str, Any]:
        messages = [
            {
                "role": "assistant" if index % 2 else "user",
                "content": text,
                "created_at": (self.started_at + timedelta(minutes=index)).isoformat(),
            }
            for index, text in enumerate(self.texts)
        ]
        return {"title": self.title, "messages": messages}


@dataclass(frozen=True)
class Question:
    kind: str
    text: str
    required: list[str]
    forbidden: list[str]


def load_chats(today: date) -> list[Chat]:
    """Return the chats, oldest first. Those that fall on one day are an hour apart, in the order of their file."""
    chats, chat_counts = [], Counter[date]()
    for name in ("history", "filler"):
        for row in _read_file(name)["chats"]:
            day = resolve_day(row["day"], today)
            started_at = datetime.combine(day, FIRST_CHAT_TIME) + timedelta(hours=chat_counts[day])
            chat_counts[day] += 1
            texts = [_fill_placeholders(text, today, _format_words) for text in row["messages"]]
            chats.append(Chat(row["title"], started_at, texts, is_filler=name == "filler"))
    return sorted(chats, key=lambda chat: chat.started_at)


def load_questions(today: date) -> list[Question]:
    return [
        Question(
            kind,
            _fill_placeholders(row["text"], today, _format_words),
            [_fill_placeholders(pattern, today, _format_pattern) for pattern in row["required"]],
            row.get("forbidden", []),
        )
        for kind, rows in _read_file("questions").items()
        for row in rows
    ]


def resolve_day(notation: str, today: date) -> date:
    if not (match := _DAY.fullmatch(notation)):
        raise ValueError(f"Expected a day such as d3, w1d2 or m4d15, got {notation!r}.")
    day_number = int(match["day"])
    if match["unit"] == "m":
        return today - relativedelta(months=int(match["count"]), day=day_number)
    if match["unit"] == "w":
        return today - timedelta(weeks=int(match["count"]), days=today.weekday() - day_number)
    return today - timedelta(day_number)


def _read_file(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def _fill_placeholders(text: str, today: date, format_day: Callable[[str, date], str]) -> str:
    return _PLACEHOLDER.sub(lambda match: format_day(match[1], resolve_day(match[2], today)), text)


def _format_words(precision: str, day: date) -> str:
    return f"{day:%B}" if precision == "month" else f"{day.day} {day:%B}"


def _format_pattern(precision: str, day: date) -> str:
    month = rf"\b(?:{day:%B}|{day:%b})\b"
    if precision == "month":
        return f"{month}|{day:%Y-%m}"
    number = rf"\b{day.day}(?:st|nd|rd|th)?\b"
    return f"{number} (?:of )?{month}|{month} (?:the )?{number}|{day}"
