"""The data types that every parser yields, and the keys that identify chats and lines across exports."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from pathlib import PurePosixPath
from typing import Any

from django.conf import settings

from memoryproject.core.errors import ApplicationError

from .dates import parse_date


@dataclass(frozen=True)
class SkippedItem:
    name: str
    reason: str
    card: str = ""  # The card of the character whose directory appears in `name`.


@dataclass(frozen=True)
class Speaker:
    name: str = ""
    card: str = ""  # The card's file name, without the extension.


@dataclass(frozen=True)
class LineVersion:
    content: str
    name: str = ""
    speaker: Speaker | None = None


@dataclass
class ParsedLine:
    role: str
    texts: list[LineVersion]
    selected: int = 0
    sent_at: datetime | None = None
    hidden: bool = False
    forgotten: bool = False
    key: int = 0  # Stable across exports of this chat.
    fallback_key: int = 0  # Replaces a `key` that is hashed from text when that text is deleted.
    first_sent_at: datetime | None = None  # The timestamp of the first version.
    branch: str = ""  # The id of the branch on which it was written.
    extra_witnesses: tuple[Speaker, ...] = ()  # Witnesses outside the cast.


@dataclass(frozen=True)
class KeyMetadata:
    """For a chat identified by its text: the lines that its keys and family are hashed from, and their fallbacks."""

    source_line_keys: list[int] = field(default_factory=list)
    fallback_chat_keys: list[int] = field(default_factory=list)
    family_line_key: int = 0
    fallback_family: int = 0


@dataclass
class ParsedChat:
    program: str
    location: str  # Its position in the upload, for the report.
    title: str = ""
    keys: list[int] = field(default_factory=list)  # Chats that share any key are the same chat.
    family: int | None = None  # Shared with its branches.
    key_metadata: KeyMetadata = field(default_factory=KeyMetadata)
    lines: list[ParsedLine] = field(default_factory=list)
    path: list[ParsedLine] = field(default_factory=list)  # All lines, if they are a path through a message tree.
    cast: list[Speaker] = field(default_factory=list)  # Empty in a chat with the assistant.
    muted: list[Speaker] = field(default_factory=list)
    created_at: datetime | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # Fields of a conversation.
    variables: dict[str, str] = field(default_factory=dict)
    persona: str = ""  # The file name of the persona's avatar.
    lorebook: str = ""
    skipped: list[SkippedItem] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    def add_line(self, line: ParsedLine) -> None:
        length, limit = max(len(text.content) for text in line.texts), settings.MAX_MESSAGE_CHARACTERS
        if length > limit:
            raise ApplicationError(f"It has {length:,} characters; the limit is {limit:,}.", code="message_too_long")
        if any(text.content.strip() for text in line.texts):
            self.lines.append(line)
        else:
            self.left_out["Messages without text"] += 1

    def fill_dates_and_witnesses(self) -> None:
        """Copy the previous date to undated lines, and make former cast members witnesses up to their last line."""
        date = self.created_at or next((line.sent_at for line in self.lines if line.sent_at), None)
        for line in self.lines:
            date = line.sent_at = line.sent_at or date
        witnesses: tuple[Speaker, ...] = ()
        for line in reversed(self.lines):
            for speaker in {text.speaker for text in line.texts if text.speaker}:
                if speaker not in self.cast and speaker not in witnesses:
                    witnesses += (speaker,)
            line.extra_witnesses = witnesses

    @contextmanager
    def skip_on_error(self, label: str) -> Iterator[None]:
        """Record an application error raised inside the block as a skipped item named `label`, and suppress it."""
        try:
            yield
        except ApplicationError as error:
            self.skipped.append(SkippedItem(f"{self.location}, {label}", str(error)))

    def parse_date_or_report(self, value: Any, zone: tzinfo, label: str) -> datetime | None:
        try:
            return parse_date(value, zone)
        except ApplicationError as error:
            reason = f"{error} A neighbour's date is used."
            self.skipped.append(SkippedItem(f"{self.location}, the date of {label}", reason))
            return None


def compute_fingerprint(*parts: object) -> int:
    """Hash `parts` to 53 bits, which fit a JSON number. The hash is unsalted, so a guess at `parts` is testable."""
    joined = "\0".join(map(str, parts)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(joined, digest_size=8).digest()) >> 11


def assign_content_keys(chat: ParsedChat, partner: str, branch: str = "", source_id: str = "") -> None:
    """Assign keys to a chat without ids, and to its lines.

    A line's key hashes its first version, which swiping does not change. The chat's keys hash its first user lines.
    Fallback keys depend only on dates and order.
    """
    start_time = extract_digits(source_id) or _strip_timezone(chat.created_at)
    occurrences: Counter[int] = Counter()
    for line in chat.lines:
        text_hash = compute_fingerprint(line.role, line.texts[0].content)
        line_time = _strip_timezone(line.first_sent_at or line.sent_at) or start_time
        time_hash = compute_fingerprint(line.role, line.branch, line_time)
        occurrences.update([text_hash, time_hash])
        line.key = compute_fingerprint(text_hash, occurrences[text_hash])
        line.fallback_key = compute_fingerprint(time_hash, occurrences[time_hash])
    opening_lines = [line for line in chat.lines if line.role == "user"][:3] or chat.lines[:1]
    # Include the start time for undated lines, or all chats that open with "Hi" would share a key.
    identity = (partner, branch, source_id or ("" if any(line.sent_at for line in chat.lines) else start_time))
    chat.keys = [
        compute_fingerprint(*identity, index, line.key, _strip_timezone(line.sent_at))
        for index, line in enumerate(opening_lines)
    ]
    dated_keys = [line.fallback_key for line in opening_lines if line.sent_at or start_time]
    fallback_chat_keys = [compute_fingerprint(key, bool(branch), extract_digits(branch)) for key in dated_keys]
    chat.key_metadata = KeyMetadata([line.key for line in opening_lines], fallback_chat_keys)
    if opening_lines and (first := opening_lines[0]).role == "user" and first.sent_at:
        chat.family = compute_fingerprint(partner, first.key, _strip_timezone(first.sent_at))
        chat.key_metadata = replace(chat.key_metadata, family_line_key=first.key, fallback_family=first.fallback_key)


def extract_digits(name: str) -> str:
    """Return the digits of `name` if there are enough for a date, or an empty string."""
    return digits if len(digits := re.sub(r"\D", "", name)) >= len("20240619") else ""


def _strip_timezone(date: datetime | None) -> datetime | None:
    """Return the naive local time, so that keys do not depend on the account's time zone."""
    return date and date.replace(tzinfo=None)


def strip_extension(file_name: str) -> str:
    """Remove a card or chat file extension. Other dots, as in "Dr. No", are part of the name."""
    path = PurePosixPath(file_name)
    return path.stem if path.suffix.lower() in {".png", ".webp", ".charx", ".json", ".jsonl"} else path.name
