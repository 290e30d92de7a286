"""Selects the past messages that a reply's prompt quotes: the hits of its searches, and the context that they need."""

from collections.abc import Iterator, Sequence

from conversations.memory import RetrievalContext
from conversations.models import Message
from memoryproject.search.ranking.mixture import Mixture, mix_searches
from memoryproject.search.text.small_talk import is_small_talk
from memoryproject.search.text.terms import extract_terms
from memoryproject.search.text.traits import Trait, has_trait

from .decisions import find_decision
from .excerpts import add_neighbours
from .index.reader import IndexReader
from .index.texts import PassageText, load_message_passages, load_passage_texts
from .packing import (
    HEADING_TOKENS,
    SECTION_TOKENS,
    Candidate,
    compute_density,
    compute_min_density,
    count_tokens,
    pack_candidates,
)
from .relevance import plan_searches
from .retriever import Retriever
from .snippets import clip_to_snippet

# What a close match may take when the gate grants less.
CLOSE_MATCH_TOKENS = 400
# Before a text is loaded, its length is estimated from its terms. The shortlist is this many times the budget.
TOKENS_PER_TERM, SHORTLIST_RATIO = 2, 1.3
# Hits from this probability on bring their adjacent messages, each with this share of their probability.
MIN_PROBABILITY_FOR_CONTEXT, CONTEXT_SHARE = 0.1, 0.1
# A less probable hit is quoted by a snippet of its passage, which has about this many tokens.
MIN_PROBABILITY_FOR_PASSAGE, SNIPPET_TOKENS = 0.2, 90
# A hit shorter than this, such as "Yes, in May", needs the previous message.
MIN_STANDALONE_BYTES = 40
# A best hit this probable is quoted whole without being asked for, if it takes at most this share of the budget.
MIN_PROBABILITY_FOR_WHOLE, MAX_WHOLE_SHARE = 0.5, 0.4
REPEATED_HIT_COUNT, MIN_TOKENS_PER_PASSAGE = 3, 80
# The starter model picks the wrong line from a longer list.
MAX_PLAIN_COUNT, MIN_PLAIN_PROBABILITY = 5, 0.02


def select_quoted_passages(retriever: Retriever, turn: RetrievalContext, token_budget: int) -> list[PassageText]:
    """Return the passages to quote, best first. Those of one message are consecutive."""
    scored_pools = map(retriever.get_scored_pool, plan_searches(retriever, turn.recent_texts))
    mixture = mix_searches([scored_pool for scored_pool in scored_pools if scored_pool], retriever.network)
    # Another chat may have a text that is in the prompt already, such as a card's greeting.
    prompt_text = "".join(f"\0{text.rstrip()}\0" for text in dict.fromkeys([*turn.recent_texts, *turn.window_texts]))
    hits = _load_hits(mixture, retriever, turn, token_budget)
    if not (hits := [hit for hit in hits if not _is_contained(hit.passages[0], prompt_text)]):
        return []
    max_count, reader = turn.max_results, retriever.reader
    if turn.is_plain_text:
        hits, max_count = _filter_for_starter_model(hits, mixture), max_count or MAX_PLAIN_COUNT
    best = hits[0] = hits[0]._replace(is_preferred=True)
    added = [*_build_whole_messages(hits, mixture, reader, token_budget)]
    if decision := find_decision(best.passages[0], turn.recent_texts[-1], reader):
        added.append(best._replace(passages=[decision], probability=best.probability / 2))
    if not turn.is_plain_text:
        added += _build_context(hits, reader)
    added = [candidate for candidate in added if not _is_contained(candidate.passages[0], prompt_text)]
    candidates = [_clip_if_improbable(candidate, mixture) for candidate in [*added, *hits]]
    return pack_candidates(candidates, compute_min_density(mixture.mean_term_count), max_count)


def _load_hits(mixture: Mixture, retriever: Retriever, turn: RetrievalContext, token_budget: int) -> list[Candidate]:
    """Load the hits that may fit in their share of `token_budget`, the most probable first."""
    fill_tokens = int(mixture.budget_share * token_budget)
    close_match_tokens = max(fill_tokens, min(CLOSE_MATCH_TOKENS, token_budget))

    shortlist_ids, total_tokens, min_density = set(), 0, compute_min_density(mixture.mean_term_count)
    sized_hits = [(hit, min(HEADING_TOKENS + TOKENS_PER_TERM * hit.term_count, SNIPPET_TOKENS)) for hit in mixture.hits]
    densities = [(compute_density(hit.probability, tokens), tokens, hit.passage_id) for hit, tokens in sized_hits]
    for density, token_count, passage_id in sorted(densities, reverse=True):
        if density < min_density / 2 or (total_tokens := total_tokens + token_count) > SHORTLIST_RATIO * fill_tokens:
            break
        shortlist_ids.add(passage_id)
    shortlist_ids.update(hit.passage_id for hit in mixture.hits[: bool(fill_tokens) * (turn.max_results or 1)])
    shortlist = {hit.passage_id: hit for hit in mixture.hits if hit.is_close_match or hit.passage_id in shortlist_ids}
    return [
        Candidate([passage], hit.probability, close_match_tokens if hit.is_close_match else fill_tokens)
        for passage in load_passage_texts(retriever.kind, [*shortlist], retriever.reader)
        if (hit := shortlist[passage.passage_id]) and not _is_uninformative(passage.text, turn.recent_texts[-1])
    ]


def _clip_if_improbable(hit: Candidate, mixture: Mixture) -> Candidate:
    if hit.is_preferred or hit.probability >= MIN_PROBABILITY_FOR_PASSAGE:
        return hit
    return hit._replace(passages=[clip_to_snippet(hit.passages[0], mixture.weight_by_stem)])


def _filter_for_starter_model(hits: list[Candidate], mixture: Mixture) -> list[Candidate]:
    """Keep the probable hits, and only those in the cue's period if the best is, because the model ignores dates."""
    hits = [hits[0], *(hit for hit in hits[1:] if hit.probability >= MIN_PLAIN_PROBABILITY)]
    period = mixture.period
    hits_in_period = [hit for hit in hits if period and period.start <= hit.passages[0].created_at < period.end]
    return hits_in_period if hits_in_period[:1] == hits[:1] else hits


def _build_whole_messages(
    hits: Sequence[Candidate], mixture: Mixture, reader: IndexReader, token_budget: int
) -> Iterator[Candidate]:
    """Yield the complete messages that the turn may be asking for."""
    max_passage_count = token_budget // MIN_TOKENS_PER_PASSAGE + 1
    if not mixture.asks_to_repeat:
        best, [passage] = hits[0], hits[0].passages
        if best.probability >= MIN_PROBABILITY_FOR_WHOLE and not passage.is_whole:
            passages = load_message_passages(passage.message_id, max_passage_count, reader)
            if passages and passages[-1].is_last and count_tokens(passages) <= MAX_WHOLE_SHARE * token_budget:
                yield best._replace(passages=passages)
        return
    top_hits = hits[:REPEATED_HIT_COUNT]
    max_tokens = token_budget - SECTION_TOKENS - HEADING_TOKENS
    for hit, excerpt in zip(top_hits, add_neighbours([hit.passages[0] for hit in top_hits], reader), strict=True):
        # The best match for "that soup recipe" is often the request, which the next message answers.
        reply = excerpt.after if excerpt.hit.role == Message.Role.USER else None
        for passage in filter(None, [excerpt.hit, reply]):
            passages = load_message_passages(passage.message_id, max_passage_count, reader)
            while passages and count_tokens(passages) > max_tokens:
                passages.pop()
            if passages:
                yield Candidate(passages, hit.probability, token_budget, is_preferred=True)


def _build_context(hits: Sequence[Candidate], reader: IndexReader) -> Iterator[Candidate]:
    """Yield the question that a probable hit answers, and the answer to one that it asks."""
    top_hits = [hit for hit in hits if hit.is_preferred or hit.probability >= MIN_PROBABILITY_FOR_CONTEXT]
    for hit, excerpt in zip(top_hits, add_neighbours([hit.passages[0] for hit in top_hits], reader), strict=True):
        passage, before, after = excerpt.hit, excerpt.before, excerpt.after
        is_short = len(passage.text.encode()) < MIN_STANDALONE_BYTES
        if before and passage.start == 0 and (is_short or has_trait(before.text, Trait.ENDS_IN_QUESTION)):
            yield Candidate([before], CONTEXT_SHARE * hit.probability, hit.token_limit)
        if after and passage.is_last and has_trait(passage.text, Trait.HAS_QUESTION):
            yield Candidate([after], CONTEXT_SHARE * hit.probability, hit.token_limit)


def _is_uninformative(text: str, cue: str) -> bool:
    """Return whether `text` is empty, is small talk, or asks the question of `cue`."""
    if not text or is_small_talk(text):
        return True
    has_similar_length = len(cue) / 2 < len(text) < 2 * len(cue)
    return has_similar_length and has_trait(text, Trait.ENDS_IN_QUESTION) and extract_terms(text) == extract_terms(cue)


def _is_contained(passage: PassageText, prompt_text: str) -> bool:
    """`prompt_text` has each message between NUL characters, which no message contains."""
    return (f"\0{passage.text}\0" if passage.is_whole else passage.text) in prompt_text
