"""Formats recalled passages for a prompt. The starter model repeats markup, so it gets plain lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import cast
from zoneinfo import ZoneInfo

from django.utils import timezone

from conversations.memory import Memory, RetrievalContext
from conversations.models import Message
from memoryproject.core.prompts import escape_tags, render_prompt

from .excerpts import Excerpt
from .index.texts import PassageText
from .secrets import redact_passages

PROMPTS = Path(__file__).with_name("prompts")
# A heading has the time of day only for a chat this recent.
MAX_AGE_WITH_TIME = timedelta(days=2)


@dataclass(frozen=True, kw_only=True)
class Quotation(Memory):
    """One passage of a message. `text` is the passage alone; its speaker and date are added by the section."""

    passage: PassageText  # Not redacted, so its text must not be rendered.
    speaker_name: str


def build_quotations(passages: Sequence[PassageText], turn: RetrievalContext) -> list[Memory]:
    if not passages:
        return []
    redactor = turn.get_redactor()
    texts = redact_passages(passages, redactor)
    names = {name: _format_line(redactor.redact_text(name)) for name in {passage.name for passage in passages}}
    return [
        Quotation(
            Excerpt(passage).ref,
            escape_tags(texts[passage.passage_id]),
            quotes=frozenset([passage.message_id] if passage.is_whole and passage.message_id else []),
            passage=passage,
            speaker_name=names[passage.name],
        )
        for passage in passages
        if passage.passage_id in texts
    ]


def render_recall_section(turn: RetrievalContext, memories: Sequence[Memory]) -> str:
    messages = _join_passages(cast("Sequence[Quotation]", memories))
    if turn.is_plain_text:
        lines = [{"text": _format_plain_message(quotation, text, turn)} for quotation, text in messages]
        return render_prompt(PROMPTS / "plain.txt", heading="Quoted from our earlier chats:", memories=lines)
    return render_prompt(PROMPTS / "recall.txt", transcript="\n".join(_format_transcript(messages, turn)))


def _join_passages(quotations: Sequence[Quotation]) -> list[tuple[Quotation, str]]:
    """Return each message's first quotation, with the text of all of them. An ellipsis stands for what is omitted."""
    messages = []
    for _, group in groupby(quotations, lambda quotation: quotation.passage.message_id):
        parts, text, offset = [*group], "", 0
        for part in parts:
            text += part.text if part.passage.start == offset else f"…{part.text}"
            offset = part.passage.start + len(part.passage.text)
        messages.append((parts[0], text.strip() + ("" if parts[-1].passage.is_last else "…")))
    return messages


def _format_transcript(messages: Sequence[tuple[Quotation, str]], turn: RetrievalContext) -> Iterator[str]:
    """Yield a heading for each chat and day, oldest first, and the lines of its messages."""
    zone, now = ZoneInfo(turn.owner.time_zone), timezone.now()
    groups: dict[object, list[tuple[Quotation, str]]] = {}
    for quotation, text in sorted(messages, key=lambda item: (item[0].passage.created_at, item[0].passage.position)):
        key = (quotation.passage.conversation_id, quotation.passage.created_at.astimezone(zone).date())
        groups.setdefault(key, []).append((quotation, text))
    introduced_names = {""}
    for group in groups.values():
        started_at, previous_position = group[0][0].passage.created_at, None
        time_format = ", %H:%M" if now - started_at < MAX_AGE_WITH_TIME else ""
        yield _format_date(started_at, turn, f"[%a %-d %b %Y{time_format}]")
        for quotation, text in sorted(group, key=lambda item: item[0].passage.position):
            passage, label = quotation.passage, quotation.speaker_name or quotation.passage.role.capitalize()
            if previous_position not in (None, passage.position - 1):
                yield "…"
            if passage.role == Message.Role.USER and quotation.speaker_name not in introduced_names:
                introduced_names.add(quotation.speaker_name)
                label += " (the user)"
            # Further lines are indented, so that a message cannot forge a heading or another speaker's line.
            yield f"{label}: " + "\n\t".join(text.splitlines())
            previous_position = passage.position


def _format_plain_message(quotation: Quotation, text: str, turn: RetrievalContext) -> str:
    date = _format_date(quotation.passage.created_at, turn, "%-d %B %Y")
    return f'- {_format_attribution(quotation, turn)}: "{_format_line(text)}" ({date})'


def format_document_passage(passage: PassageText, turn: RetrievalContext) -> Memory:
    if turn.is_plain_text:
        text = f'- {_format_line(passage.name)}, page {passage.page}: "{_format_line(passage.text)}"'
    else:
        text = render_prompt(PROMPTS / "passage.txt", passage=passage)
    return Memory(passage.passage_id, text)


def render_documents_section(turn: RetrievalContext, memories: Sequence[Memory]) -> str:
    if turn.is_plain_text:
        return render_prompt(PROMPTS / "plain.txt", heading="Quoted from my documents:", memories=memories)
    return render_prompt(PROMPTS / "documents.txt", memories=memories)


def _format_attribution(quotation: Quotation, turn: RetrievalContext) -> str:
    passage = quotation.passage
    if passage.role == Message.Role.USER:
        return "I told you"
    is_by_speaker = not passage.name or (turn.speaker and passage.name in (turn.speaker.name, turn.speaker.prompt_name))
    return "You said" if is_by_speaker else f"{quotation.speaker_name} said"


def _format_line(text: str) -> str:
    return " ".join(escape_tags(text).split())


def _format_date(value: datetime, turn: RetrievalContext, date_format: str) -> str:
    return value.astimezone(ZoneInfo(turn.owner.time_zone)).strftime(date_format)
