"""Facts, as a source of memory for a reply."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal

from django.conf import settings
from django.db.models import Value
from django.db.models.functions import Greatest
from django.utils import timezone

from conversations.memory import Memory, MemoryDescription, OmittedCounts, RetrievalContext
from conversations.models import Version
from conversations.provenance.keys import SourceKind
from memoryproject.accounts.models import User
from memoryproject.core.prompts import escape_tags, render_prompt
from memoryproject.llm.tokens import estimate_tokens
from memoryproject.search.text.traits import Trait, has_trait
from usermemory.learning.refs import resolve_refs, resolve_revised_keys
from usermemory.service import IMPORTANT_FACT_COUNT, OwnerMemoryService, SpeakerMemoryService

from .index import FactMatch
from .instructions import PROMPTS
from .models import Fact
from .retrieval import LEADING_MATCH_COUNT, MAX_CUE_CHARACTERS, find_linked_facts, find_listed_facts
from .states import FactState, describe_dates, format_fact

HEADING_TOKENS = 45
MIN_RELEVANCE = 0.25
NEAREST_FACT_COUNT = 8
# Facts follow the last cache breakpoint, so a turn that asks nothing gets this share of FACT_TOKENS.
STATEMENT_SHARE = 0.45
ALWAYS_INCLUDE_IMPORTANCE = 0.7
HALF_LIFE_DAYS = 60
NOVELTY_WEIGHT = 0.25


class FactSource:
    name = "facts"
    title = "Facts"
    slot: Literal["system", "turn"] = "turn"
    max_tokens = settings.FACT_TOKENS

    def find_memories(self, turn: RetrievalContext, budget: int) -> list[Memory]:
        service = SpeakerMemoryService(turn)
        matches = service.retrieve_facts()
        matches.sort(key=lambda match: (match.fact.said_at, match.fact.pk), reverse=True)
        now = timezone.now()
        # If they overflow the turn's token budget, the last are cut first.
        pinned = [match for match in matches if match.fact.pinned]
        term_counts = Counter(term for match in pinned for term in match.fact.terms)
        pinned.sort(key=lambda match: -_compute_score(match, now) - _compute_novelty(match.fact, term_counts))
        unpinned = [match for match in matches if not match.fact.pinned]
        states = _select_states(service, [match.fact for match in pinned], unpinned)
        memories = [_build_memory(state, turn) for state in states[: len(pinned)]]
        if not _is_request(turn):
            budget = min(budget, int(STATEMENT_SHARE * self.max_tokens))
        remaining_tokens = budget - HEADING_TOKENS - sum(estimate_tokens(memory.text) + 1 for memory in memories)
        for state in states[len(pinned) :]:
            memory = _build_memory(state, turn)
            if (remaining_tokens := remaining_tokens - estimate_tokens(memory.text) - 1) < 0:
                break
            memories.append(memory)
        pinned_count = matches[0].pinned_count if matches else 0
        turn.omitted[self.name] = OmittedCounts(
            pinned_count + len(states) - len(pinned) - len(memories), pinned_count - len(pinned)
        )
        return memories

    def render_section(self, turn: RetrievalContext, memories: Sequence[Memory]) -> str:
        return render_prompt(PROMPTS / ("plain.txt" if turn.is_plain_text else "facts.txt"), memories=memories)

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        return {
            fact.ref: MemoryDescription(
                "Pinned fact" if fact.pinned else "Fact", fact.content, fact.get_absolute_url(), fact.said_at
            )
            for fact in resolve_refs(refs, OwnerMemoryService(owner).list_facts(include_hidden=True).defer("embedding"))
        }

    def forget_ref(self, owner: User, ref: int) -> None:
        service = OwnerMemoryService(owner)
        for fact in resolve_refs([ref], service.list_facts(include_hidden=True)):
            service.forget_memory("fact", fact.pk)

    def resolve_keys(self, owner_id: int, refs: Collection[int]) -> dict[int, list[int]]:
        return resolve_revised_keys(SourceKind.FACT, refs, Fact.objects.filter(owner=owner_id))

    def record_access(self, reply: Version) -> None:
        """Update `last_accessed` of the facts in `reply`. Called when it ends, to keep the first token fast."""
        if fact_ids := [ref // Fact.REVISION_MODULUS for source, ref in reply.memories if source == self.name]:
            Fact.objects.filter(pk__in=fact_ids).update(last_accessed=Greatest("last_accessed", Value(reply.saved_at)))


def _is_request(turn: RetrievalContext) -> bool:
    cue = turn.recent_texts[-1][-MAX_CUE_CHARACTERS:] if turn.recent_texts else ""
    return has_trait(cue, Trait.HAS_QUESTION) or turn.classify_intent().personal > 0


def _select_states(service: SpeakerMemoryService, pinned: list[Fact], newest_first: list[FactMatch]) -> list[FactState]:
    """Return the states of `pinned` and then of the other facts that the reply should have, the best first."""
    now = timezone.now()
    ranked = sorted(newest_first, key=lambda match: -_compute_score(match, now))
    relevant = [match.fact for match in ranked if match.relevance >= MIN_RELEVANCE]
    # A question about the user can be far from its answer ("What do I do?", "The user is a nurse").
    is_personal = not service.turn.is_plain_text and service.turn.classify_intent().personal > 0
    nearest = sorted(newest_first, key=lambda match: -match.relevance)[: NEAREST_FACT_COUNT if is_personal else 0]
    relevant += [match.fact for match in nearest if match.relevance < MIN_RELEVANCE]
    important = [match.fact for match in newest_first if match.fact.importance >= ALWAYS_INCLUDE_IMPORTANCE]
    important.sort(key=lambda fact: -fact.importance)
    states = {state.fact.origin: state for state in service.resolve_fact_states([*important, *relevant, *pinned])}
    # History enters a prompt only if the turn is about it.
    important = [fact for fact in important if states[fact.origin].is_current][:IMPORTANT_FACT_COUNT]
    leading, trailing = relevant[:LEADING_MATCH_COUNT], relevant[LEADING_MATCH_COUNT:]
    linked = find_linked_facts(service.prompt_facts, [states[fact.origin] for fact in leading])
    listed = find_listed_facts(service.prompt_facts, service.turn, ranked, leading)
    unresolved = [fact for fact in [*linked, *listed] if fact.origin not in states]
    states |= {state.fact.origin: state for state in service.resolve_fact_states(unresolved)}
    origins = dict.fromkeys(fact.origin for fact in [*pinned, *leading, *linked, *important, *listed, *trailing])
    return [states[origin] for origin in origins]


def _compute_score(match: FactMatch, now: datetime) -> float:
    recency = 0.5 ** (max((now - match.fact.said_at).days, 0) / HALF_LIFE_DAYS)
    return match.relevance + 0.25 * match.fact.importance + 0.1 * recency


def _compute_novelty(fact: Fact, term_counts: Counter[int]) -> float:
    """Return a bonus for terms that other facts lack, so that many similar facts do not crowd out the rest."""
    return NOVELTY_WEIGHT * sum(1 / term_counts[term] for term in fact.terms) / max(len(fact.terms), 1)


def _build_memory(state: FactState, turn: RetrievalContext) -> Memory:
    fact, today = state.fact, timezone.localdate(timezone=state.zone)
    line = f"- {format_fact(state, today, 'I told you' if turn.is_plain_text else 'The user said')}"
    # The message does not tell an edit, a change or a resolved date.
    is_plain = not describe_dates(state, today) and set(fact.hides) <= set(fact.repeats)
    restates_message = is_plain and not fact.pinned and fact.author != Fact.Author.USER
    restates = frozenset([fact.quoted_id] if restates_message and fact.quoted_id else [])
    return Memory(fact.ref, escape_tags(line), restates=restates, pinned=fact.pinned)


facts = FactSource()
