"""Planning the next step of a chat's summary: cover a range that has no part, or condense existing parts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from django.conf import settings
from django.db.models import Q, QuerySet

from conversations.models import Conversation, Message
from memoryproject.llm.tokens import estimate_tokens

from .models import SummaryPart

MAX_MESSAGES, MAX_SAMPLED_MESSAGES = 200, 1_000
MAX_CONDENSED_PARTS = 3
# Enough to find the last reply of each member of a group.
RECENT_MESSAGE_COUNT = 10


@dataclass(frozen=True)
class SummaryPlan:
    chat: Conversation
    parts: Sequence[SummaryPart]
    window_start: int
    next_start: int  # The next value of `window_start`. The summary is prepared up to this position.

    @classmethod
    def load(cls, chat: Conversation) -> Self:
        window_start = Conversation.objects.filter(pk=chat.pk).values_list("window_start", flat=True).first() or 0
        recent_messages = chat.messages.order_by("-position")[:RECENT_MESSAGE_COUNT]
        rows = recent_messages.values_list("position", "current__generation__next_start")
        next_starts = [start for position, start in rows if isinstance(start, int) and start < position]
        root_parts = list(chat.summary_parts.filter(parent=None, outdated=False))
        return cls(chat, root_parts, window_start, max([window_start, *next_starts]))

    def filter_uncovered_messages(self) -> QuerySet[Message]:
        """Return the messages before `next_start` that no part covers."""
        gaps, covered_until = Q(pk__in=[]), 0
        ranges = [(part.first_position, part.last_position + 1) for part in self.parts]
        for part_start, part_end in [*ranges, (2**31, 0)]:
            if covered_until < (gap_end := min(part_start, self.next_start)):
                gaps |= Q(position__gte=covered_until, position__lt=gap_end)
            covered_until = max(covered_until, part_end)
        return Message.objects.filter_rememberable().filter(gaps, conversation=self.chat).order_by("position")

    def select_next_messages(self, token_budget: int) -> list[Message]:
        """Return recent uncovered messages within `token_budget`, or else a long older range to sample."""
        uncovered = self.filter_uncovered_messages().select_related("current")
        recent_start = self.window_start - settings.SUMMARY_REACH
        if messages := self._take_contiguous(uncovered.filter(position__gte=recent_start)[:MAX_MESSAGES]):
            cumulative_tokens = accumulate(estimate_tokens(message.current.content) for message in messages)
            return messages[: max(sum(total <= token_budget for total in cumulative_tokens), 1)]
        return self._take_contiguous(uncovered[:MAX_SAMPLED_MESSAGES])

    def _take_contiguous(self, messages: Iterable[Message]) -> list[Message]:
        """Return the longest prefix of `messages` with equal witnesses that crosses no part or window boundary."""
        prefix: list[Message] = []
        boundaries = [self.window_start, *(part.first_position for part in self.parts)]
        for message in messages:
            if prefix and (
                set(message.witnesses) != set(prefix[0].witnesses)
                or any(prefix[-1].position < boundary <= message.position for boundary in boundaries)
            ):
                break
            prefix.append(message)
        return prefix

    def select_next_to_condense(self) -> tuple[Sequence[SummaryPart], int]:
        """Return the parts to condense and their parent's `enters_at`.

        If only the upcoming parts make the summary too long, the parent enters the prompt when the window moves.
        """
        if parts := _select_parts_to_condense([part for part in self.parts if part.first_position < self.window_start]):
            return parts, max(part.enters_at for part in parts)
        return _select_parts_to_condense(self.parts), self.window_start + 1

    def needs_update(self) -> bool:
        return self.filter_uncovered_messages().exists() or bool(_select_parts_to_condense(self.parts))


def _select_parts_to_condense(parts: Sequence[SummaryPart]) -> Sequence[SummaryPart]:
    """Return adjacent parts whose witness's summary exceeds SUMMARY_TOKENS: the shortest range, then the oldest."""
    tokens_by_witness: Counter[int] = Counter()
    for part in parts:
        tokens_by_witness.update(dict.fromkeys(part.witnesses, estimate_tokens(part.text)))
    for group_size in range(MAX_CONDENSED_PARTS, 1, -1):
        groups = []
        for index in range(len(parts) - group_size + 1):
            group, witnesses = parts[index : index + group_size], set(parts[index].witnesses)
            can_merge = all(not part.edited and set(part.witnesses) == witnesses for part in group)
            if can_merge and any(tokens_by_witness[witness] > settings.SUMMARY_TOKENS for witness in witnesses):
                groups.append(group)
        # The newest part is the most relevant to the next reply, so it is condensed last.
        if groups := [group for group in groups if group[-1] != parts[-1]] or groups:
            return min(groups, key=lambda group: group[-1].last_position - group[0].first_position)
    return []
