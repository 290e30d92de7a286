from typing import Literal

from ..messages import ReasoningDelta, TextDelta

OPENING_TAG, CLOSING_TAG = "<think>", "</think>"


class ThinkTagParser:
    """Incremental parser that separates a leading <think> block from the text. A tag may span several deltas."""

    def __init__(self) -> None:
        self.state: Literal["start", "reasoning", "after_reasoning", "text"] = "start"
        self.buffer = ""

    def feed_delta(self, delta: str) -> list[TextDelta | ReasoningDelta]:
        if self.state == "text":
            return [TextDelta(delta)]
        self.buffer += delta
        events: list[TextDelta | ReasoningDelta] = []
        if self.state == "start":
            stripped_buffer = self.buffer.lstrip()
            if stripped_buffer.startswith(OPENING_TAG):
                self.state, self.buffer = "reasoning", stripped_buffer.removeprefix(OPENING_TAG)
            elif not OPENING_TAG.startswith(stripped_buffer):
                self.state = "text"
        if self.state == "reasoning":
            reasoning, closing_tag, self.buffer = self.buffer.partition(CLOSING_TAG)
            if closing_tag:
                self.state = "after_reasoning"
            else:
                # The end of `reasoning` may be the start of the closing tag.
                reasoning, self.buffer = reasoning[: -len(CLOSING_TAG)], reasoning[-len(CLOSING_TAG) :]
            if reasoning:
                events.append(ReasoningDelta(reasoning))
        if self.state == "after_reasoning":
            self.buffer = self.buffer.lstrip()
            if self.buffer:
                self.state = "text"
        return [*events, TextDelta(self.buffer)] if self.state == "text" else events

    def flush_buffer(self) -> list[TextDelta | ReasoningDelta]:
        """Return the events for what is still buffered at the end of the stream."""
        if self.state == "text" or not self.buffer:
            return []
        return [TextDelta(self.buffer) if self.state == "start" else ReasoningDelta(self.buffer)]
