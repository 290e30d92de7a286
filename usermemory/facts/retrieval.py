"""The facts that belong with a reply's best matches, although the search did not rank them."""

from collections import Counter
from collections.abc import Sequence

from conversations.memory import RetrievalContext
from memoryproject.search.text.cues import refers_to_past
from memoryproject.search.text.terms import extract_terms, extract_words

from .index import FactMatch, hash_terms
from .models import Fact, FactQuerySet
from .states import FactState, build_successor_condition

# About as many as fit in the default token budget.
MAX_RELATED_FACTS = 30
LEADING_MATCH_COUNT = 4
MAX_CUE_CHARACTERS = 500
# A word of the cue names a tag only if a fact with that tag is this near, since "work" may also be a verb.
MIN_TAG_COSINE = 0.15


def find_linked_facts(facts: FactQuerySet, leading: Sequence[FactState]) -> list[Fact]:
    """Return the later and earlier versions of `leading`, so that a change is seen from both sides."""
    linked = []
    if ended_origins := [state.fact.origin for state in leading if state.superseded_by or state.closed_by]:
        linked += _load_latest(facts.filter(build_successor_condition(ended_origins)), LEADING_MATCH_COUNT)
    earlier_origins = {
        origin
        for fact in (state.fact for state in leading)
        for origin in {*fact.hides, *fact.closes}.difference(fact.repeats, fact.corrects)
    }
    if earlier_origins:
        linked += _load_latest(facts.filter(origin__in=earlier_origins), LEADING_MATCH_COUNT)
    return linked


def find_listed_facts(
    facts: FactQuerySet, turn: RetrievalContext, matches: Sequence[FactMatch], leading: Sequence[Fact]
) -> list[Fact]:
    """Return the facts of the tag that the turn asks about, which a list of them needs in full."""
    cue = turn.recent_texts[-1][-MAX_CUE_CHARACTERS:] if turn.recent_texts else ""
    if not refers_to_past(cue) or not (tag := _select_tag(cue, matches, leading)):
        return []
    # The terms select the index.
    tagged = facts.filter(terms__overlap=hash_terms(turn.owner.pk, extract_terms(tag)), tags__contains=[tag])
    return _load_latest(tagged, MAX_RELATED_FACTS)


def _select_tag(cue: str, matches: Sequence[FactMatch], leading: Sequence[Fact]) -> str:
    """Return the tag that `cue` names, or else the one that the best matches share, or else ""."""
    cue_terms = extract_terms(cue)
    near_facts = [match.fact for match in matches if match.cosine >= MIN_TAG_COSINE]
    for tag, _ in Counter(tag for fact in near_facts for tag in fact.tags).most_common():
        if (words := extract_words(tag)) and all(not cue_terms.isdisjoint(word) for word in words):
            return tag
    shared_tags = Counter(tag for fact in leading for tag in fact.tags).most_common(1)
    return next((tag for tag, fact_count in shared_tags if fact_count > 1), "")


def _load_latest(facts: FactQuerySet, limit: int) -> list[Fact]:
    return list(facts.filter(pinned=False).defer("embedding", "signs", "quote").order_by("-said_at", "-pk")[:limit])
