"""Queries all memory sources concurrently, and skips any that fails or times out."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

from django.conf import settings

from characters.models import Character
from memoryproject.core.database import call_and_release_connection, release_connection
from memoryproject.llm.tokens import estimate_tokens

from ..memory import (
    Memory,
    MemorySource,
    OmittedCounts,
    PrefetchingSource,
    RetrievalContext,
    SearchPrefetch,
    get_memory_sources,
)
from .chat_context import ChatContext

logger = logging.getLogger(__name__)

# Fractions of the tokens left after the card and preset. Separate budgets keep per-turn memories from changing the
# cached ones.
BUDGET_RATIO_BY_SLOT = {"system": 0.2, "turn": 0.25}

_executor = ThreadPoolExecutor(32, "memory")


@dataclass
class MemorySourceResult:
    """One source's contribution to the prompt."""

    source: MemorySource
    memories: list[Memory] = field(default_factory=list)
    text: str = ""
    omitted: OmittedCounts = field(default_factory=OmittedCounts)
    failure: str = ""


def compute_slot_budgets(memory_sources: Sequence[MemorySource], free_tokens: int) -> dict[str, int]:
    """Return each slot's token budget. It is independent of the retrieved memories, which keeps the window stable."""
    return {
        slot: min(int(ratio * free_tokens), sum(source.max_tokens for source in memory_sources if source.slot == slot))
        for slot, ratio in BUDGET_RATIO_BY_SLOT.items()
    }


def start_prefetch(
    chat_context: ChatContext, speaker: Character | None, query: str, max_results: int | None
) -> SearchPrefetch:
    """Start the searches for `query` in the background, and return the `prefetch` for the reply."""
    chat, start = chat_context.conversation, chat_context.conversation.window_start
    is_plain = not chat_context.model.reads_markup
    context = RetrievalContext(chat.owner, chat, speaker, [query], start, start, max_results, is_plain_text=is_plain)
    for source in get_memory_sources():
        try:
            if isinstance(source, PrefetchingSource):
                source.prefetch_candidates(context)
        except Exception:
            logger.exception("The memory source %s failed to prefetch", source.name)
    return context.prefetch


def retrieve_memories(
    memory_sources: Sequence[MemorySource], context: RetrievalContext, slot_budgets: dict[str, int]
) -> list[MemorySourceResult]:
    # Each source needs a connection, and the pool would be exhausted if every waiting reply kept its own.
    release_connection()
    # The searches are listed last. Submitted first, they wait for Postgres while the other sources hold the GIL.
    futures = [
        _executor.submit(call_and_release_connection, _recall_redacted, source, context, slot_budgets[source.slot])
        for source in reversed(memory_sources)
    ][::-1]
    completed, _ = wait(futures, timeout=settings.MEMORY_DEADLINE_SECONDS)
    results = [MemorySourceResult(source) for source in memory_sources]
    for result, future in zip(results, futures, strict=True):
        if future not in completed:
            future.cancel()
            result.failure = "was too slow"
        elif error := future.exception():
            _record_failure(result, error)
        else:
            result.memories = future.result()
            result.omitted = context.omitted.get(result.source.name, OmittedCounts())
            _render_result(result, context)
    for slot, token_budget in slot_budgets.items():
        cut_to_budget([result for result in results if result.source.slot == slot], context, token_budget)
    # After the cuts, because a memory that restates a quotation is needed if that quotation was cut.
    quoted_ids = {pk for result in results for memory in result.memories for pk in memory.quotes}
    for result in results:
        memories = [memory for memory in result.memories if not (memory.restates and memory.restates <= quoted_ids)]
        if len(memories) < len(result.memories):
            result.memories = memories
            _render_result(result, context)
    return results


def _recall_redacted(source: MemorySource, context: RetrievalContext, slot_budget: int) -> list[Memory]:
    """Recall from `source` and redact the result. If redaction fails or times out, the source is skipped."""
    memories = source.find_memories(context, min(source.max_tokens, slot_budget))
    if not memories:
        return []
    texts = context.get_redactor().redact_markup(memory.text for memory in memories)
    return [replace(memory, text=text) for memory, text in zip(memories, texts, strict=True)]


def cut_to_budget(results: list[MemorySourceResult], context: RetrievalContext, token_budget: int) -> None:
    """Cut the fewest memories that bring `results` within `token_budget`. A binary search bounds the renderings."""
    if _count_tokens(results) <= token_budget:
        return
    candidates = [result.memories for result in results]
    cut_order = _plan_cuts(results)

    def apply_cuts(cut_count: int) -> bool:
        """Apply the first `cut_count` cuts, and return whether the rest fits."""
        cut_counts = Counter(cut_order[:cut_count])
        for index, result in enumerate(results):
            retained_count = len(candidates[index]) - cut_counts[index]
            if not result.failure and retained_count != len(result.memories):
                result.memories = candidates[index][:retained_count]
                _render_result(result, context)
        return _count_tokens(results) <= token_budget

    apply_cuts(bisect_left(range(len(cut_order)), True, key=apply_cuts))
    for result, memories in zip(results, candidates, strict=True):
        cut_memories = memories[len(result.memories) :]
        result.omitted = OmittedCounts(
            result.omitted.total_count + len(cut_memories),
            result.omitted.pinned_count + sum(memory.pinned for memory in cut_memories),
        )


def _plan_cuts(results: Sequence[MemorySourceResult]) -> list[int]:
    """Return an index into `results` for each memory, in cut order: the longest result first, pinned ones last."""
    remaining = [list(result.memories) for result in results]
    lengths = [len(result.text) for result in results]
    cut_order = []
    while indexes := [index for index, memories in enumerate(remaining) if memories]:
        longest_index = max(indexes, key=lambda index: (not remaining[index][-1].pinned, lengths[index]))
        lengths[longest_index] -= len(remaining[longest_index].pop().text)
        cut_order.append(longest_index)
    return cut_order


def _count_tokens(results: Sequence[MemorySourceResult]) -> int:
    return sum(estimate_tokens(result.text) for result in results)


def _render_result(result: MemorySourceResult, context: RetrievalContext) -> None:
    try:
        result.text = result.source.render_section(context, result.memories) if result.memories else ""
    except Exception as error:
        _record_failure(result, error)


def _record_failure(result: MemorySourceResult, error: BaseException) -> None:
    logger.error("The memory source %s failed", result.source.name, exc_info=error)
    result.memories, result.text, result.failure = [], "", "failed"
