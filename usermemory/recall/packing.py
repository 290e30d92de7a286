"""Fills a token budget with the messages that have the highest probability of being needed per token."""

from collections.abc import Hashable, Iterable
from operator import itemgetter
from typing import NamedTuple

from memoryproject.llm.tokens import estimate_tokens

from .index.texts import PassageText

# The estimated tokens of the section's own text, of the heading of a chat and day, and of a message's label.
SECTION_TOKENS, HEADING_TOKENS, LABEL_TOKENS = 50, 10, 4
# The density below which a message is not worth quoting. It rises once the section has USUAL_SECTION_TOKENS.
MIN_DENSITY, USUAL_SECTION_TOKENS = 1.35e-5, 1500
# Beyond this length a passage's density is discounted again, so that a few long ones do not displace many short ones.
USUAL_PASSAGE_TOKENS = 50
# In a history of long messages nearly every question would fill the budget, so the minimum density grows with the mean
# term count of a search's passages, from the first of these counts to the second.
TERM_COUNT_RANGE = (17, 40)


class Candidate(NamedTuple):
    """The part of one message that may be quoted."""

    passages: list[PassageText]
    probability: float
    token_limit: int  # It is quoted only if the section stays within this many tokens.
    is_preferred: bool = False  # It is considered before all others, whatever its length.


def count_tokens(passages: Iterable[PassageText]) -> int:
    return LABEL_TOKENS + sum(estimate_tokens(passage.text) + passage.text.count("\n") for passage in passages)


def compute_density(probability: float, token_count: int) -> float:
    """Return the probability per token of a message of `token_count` tokens."""
    return probability / token_count * min(USUAL_PASSAGE_TOKENS / token_count, 1)


def compute_min_density(mean_term_count: float) -> float:
    low, high = TERM_COUNT_RANGE
    return MIN_DENSITY * (min(max(mean_term_count, low), high) / low) ** 1.5


def pack_candidates(candidates: Iterable[Candidate], min_density: float, max_count: int | None) -> list[PassageText]:
    """Return the passages of up to `max_count` candidates, the most probable first. No text is returned twice."""
    sized = []
    for candidate in candidates:
        token_count = count_tokens(candidate.passages)
        density = compute_density(candidate.probability, token_count + HEADING_TOKENS // 3)
        # Under a cap on their number, the length of messages hardly matters.
        is_sorted_by_density = max_count is None and not candidate.is_preferred
        priority = (candidate.is_preferred, density if is_sorted_by_density else candidate.probability)
        sized.append((priority, candidate, token_count, density))

    selected: list[Candidate] = []
    seen_keys: set[Hashable] = set()
    used_tokens = SECTION_TOKENS
    for _, candidate, token_count, density in sorted(sized, key=itemgetter(0), reverse=True):
        first = candidate.passages[0]
        # A fork or a repeated greeting has the same text in another message.
        keys = {first.message_id, *(passage.text.rstrip() for passage in candidate.passages)}
        heading = (first.conversation_id, first.created_at.date())
        token_count += HEADING_TOKENS * (heading not in seen_keys)
        threshold = min_density * max(used_tokens / USUAL_SECTION_TOKENS, 1) ** 2
        is_worthwhile = candidate.is_preferred or density >= threshold
        if is_worthwhile and used_tokens + token_count <= candidate.token_limit and seen_keys.isdisjoint(keys):
            selected.append(candidate)
            seen_keys |= {heading, *keys}
            used_tokens += token_count
    selected = sorted(selected[:max_count], key=lambda candidate: -candidate.probability)
    return [passage for candidate in selected for passage in candidate.passages]
