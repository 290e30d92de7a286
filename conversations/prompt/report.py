"""The text of Show prompt's lists of activated lore and of omitted content."""

from collections.abc import Iterator, Sequence

from characters.prompting import ActivatedEntry

from .retrieval import MemorySourceResult

_ACTIVATION_TEXTS = {
    "constant": "is always on",
    "sticky": "is still active from an earlier turn",
    "key": "fired on “{key}”",
    "recursion": "fired on “{key}” in another entry",
}
_DROP_REASON_TEXTS = {
    "budget": ", but the lore budget was full",
    "group": ", but another entry of its group won",
    "probability": ", but lost its roll",
    "unplaced": ", but the preset has no place for it",
}


def describe_lore(activation: ActivatedEntry) -> str:
    cause = _ACTIVATION_TEXTS[activation.cause].format(key=activation.key)
    return f"{activation.entry.label} {cause}{_DROP_REASON_TEXTS.get(activation.drop_reason, '')}."


def describe_cuts(
    omitted_count: int, is_clipped: bool, example_count: int, results: Sequence[MemorySourceResult]
) -> Iterator[str]:
    if omitted_count:
        yield f"Older messages that no longer fit: {omitted_count:,}."
    if is_clipped:
        yield "The middle of the last message, which alone is more than fits."
    if example_count:
        yield f"Example dialogues that made way for the history: {example_count}."
    for result in results:
        if result.failure:
            yield f"{result.source.title}: left out because it {result.failure}."
            continue
        total_count, pinned_count = result.omitted
        if pinned_count:
            yield (
                f"{result.source.title}: {total_count:,} more did not fit, {pinned_count:,} of them pinned."
                + (" The most relevant were kept." if result.memories and result.source.slot == "turn" else "")
            )
        elif total_count:
            yield f"{result.source.title}: {total_count:,} more did not fit."
        if clipped_count := sum(memory.clipped for memory in result.memories):
            yield f"{result.source.title}: {clipped_count:,} shortened to fit."
