"""Selects the passages that are relevant to a chat turn. There may be none, though a search always has a best hit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, zip_longest

from conversations.memory import RetrievalContext
from memoryproject.search.ranking.ranker import PROMPT_LIMITS, CandidateLimits, SearchRequest
from memoryproject.search.ranking.small_talk import classify_turn
from memoryproject.search.text.cues import find_final_request, is_follow_up
from memoryproject.search.text.small_talk import LIKELY_LOG_ODDS, is_small_talk

from .index.reader import SearchScope
from .index.texts import PassageText
from .models import SearchIndex
from .retriever import Retriever, SearchHit, open_retriever

CONTEXT_TURN_COUNT, CONTEXT_TURN_CHARACTERS = 2, 300
LONG_CUE_CHARACTERS = 300
MAX_ALLUSIONS: dict[str, int] = {SearchIndex.Kind.MESSAGES: 2, SearchIndex.Kind.DOCUMENTS: 1}
SEED_LIMITS: dict[str, CandidateLimits] = {
    SearchIndex.Kind.MESSAGES: PROMPT_LIMITS,
    SearchIndex.Kind.DOCUMENTS: CandidateLimits(),
}
MAX_SEARCH_COUNT, SPARE_HIT_COUNT = 3, 7


@contextmanager
def open_turn_retriever(
    turn: RetrievalContext, kind: SearchIndex.Kind, scope: SearchScope
) -> Iterator[Retriever | None]:
    """Yield None if there is nothing to search, or if the turn is small talk."""
    if not turn.recent_texts:
        yield None
        return
    embeddings, cue = turn.prefetch.embeddings, turn.recent_texts[-1]
    embeddings.start_embedding(cue)
    with open_retriever(turn.owner, kind, scope) as retriever:
        if not retriever or (prediction := classify_turn(cue, embeddings)).is_clear:
            yield None
            return
        retriever.embeddings = embeddings
        # "Hi, Bello is limping again" counts as small talk unless the index contains "Bello".
        needs_search = prediction.log_odds <= LIKELY_LOG_ODDS or any(
            postings.packed for postings in retriever.get_postings(prediction.unfamiliar_words)
        )
        yield retriever if needs_search else None


def select_relevant_passages(retriever: Retriever, recent_texts: Sequence[str], limit: int) -> list[PassageText]:
    """Return up to `limit` passages with distinct texts for the last of `recent_texts`, best first."""
    batch_size = limit + SPARE_HIT_COUNT
    hit_streams = [
        _filter_relevant_hits(islice(retriever.iterate_hits(request, batch_size), 4 * batch_size))
        for request in plan_searches(retriever, recent_texts)
    ]
    passage_by_text: dict[str, PassageText] = {}
    for passage, _ in filter(None, chain.from_iterable(zip_longest(*hit_streams))):
        passage_by_text.setdefault(passage.text, passage)
        if len(passage_by_text) == limit:
            break
    return [*passage_by_text.values()]


def plan_searches(retriever: Retriever, recent_texts: Sequence[str]) -> list[SearchRequest]:
    """Return the searches for the last of `recent_texts`, the most specific first."""
    *earlier_turns, cue = recent_texts
    context_turns = earlier_turns[-CONTEXT_TURN_COUNT:] if is_follow_up(cue) else []
    context = tuple(text[-CONTEXT_TURN_CHARACTERS:] for text in context_turns)
    # A search for the whole message would miss a question or an allusion that is one sentence among many.
    final_request = find_final_request(cue)
    allusions = retriever.find_allusions(cue, MAX_ALLUSIONS[retriever.kind]) if len(cue) > LONG_CUE_CHARACTERS else []
    texts = [text for text in dict.fromkeys([final_request, *allusions[:1], cue, *allusions[1:]]) if text]
    texts = texts[:MAX_SEARCH_COUNT]
    for text in texts:
        retriever.embeddings.start_embedding(text)
    # The searches share the seeds of one. An allusion was selected by its words, so it needs no seeds by vector.
    limits = CandidateLimits(*(count // len(texts) for count in SEED_LIMITS[retriever.kind]))
    return [
        SearchRequest(text, context, limits if text in (cue, final_request) else limits._replace(semantic_count=0))
        for text in texts
    ]


def _filter_relevant_hits(hits: Iterator[SearchHit]) -> Iterator[SearchHit]:
    """Stop after SPARE_HIT_COUNT irrelevant hits, because later ones score lower still."""
    irrelevant_count = 0
    for hit in hits:
        if hit.rank.is_relevant and not is_small_talk(hit.passage.text):
            yield hit
        elif (irrelevant_count := irrelevant_count + 1) == SPARE_HIT_COUNT:
            return
