"""Finding the known facts that a new fact repeats, contradicts, corrects or closes.

This is a separate model call that returns only numbers, so no known fact can leak into the text of a new one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Literal

from pydantic import BaseModel

from memoryproject.core.prompts import render_prompt
from memoryproject.llm.messages import PromptMessage
from memoryproject.search.text.terms import fold_text
from usermemory.learning.claims import is_contradiction
from usermemory.learning.client import ExtractionClient

from .dates import DATE_FIELDS
from .index import build_index_text, find_nearest_facts
from .instructions import PROMPTS
from .models import Fact, FactQuerySet
from .states import FactState, format_fact

NEIGHBOUR_COUNT = 6
MIN_RELEVANCE = 0.3

Relation = Literal["repeats", "contradicts", "corrects", "closes"]


class Pair(BaseModel):
    new: int
    earlier: int
    relation: Relation


class Pairs(BaseModel):
    pairs: list[Pair]


@dataclass(frozen=True)
class FactLink:
    new: Fact
    known: Fact
    relation: Relation


def compare_facts(
    client: ExtractionClient, new_facts: Sequence[Fact], known_facts: FactQuerySet, zone: tzinfo
) -> list[FactLink]:
    links, neighbours = [], {}
    for fact in new_facts:
        for match in find_nearest_facts(fact.owner_id, known_facts, build_index_text(fact), NEIGHBOUR_COUNT):
            if match.fact.origin == fact.origin:
                continue
            if _normalize_content(match.fact) == _normalize_content(fact) and (
                _covers_dates(fact, match.fact) or _covers_dates(match.fact, fact)
            ):
                links.append(FactLink(fact, match.fact, "repeats"))
            elif client.quotes_only and is_contradiction(fact.content, match.fact.content):
                links.append(FactLink(fact, match.fact, "contradicts"))
            elif match.relevance >= MIN_RELEVANCE:
                neighbours[match.fact.origin] = match.fact
    # A false pair from a small model would hide a true fact. Without a pair both remain, with their dates.
    if not neighbours or client.quotes_only:
        return links
    earlier_facts = list(neighbours.values())
    new_lines, earlier_lines = ([_format_as_said(fact, zone) for fact in facts] for facts in (new_facts, earlier_facts))
    prompt = render_prompt(PROMPTS / "compare.txt", new=new_lines, earlier=earlier_lines)
    return links + [
        FactLink(new_facts[pair.new - 1], earlier_facts[pair.earlier - 1], pair.relation)
        for pair in client.generate_output([PromptMessage("user", prompt)], Pairs, max_tokens=600).pairs
        if 0 < pair.new <= len(new_facts) and 0 < pair.earlier <= len(earlier_facts)
    ]


def apply_links(links: Sequence[FactLink]) -> None:
    """Make the newer fact of each link hide or close the older. Call this under the account's lock, after saving."""
    for link in links:
        pair = Fact.objects.filter(owner=link.new.owner_id, origin__in=[link.new.origin, link.known.origin])
        by_origin = {fact.origin: fact for fact in pair.defer("embedding", "terms")}
        if len(by_origin) < 2 or by_origin[link.known.origin].revision != link.known.revision:
            continue
        is_repeat = link.relation == "repeats"
        older, newer = sorted(by_origin.values(), key=lambda fact: _get_precedence(fact, is_repeat))
        if link.relation == "closes":
            if older.is_plan:
                closes = {*newer.closes, older.origin, *older.hides}
                pair.filter(origin=newer.origin).update(closes=list(closes))
            continue
        if is_repeat and not _covers_dates(newer, older):
            # Hiding the older fact would lose a date.
            is_same_text = _normalize_content(older) == _normalize_content(newer)
            if not (is_same_text and newer.is_replaceable and _covers_dates(older, newer)):
                continue
            older, newer = newer, older
        duplicates = {older.origin, *older.repeats}
        # Inherit the older fact's lists, so that those facts stay hidden if it is deleted.
        pair.filter(origin=newer.origin).update(
            hides=list({*newer.hides, older.origin, *older.hides} - {newer.origin}),
            repeats=list({*newer.repeats, *(duplicates if is_repeat else [])}),
            corrects=list({*newer.corrects, *older.corrects, *(duplicates if link.relation == "corrects" else [])}),
        )


def _covers_dates(fact: Fact, other: Fact) -> bool:
    """Return whether `fact` has each date of `other`, at least as precisely."""
    return all(getattr(fact, name).startswith(getattr(other, name)) for name in DATE_FIELDS)


def _get_precedence(fact: Fact, repeats: bool) -> tuple[bool, bool, datetime, bool, int]:
    """Return a sort key whose greater value hides the other fact.

    A fact that the user wrote or pinned outranks its repeats, and a re-extraction from the message that it corrected.
    Any other repeat outranks a fact from `save_memory`, which has no type and no dates.
    """
    is_user_owned, is_saved = not fact.is_replaceable, fact.author == Fact.Author.TOOL
    return repeats and is_user_owned, repeats and not is_saved, fact.said_at, fact.author == Fact.Author.USER, fact.pk


def _normalize_content(fact: Fact) -> str:
    return "".join(filter(str.isalnum, fold_text(fact.content)))


def _format_as_said(fact: Fact, zone: tzinfo) -> str:
    state = FactState(fact, zone)
    return format_fact(state, today=state.said_on)
