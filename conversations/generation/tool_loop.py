"""The model calls of one reply: a single call, or several with tool calls between them."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from django.conf import settings

from memoryproject.core.database import call_and_release_connection
from memoryproject.core.limiter import ConcurrencyLimiter
from memoryproject.core.prompts import render_prompt
from memoryproject.llm import calls
from memoryproject.llm.errors import CostCapReachedError, ModelError, PromptTooLongError
from memoryproject.llm.messages import (
    ContentPart,
    ModelRequest,
    PromptMessage,
    StreamFinished,
    TextDelta,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from memoryproject.llm.providers.turns import close_with_user_turn
from memoryproject.llm.tokens import estimate_prompt_tokens
from memoryproject.llm.tool_support import is_tool_rejection, record_tool_rejection

from ..models import ToolStatus, Version
from ..prompt.builder import PROMPT_DIRECTORY, Prompt
from ..prompt.tools import estimate_definition_tokens
from ..provenance.replies import PromptSources
from ..tools import ToolOutcome, ToolStep, get_toolbox
from .checkpoints import compute_throttle_delay
from .reply_text import ReplyText

logger = logging.getLogger(__name__)

MIN_RESULT_TOKENS = 150
# Covers the protocol's markup around one call and its result, and the instruction of the last round.
CALL_OVERHEAD_TOKENS = 50
# The time for reading buffered tokens between two pauses, as a fraction of one pause.
READ_TIME_RATIO = 0.1
UNKNOWN_TOOL_NAME = "unknown"
_tool_limiter = ConcurrencyLimiter(2)


class ToolLoop:
    """Appends the model's text to `text`, and reports each change of a tool call's state to `on_step`."""

    def __init__(self, prompt: Prompt, version: Version, text: ReplyText, on_step: Callable[[ToolStep], None]) -> None:
        self.prompt, self.version, self.text, self.on_step = prompt, version, text, on_step
        # A continuation keeps the text of the current version, and so also that version's steps and sources.
        continued = version.message.current
        self.continued = continued if version.content and continued.tool_calls else Version()
        self.steps: list[ToolStep] = []
        self.memory_texts: dict[tuple[str, int], str] = {}
        self.pending_facts: list[str] = []
        self.exchange: list[PromptMessage] = []  # The tool calls and results that follow the prompt.
        self.request_count = 0
        self.cut_off = False

    def build_generation(self) -> dict[str, Any]:
        """Return the value for `Version.generation`."""
        generation: dict[str, Any] = self.prompt.generation | {"cut_off": self.cut_off}
        if records := [*self.continued.tool_calls, *(step.build_record() for step in self.steps)]:
            references = [*generation["memories"], *self.continued.memories, *self.memory_texts]
            generation["memories"] = [list(reference) for reference in dict.fromkeys(map(tuple, references))]
            generation["tool_calls"] = records
        return generation

    def build_sources(self) -> PromptSources:
        history_texts = {message.version_id: message.content for message in self.prompt.history}
        prompt_texts = {
            (result.source.name, memory.ref): memory.text
            for result in self.prompt.memory_results
            for memory in result.memories
        }
        return PromptSources(self.prompt.window_start, history_texts, prompt_texts | self.memory_texts)

    async def run_rounds(self) -> None:
        if not self.prompt.request.tools:
            await self._stream_response(self.prompt.request)
            return
        try:
            if await self._run_tool_rounds():
                return
        except CostCapReachedError:
            pass  # The reply began under the cap, so it gets one last request for its answer.
        except ModelError as error:
            is_rejection = is_tool_rejection(self.prompt.model, error)
            if self.text.round_output or not (is_rejection or (self.steps and isinstance(error, PromptTooLongError))):
                raise
        await self._stream_response(self._build_request_without_tools())
        if not self.steps:
            record_tool_rejection(self.prompt.model)

    async def _run_tool_rounds(self) -> bool:
        """Return True once the model has answered, or False if it does not answer while it has tools."""
        # Claude rejects replayed reasoning if anything before it has changed, so each request only appends.
        messages, is_last_round = close_with_user_turn(self.prompt.request.messages), False
        while True:
            request = replace(
                self.prompt.request,
                messages=[*messages, *self.exchange],
                tool_choice="none" if is_last_round else "auto",
            )
            response_parts = await self._stream_response(request)
            if not (tool_calls := [part for part in response_parts if isinstance(part, ToolCallPart)]):
                return not self.steps or bool(self.text.build_text().strip())
            self.text.end_round()
            if is_last_round:  # Some servers ignore `tool_choice`.
                return False
            self.exchange.append(PromptMessage("assistant", content_parts=response_parts))
            results = await self._run_calls(tool_calls)
            is_last_round = (
                self.request_count >= settings.MAX_TOOL_ROUNDS or self._count_free_tokens(results) < MIN_RESULT_TOKENS
            )
            if is_last_round:
                # Not a separate message, because some servers reject a user message directly after a tool result.
                results[-1] = replace(results[-1], text=f"{results[-1].text}\n\n{_render_last_round_instruction()}")
            self.exchange.append(PromptMessage("user", content_parts=results))

    async def _stream_response(self, request: ModelRequest) -> list[ContentPart]:
        """Stream one response into `self.text`, and return its parts in order."""
        self.request_count += 1
        parts: list[ContentPart] = []
        consumed_length, next_pause_at = 0, 0.0
        stream = calls.stream_events(
            self.prompt.model,
            request,
            owner_id=self.version.owner_id,
            purpose="reply",
            skip_cost_cap_check=self.request_count == 1 or not request.tools,
        )
        async with aclosing(stream):
            async for event in stream:
                if isinstance(event, TextDelta):
                    self.text.append_delta(event.text)
                    # Under load, tokens accumulate in the socket's buffer, and one read then serves several.
                    if (delay := compute_throttle_delay()) and time.monotonic() >= next_pause_at:
                        await asyncio.sleep(delay)
                        next_pause_at = time.monotonic() + delay * READ_TIME_RATIO
                elif event.kind != "reasoning_delta":
                    if new_text := self.text.round_output[consumed_length:]:
                        parts.append(TextPart(new_text))
                        consumed_length += len(new_text)
                    if isinstance(event, StreamFinished):
                        self.cut_off = event.cut_off
                    else:
                        parts.append(event)
        return parts

    async def _run_calls(self, tool_calls: Sequence[ToolCallPart]) -> list[ToolResultPart]:
        results: list[ToolResultPart] = []
        max_count = settings.MAX_TOOL_CALLS_A_ROUND
        for index, call in enumerate(tool_calls):
            if index < max_count:
                # The remaining calls of the round share the free tokens equally.
                share = self._count_free_tokens(results) // (min(len(tool_calls), max_count) - index)
                outcome = await self._run_step(call, min(share - CALL_OVERHEAD_TOKENS, settings.MAX_TOOL_RESULT_TOKENS))
            else:
                outcome = ToolOutcome(f"Not run: the limit is {max_count} calls at a time.", is_error=True)
            results.append(ToolResultPart(call.call_id, outcome.text, outcome.is_error))
        return results

    async def _run_step(self, call: ToolCallPart, token_budget: int) -> ToolOutcome:
        is_known = any(tool.name == call.name for tool in self.prompt.request.tools)
        index = len(self.continued.tool_calls) + len(self.steps)
        self.steps.append(ToolStep(index, call.name if is_known else UNKNOWN_TOOL_NAME, call.arguments))
        self.on_step(self.steps[-1])
        outcome = await self._run_call(call, token_budget)
        # A message that the prompt quotes in full is a source already.
        quoted_ids = {pk for result in self.prompt.memory_results for memory in result.memories for pk in memory.quotes}
        for reference, text in outcome.memories.items():
            if outcome.message_ids.get(reference) not in quoted_ids:
                self.memory_texts[reference] = text
        if outcome.pending_fact:
            self.pending_facts.append(outcome.pending_fact)
        status = ToolStatus.FAILED if outcome.is_error else ToolStatus.COMPLETE
        self.steps[-1] = replace(self.steps[-1], status=status, result_count=outcome.result_count)
        self.on_step(self.steps[-1])
        return outcome

    async def _run_call(self, call: ToolCallPart, token_budget: int) -> ToolOutcome:
        """Run `call` in a thread of its own, so that one that times out does not delay saving the reply."""
        assert self.prompt.retrieval_context
        run_call = partial(get_toolbox().run_call, call, self.prompt.retrieval_context, self.version, token_budget)
        try:
            async with _tool_limiter.hold_slot(), asyncio.timeout(settings.TOOL_TIMEOUT_SECONDS):
                return await asyncio.to_thread(call_and_release_connection, run_call)
        except Exception:
            logger.exception("A tool call of version %s failed or timed out", self.version.pk)
            return ToolOutcome("Memory is unavailable. Answer without this result.", is_error=True)

    def _count_free_tokens(self, new_results: Sequence[ToolResultPart]) -> int:
        exchange_tokens = estimate_prompt_tokens([*self.exchange, PromptMessage("user", content_parts=new_results)])
        used_tokens = self.prompt.tokens + estimate_definition_tokens() + exchange_tokens
        return self.prompt.budget - used_tokens - CALL_OVERHEAD_TOKENS * len(self.steps)

    def _build_request_without_tools(self) -> ModelRequest:
        """Return the first request without tools, followed by the results so far as plain text."""
        request, instruction = self.prompt.request, _render_last_round_instruction()
        parts = [part for message in self.exchange for part in message.content_parts]
        texts = [part.text.removesuffix(instruction) for part in parts if isinstance(part, ToolResultPart)]
        closing = [PromptMessage("user", text) for text in [*texts, instruction]] if texts else []
        return replace(request, messages=[*request.messages, *closing], tools=())


def _render_last_round_instruction() -> str:
    return render_prompt(PROMPT_DIRECTORY / "last_tool_round.txt")
