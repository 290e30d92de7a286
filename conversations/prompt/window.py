"""Selects the window of messages that enter the prompt.

Dropping one old message per turn would change the prompt's prefix on every turn, so the cache would never hit.
The window's start therefore stays fixed until the history overflows, and then advances by many messages.
"""

from collections.abc import Iterable
from typing import NamedTuple

# These are fractions of the token budget.
FILL_RATIO_AFTER_ADVANCE = 0.6
# Below this ratio, as after deleting messages or switching to a larger model, older messages re-enter the window.
MIN_FILL_RATIO = 0.3
# Above this ratio the next start is planned. A planned start that would still exceed it is discarded.
PLANNING_FILL_RATIO = 0.85


class HistoryMessage(NamedTuple):
    position: int
    version_id: int
    role: str
    name: str
    content: str
    text: str  # `content` as it is sent, with any speaker label and truncation.
    tokens: int


def take_until_overflow(newest_first: Iterable[HistoryMessage], budget: int, start: int = 0) -> list[HistoryMessage]:
    """Read only the messages that `choose_window` can need, given the previous `start`. Return them oldest first."""
    messages, token_count = [], 0
    for message in newest_first:
        messages.append(message)
        is_before_valid_window = message.position < start and token_count >= MIN_FILL_RATIO * budget
        if is_before_valid_window or (token_count := token_count + message.tokens) > budget:
            break
    return messages[::-1]


def choose_window(messages: list[HistoryMessage], start: int, budget: int, planned_start: int) -> list[HistoryMessage]:
    """Return the `messages` to send, given the previous window's `start`. The newest is always included."""
    current_window = [message for message in messages if message.position >= start]
    if current_window and MIN_FILL_RATIO * budget <= sum_tokens(current_window) <= budget:
        return current_window
    if sum_tokens(messages) <= budget:
        return messages
    planned_window = [message for message in messages if message.position >= planned_start]
    if planned_start > start and MIN_FILL_RATIO * budget <= sum_tokens(planned_window) <= PLANNING_FILL_RATIO * budget:
        return planned_window
    newest_messages = take_until_overflow(reversed(messages), int(FILL_RATIO_AFTER_ADVANCE * budget))
    return newest_messages[1:] or newest_messages


def plan_next_start(window: list[HistoryMessage], budget: int, planned_start: int) -> int:
    """Return the position that the window will advance to, so that a summary can be prepared, or 0 if not yet due."""
    if window and window[0].position < planned_start <= window[-1].position:
        return planned_start
    if sum_tokens(window) <= min(PLANNING_FILL_RATIO * budget, budget - 2 * sum_tokens(window[-2:])):
        return 0
    evicted_count = len(take_until_overflow(window, int((1 - FILL_RATIO_AFTER_ADVANCE) * budget)))
    return window[evicted_count].position if evicted_count < len(window) else 0


def sum_tokens(messages: Iterable[HistoryMessage]) -> int:
    return sum(message.tokens for message in messages)
