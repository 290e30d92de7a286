"""Proposing profile changes from a batch of the user's messages, and verifying them in code."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Literal

from django.conf import settings
from pydantic import BaseModel

from memoryproject.core.prompts import render_prompt
from memoryproject.llm.messages import PromptMessage
from memoryproject.search.text.secrets import contains_secret, redact_secrets
from memoryproject.search.text.terms import extract_terms
from memoryproject.search.text.traits import Trait, has_trait
from usermemory.learning.claims import parse_claim
from usermemory.learning.client import ExtractionClient
from usermemory.learning.context import has_question, relies_on_context
from usermemory.learning.quotes import extract_self_statements, find_quote, get_enclosing_sentences, is_uninformative
from usermemory.learning.selection import select_quotes

from .actions import compute_context_expiry
from .models import Item

PROMPTS = Path(__file__).with_name("prompts")
MAX_VALUE_CHARACTERS = 240
Kind = Item.Kind
_KIND_BY_PICK_TYPE = {"fact": Kind.PATTERN, "preference": Kind.PREFERENCE, "event": Kind.CONTEXT}
_NAME_PHRASE = re.compile(
    r"(?i:my name is|call me|ich heiße|me llamo|меня зовут) ([^\W\d_a-z][\w'-]+(?: [A-Z][\w'-]+)?)"
)


class ProfileNews(BaseModel):
    has_news: bool


class Suggestion(BaseModel):
    quote: str
    kind: Literal["preference", "interest", "pattern", "context", "name", "role"]
    key: str
    value: str
    replaces: int
    until: str
    uses_context: bool = False
    secret: bool = False


class ProfileChanges(BaseModel):
    changes: list[Suggestion]


@dataclass(frozen=True)
class ContextLine:
    by_user: bool
    text: str
    version_id: int | None = None
    position: int = 0  # Distinguishes equal texts that are not stored.


@dataclass(frozen=True)
class UserStatement:
    text: str
    sent_at: datetime  # In the user's time zone.
    version_id: int | None = None
    context: Sequence[ContextLine] = ()  # The previous two exchanges, oldest first.
    position: int = 0

    @property
    def is_answer(self) -> bool:
        return any(not line.by_user and has_question(line.text) for line in self.context[-1:])


@dataclass(frozen=True)
class Proposal:
    item: Item  # Unsaved. An empty value removes `replaces`.
    replaces: Item | None
    source: UserStatement
    uses_context: bool = False


def propose_changes(
    client: ExtractionClient, batch: Sequence[UserStatement], items: Sequence[Item], locale: str = ""
) -> list[Proposal]:
    batch = _redact_batch(client, batch)
    if client.quotes_only:
        batch = [replace(statement, text=" ".join(extract_self_statements(statement.text))) for statement in batch]
        informative = [statement for statement in batch if not is_uninformative(statement.text)]
        return [proposal for statement in informative for proposal in _propose_verbatim_items(client, statement)]
    batch = [statement for statement in batch if statement.is_answer or not is_uninformative(statement.text)]
    if not batch:
        return []
    user_part = PromptMessage("user", render_prompt(PROMPTS / "material.txt", items=items, rows=_list_rows(batch)))
    question = PromptMessage("system", render_prompt(PROMPTS / "question.txt"))
    if settings.PROFILE_ASK_FIRST and not client.generate_output([question, user_part], ProfileNews, 50).has_news:
        return []
    instructions = PromptMessage("system", render_prompt(PROMPTS / "changes.txt", locale=locale))
    output = client.generate_output([instructions, user_part], ProfileChanges, max_tokens=1_500)
    proposals = (_verify_suggestion(change, batch, items) for change in output.changes if not change.secret)
    return [proposal for proposal in proposals if proposal]


def _list_rows(batch: Sequence[UserStatement]) -> list[tuple[ContextLine, UserStatement | None]]:
    """Return the transcript of `batch` and its context, each line once, with the statement that it is, if any."""
    rows: dict[ContextLine, UserStatement | None] = {}
    for statement in batch:
        for line in statement.context:
            rows.setdefault(line, None)
        rows[_build_line(statement)] = statement
    return list(rows.items())


def _build_line(statement: UserStatement) -> ContextLine:
    return ContextLine(True, statement.text, statement.version_id, statement.position)


def _redact_batch(client: ExtractionClient, batch: Sequence[UserStatement]) -> list[UserStatement]:
    rows = _list_rows(batch)
    context_indexes = {index for index, (_, statement) in enumerate(rows) if not statement}
    texts = client.redact_and_clip(redact_secrets(line.text for line, _ in rows), context_indexes)
    redacted = {line: replace(line, text=text) for (line, _), text in zip(rows, texts, strict=True)}
    return [
        replace(
            statement,
            text=redacted[_build_line(statement)].text,
            context=[redacted[line] for line in statement.context],
        )
        for statement in batch
    ]


def _verify_suggestion(change: Suggestion, batch: Sequence[UserStatement], items: Sequence[Item]) -> Proposal | None:
    sources = (
        statement for statement in reversed(batch) if find_quote(change.quote, statement.text, bool(statement.context))
    )
    # Several answers of a batch may be "Yes", so the one whose context has the item's words is preferred.
    item_terms = extract_terms(f"{change.key.replace('_', ' ')} {change.value}")
    statement = max(sources, key=lambda source: _count_shared_terms(item_terms, source), default=None)
    if not statement:
        return None
    value = " ".join(change.value.split())
    item = Item(kind=change.kind, key="_".join(change.key.split())[:100], value=value)
    if item.kind in (Kind.NAME, Kind.ROLE, Kind.INTEREST):
        item.key = ""
    if item.kind == Kind.CONTEXT:
        item.expires_at = _parse_expiry(change.until, statement.sent_at)
    if len(item.value) > MAX_VALUE_CHARACTERS or contains_secret(f"{change.quote}\n{item.key}: {item.value}"):
        return None
    context_texts = [line.text for line in statement.context]
    uses_context = change.uses_context or relies_on_context(
        f"{item.key.replace('_', ' ')} {value}", statement.text, context_texts, statement.is_answer
    )
    replaces = items[change.replaces - 1] if 0 < change.replaces <= len(items) else None
    return Proposal(item, replaces, statement, uses_context)


def _count_shared_terms(terms: set[str], statement: UserStatement) -> int:
    return len(terms & extract_terms(" ".join([*(line.text for line in statement.context[-1:]), statement.text])))


def _propose_verbatim_items(client: ExtractionClient, statement: UserStatement) -> list[Proposal]:
    """Propose a name or role where a pattern matches, and otherwise whole sentences. An event is expiring context."""
    items = {}
    for selection in select_quotes(client, statement.text):
        span = find_quote(selection.quote, statement.text)
        sentence = " ".join(get_enclosing_sentences(span, statement.text)) if span else ""
        slot, value = parse_claim(sentence) or ("", "")
        if slot in (Kind.NAME, Kind.ROLE):
            items[slot] = Item(kind=slot, value=value)
        elif 0 < len(sentence) <= MAX_VALUE_CHARACTERS and not contains_secret(sentence):
            item = Item(kind=_KIND_BY_PICK_TYPE[selection.type], value=sentence, verbatim=True)
            item.said_on = statement.sent_at.date() if has_trait(sentence, Trait.TELLS_TIME) else None
            item.expires_at = compute_context_expiry(statement.sent_at) if item.kind == Kind.CONTEXT else None
            items[sentence] = item
    if name_match := _NAME_PHRASE.search(statement.text):
        items.setdefault(Kind.NAME.value, Item(kind=Kind.NAME, value=name_match[1]))
    return [Proposal(item, None, statement) for item in items.values()]


def _parse_expiry(until: str, sent_at: datetime) -> datetime:
    with suppress(ValueError, OverflowError):
        if (day := date.fromisoformat(until)) >= sent_at.date():
            return datetime.combine(day + timedelta(1), time.min, sent_at.tzinfo)
    return compute_context_expiry(sent_at)
