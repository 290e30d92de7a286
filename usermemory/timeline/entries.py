"""Reads digests, with the first and last turns of those that have no text."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Case, F, OuterRef, Q, When
from django.db.models.functions import JSONArray, Left
from django.urls import reverse

from conversations.models import Message
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens
from memoryproject.search.text.secrets import Redactor

from .models import MAX_POSITION_COUNT, Digest, DigestQuerySet, filter_outer_sources

# More is read than is ever shown, so that the redactor sees the whole of a secret that begins in the shown part.
MAX_TURN_CHARACTERS = 1_200
MAX_TURN_TOKENS = 160
MAX_TITLE_TOKENS = 20
DEFAULT_TOKENS = 200
# Below this budget, only the subject of a text is shown, or only the first and the last turn.
MIN_TOKENS_FOR_ALL_PARTS = 70
ROLE_LABELS = {"user": "User", "assistant": "Assistant"}
OWNER_LABELS = ROLE_LABELS | {"user": "You"}
# A ref is `Digest.ref * REF_SCALE`, plus 1 + the offset of the last quoted position if it shows turns.
REF_SCALE = MAX_POSITION_COUNT + 1


class Turn(NamedTuple):
    position: int
    message_id: int
    role: str
    name: str
    text: str


@dataclass(frozen=True)
class DigestEntry:
    digest: Digest
    title: str  # Empty if the chat has none, or if it must not be sent to a model.
    text: str  # Empty if `turns` are shown instead.
    turns: Sequence[Turn]  # The first user message and the last exchange, oldest first.
    message_id: int  # The first source.

    @property
    def ref(self) -> int:
        offset = 0 if self.text else self.turns[-1].position - self.digest.first_position + 1
        return self.digest.ref * REF_SCALE + min(offset, MAX_POSITION_COUNT)

    @property
    def url(self) -> str:
        return reverse("message", args=[self.message_id])

    def format_title(self, redactor: Redactor) -> str:
        return shorten_text(redactor.redact_text(self.title), MAX_TITLE_TOKENS)

    def format_text(
        self,
        redactor: Redactor | None = None,
        max_tokens: int = DEFAULT_TOKENS,
        labels: Mapping[str, str] = ROLE_LABELS,
    ) -> str:
        """Return one unescaped line of about `max_tokens`. `redactor` is None only if no model will read it.

        `labels` names the speakers that have no name, by role.
        """
        texts = self.text.splitlines() or [turn.text for turn in self.turns]
        texts = redactor.redact_messages(texts) if redactor else texts
        is_brief = max_tokens < MIN_TOKENS_FOR_ALL_PARTS
        if self.text:
            return " ".join(fit_texts(texts[:1] if is_brief else texts, max_tokens))
        indexes = sorted({0, len(texts) - 1}) if is_brief else range(len(texts))
        quotes = fit_texts([texts[index] for index in indexes], max_tokens, MAX_TURN_TOKENS)
        parts, next_position = [], self.turns[0].position
        for index, quote in zip(indexes, quotes, strict=True):
            turn = self.turns[index]
            if turn.position > next_position:
                parts.append("[…]")
            parts.append(f"{shorten_text(turn.name, MAX_TITLE_TOKENS) or labels[turn.role]}: “{quote}”")
            next_position = turn.position + 1
        return " ".join(parts)


def fit_texts(texts: Sequence[str], token_budget: int, max_text_tokens: int | None = None) -> list[str]:
    """Shorten the longest of `texts` until all of them fit in `token_budget`."""
    fitted_texts = list(texts)
    for fitted_count, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        max_tokens = token_budget // (len(texts) - fitted_count)
        fitted_texts[index] = shorten_text(texts[index], min(max_tokens, max_text_tokens or max_tokens))
        token_budget -= estimate_tokens(fitted_texts[index])
    return fitted_texts


def shorten_text(text: str, max_tokens: int) -> str:
    line = " ".join(text.split())
    clipped_line = clip_to_tokens(line, max_tokens)
    return line if clipped_line == line else f"{clipped_line.rstrip()}…"


def load_entries(
    digests: DigestQuerySet, turn_condition: Q | None = None, written_before: datetime | None = None
) -> list[DigestEntry]:
    """Return an entry for each of `digests`, which may be sliced, with one query.

    Only messages that match `turn_condition` are quoted. A text from `written_before` or later is ignored.
    """
    sources = filter_outer_sources().filter(turn_condition or Q())
    turns = sources.values(
        turn=JSONArray("position", "pk", "role", "current__name", Left("current__content", MAX_TURN_CHARACTERS))
    )
    rows: Any = digests.annotate(
        title=F("conversation__title"),
        opening=ArraySubquery(turns.order_by("position")[:2]),
        closing=ArraySubquery(turns.order_by("-position")[:2]),
    )
    entries = []
    for digest in rows:
        if not (opening := [Turn(*values) for values in digest.opening]):
            continue
        # A character's chat opens with its greeting, which is the same in each.
        first_turn = next((turn for turn in opening if turn.role == Message.Role.USER), opening[0])
        quoted_turns = sorted({first_turn, *(Turn(*values) for values in digest.closing)})
        is_too_new = written_before and digest.written_at and digest.written_at >= written_before
        title, text = "" if digest.hides_title else digest.title, "" if is_too_new else digest.text
        entries.append(DigestEntry(digest, title, text, quoted_turns, opening[0].message_id))
    return entries


def get_digest_id(ref: int) -> int:
    return ref // REF_SCALE // Digest.REVISION_MODULUS


def resolve_entries(digests: DigestQuerySet, refs: Collection[int]) -> dict[int, DigestEntry]:
    """Return the entry that each of `refs` showed, unless its digest was forgotten or lost a source."""
    refs_by_id = {get_digest_id(ref): ref for ref in refs}
    last_positions = [
        When(pk=pk, then=F("first_position") + ref % REF_SCALE - 1) for pk, ref in refs_by_id.items() if ref % REF_SCALE
    ]
    last_shown = Case(*last_positions, default=F("last_position"), output_field=Digest._meta.get_field("last_position"))
    shown_digests = digests.filter_usable().filter(pk__in=refs_by_id).annotate(last_shown=last_shown)
    entries = {}
    for entry in load_entries(shown_digests, Q(position__lte=OuterRef("last_shown"))):
        ref = refs_by_id[entry.digest.pk]
        if ref // REF_SCALE == entry.digest.ref:
            entries[ref] = replace(entry, text="") if ref % REF_SCALE else entry
    # One query resolves only one ref of each digest.
    remaining_refs = set(refs) - set(refs_by_id.values())
    return entries | resolve_entries(digests, remaining_refs) if remaining_refs else entries
