"""Starts a reply's search while its message is being stored, when a second core would otherwise be idle."""

from concurrent.futures import ThreadPoolExecutor, wait

from conversations.memory import RetrievalContext
from conversations.witnesses import VisibilityScope
from memoryproject.core.database import bypass_connection_pool
from memoryproject.search.ranking.ranker import SearchCache
from memoryproject.search.text.cues import is_follow_up
from memoryproject.search.text.small_talk import classify_small_talk

from .index.reader import SearchScope
from .models import SearchIndex
from .relevance import LONG_CUE_CHARACTERS, plan_searches
from .retriever import open_retriever

PREFETCH_TIMEOUT_SECONDS = 0.25
# One dedicated connection, because a Postgres backend is slow until it has cached the plans and the index's pages.
_executor = ThreadPoolExecutor(1, "prefetch", bypass_connection_pool)


def start_prefetch(predicted_turn: RetrievalContext, scope: SearchScope) -> None:
    predicted_turn.prefetch.scope_key = _get_scope_key(predicted_turn)
    predicted_turn.prefetch.cache_future = _executor.submit(_run_searches, predicted_turn, scope)


def get_prefetched_cache(turn: RetrievalContext) -> SearchCache | None:
    """Return None if the prefetch is late, failed, or had another scope, as when the window has just moved."""
    future = turn.prefetch.cache_future
    if not future or future.cancel() or turn.prefetch.scope_key != _get_scope_key(turn):
        return None
    is_done = bool(wait([future], PREFETCH_TIMEOUT_SECONDS).done)
    return future.result() if is_done and not future.exception() else None


def _get_scope_key(turn: RetrievalContext) -> tuple[VisibilityScope, int, bool]:
    return turn.visibility, min(turn.window_start, turn.position), turn.is_plain_text


def _run_searches(turn: RetrievalContext, scope: SearchScope) -> SearchCache | None:
    cue, embeddings = turn.recent_texts[-1], turn.prefetch.embeddings
    embeddings.start_embedding(cue)
    # The full small-talk classifier would wait for the embedder. The reply applies it later.
    if classify_small_talk(cue).is_clear:
        return None
    with open_retriever(turn.owner, SearchIndex.Kind.MESSAGES, scope) as retriever:
        if not retriever:
            return None
        retriever.embeddings = embeddings
        if is_follow_up(cue):  # Its context turns are not known yet.
            retriever.get_postings(embeddings.get_words(cue[-LONG_CUE_CHARACTERS:]))
        else:
            for request in plan_searches(retriever, turn.recent_texts):
                retriever.get_scored_pool(request)
        return retriever.cache
