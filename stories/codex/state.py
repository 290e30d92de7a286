"""The codex as of a chapter, and the part of it that a text calls for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import log

from django.db.models import Q

from memoryproject.core.prompts import escape_tags
from memoryproject.llm.tokens import estimate_tokens
from memoryproject.search.text.terms import extract_terms, extract_words

from ..ledger.names import contains_phrase, fold_text
from ..models import Story
from ..name_history import NameHistory
from .models import CodexDetail, CodexEntry, CodexKind

# The score of a detail whose entry the text names. A rare word that they share scores about 3 to 6.
NAME_SCORE = 6.0


@dataclass(frozen=True)
class EntryState:
    entry: CodexEntry
    name: str
    aliases: list[str]
    # The latest detail of each attribute.
    details: list[CodexDetail]


def load_codex(
    story: Story, number: int | None = None, history: NameHistory | None = None, entry_ids: Iterable[int] | None = None
) -> list[EntryState]:
    """Return the entries that exist at the end of chapter `number`, by name. `history` hides their later names."""
    entries = story.codex.all() if entry_ids is None else story.codex.filter(pk__in=entry_ids)
    details = CodexDetail.objects.filter(entry__in=entries)
    if number is not None:
        details = details.filter(Q(chapter=None) | Q(chapter__number__lte=number))
    latest_details: dict[int, dict[str, CodexDetail]] = defaultdict(dict)
    for detail in details.in_reading_order():
        latest_details[detail.entry_id][fold_text(detail.attribute)] = detail
    states = [
        EntryState(
            entry,
            history.choose_name(entry) if history else entry.name,
            history.list_aliases(entry) if history else entry.aliases,
            list(latest_details[entry.pk].values()),
        )
        for entry in entries
        if latest_details[entry.pk] or entry.is_from_start or (number is None and entry.edited)
    ]
    return sorted(states, key=lambda state: state.name.casefold())


def compute_name_share(state: EntryState, folded_text: str, terms: set[str]) -> float:
    """Return 1 if the text has one of the entry's names, and otherwise the share of its name's words that it has."""
    if any(contains_phrase(folded_text, name) for name in [state.name, *state.aliases]):
        return 1
    words = extract_words(state.name)
    return sum(not terms.isdisjoint(word) for word in words) / max(len(words), 1)


def select_entries(
    states: Sequence[EntryState], text: str, token_budget: int, *, with_quotes: bool = False, fill_budget: bool = False
) -> list[EntryState]:
    """Return the entries and details most relevant to `text` whose formatted lines fit `token_budget`.

    Rules always qualify. With `fill_budget`, so does everything else.
    """
    folded_text, terms = fold_text(text), extract_terms(text)
    # None stands for an entry's own line, with its description.
    items = [(state, detail) for state in states for detail in [None, *state.details]]
    shared_terms = [
        terms & extract_terms(f"{detail.attribute} {detail.value}" if detail else state.entry.description)
        for state, detail in items
    ]
    counts = Counter(term for item_terms in shared_terms for term in item_terms)
    name_scores = {
        state.entry.pk: NAME_SCORE * max(compute_name_share(state, folded_text, terms), 0.5 * _is_rule(state))
        for state in states
    }
    scores = [
        name_scores[state.entry.pk] + sum(log(1 + len(items) / counts[term]) for term in item_terms)
        for (state, _), item_terms in zip(items, shared_terms, strict=True)
    ]
    selected: dict[int, EntryState] = {}
    # Of two equally relevant details, the later one comes first.
    for (state, detail), score in sorted(zip(items, scores, strict=True), key=lambda item: item[1])[::-1]:
        if not (score or fill_budget) or not (detail or state.entry.description):
            continue
        lines = [] if state.entry.pk in selected else [format_heading(state)]
        lines += [format_detail(detail, with_quotes)] if detail else []
        if (token_count := sum(estimate_tokens(f"{line}\n") for line in lines)) <= token_budget:
            token_budget -= token_count
            selected.setdefault(state.entry.pk, replace(state, details=[])).details.extend([detail] if detail else [])
    return list(selected.values())


def _is_rule(state: EntryState) -> bool:
    return state.entry.kind == CodexKind.RULE


def format_heading(state: EntryState) -> str:
    aliases = [alias for alias in state.aliases if alias != state.name]
    also = f"; also {', '.join(aliases)}" if aliases else ""
    return _format_line(f"{state.name} ({state.entry.kind}{also}) {state.entry.description}")


def format_detail(detail: CodexDetail, with_quote: bool = False) -> str:
    source = f"ch. {detail.number}" if detail.number else "from the start"
    quote = f": “{detail.quote}”" if with_quote and detail.quote else ""
    return _format_line(f"- {detail.attribute}: {detail.value} ({source}{quote})")


def _format_line(text: str) -> str:
    return escape_tags(" ".join(text.split()))
