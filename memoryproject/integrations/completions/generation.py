"""Retrieves memory, runs the model calls of a completion, and stores the reply of a stored turn."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from conversations.actions.replies import ReplyProgress, Status
from conversations.generation.checkpoints import track_reply_progress
from conversations.generation.replies import prompt_limiter
from conversations.memory import get_memory_sources
from conversations.prompt.retrieval import MemorySourceResult, compute_slot_budgets, retrieve_memories
from conversations.prompt.sections import describe_today
from conversations.provenance.replies import PromptSources
from memoryproject.core.database import get_account_write_lock, run_database_call
from memoryproject.core.errors import ApplicationError
from memoryproject.core.outages import diagnose_outage
from memoryproject.llm import calls
from memoryproject.llm.errors import ModelError, PromptTooLongError
from memoryproject.llm.messages import (
    ModelRequest,
    ReasoningDelta,
    StreamEvent,
    StreamFinished,
    TextDelta,
    ToolCallPart,
)
from memoryproject.llm.tokens import estimate_prompt_tokens, estimate_tool_tokens

from ..history.sync import StartedReply, finish_reply, record_turn_without_memory
from .preparation import PreparedCompletion
from .prompt import add_memory

logger = logging.getLogger(__name__)

# A model's recorded context size may be too low, so memory is budgeted as if at least this many tokens were free.
MIN_FREE_TOKENS = 4_000


@dataclass
class Choice:
    index: int
    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCallPart] = field(default_factory=list)
    finish: StreamFinished | None = None

    def add_event(self, event: StreamEvent) -> None:
        match event:
            case TextDelta(text):
                self.text += text
            case ReasoningDelta(text):
                self.reasoning += text
            case ToolCallPart():
                self.tool_calls.append(event)
            case StreamFinished():
                self.finish = event

    @property
    def finish_reason(self) -> str:
        return "tool_calls" if self.tool_calls else "length" if self.finish and self.finish.cut_off else "stop"


class CompletionGenerator:
    def __init__(self, completion: PreparedCompletion) -> None:
        self.completion = completion
        self.choices = [Choice(index) for index in range(completion.body.choice_count)]
        self.memory_results: list[MemorySourceResult] = []
        self.error: ApplicationError | None = None
        self.events: asyncio.Queue[tuple[Choice, StreamEvent] | None] = asyncio.Queue()

    async def stream_events(self) -> AsyncGenerator[tuple[Choice, StreamEvent]]:
        """Yield the events of all choices. The reply is stored before this ends, or raises the model's error.

        Closing the generator, as a client's disconnect does, stops the model and keeps the partial text.
        """
        with ExitStack() as stack:
            if reply := self.completion.reply:
                # If the stored version is stopped or deleted meanwhile, the client still gets its whole completion.
                stack.enter_context(track_reply_progress(reply.pending.version.pk, self._get_progress, lambda: None))
            task = asyncio.create_task(self._generate_choices())
            task.add_done_callback(lambda _: self.events.put_nowait(None))
            try:
                while item := await self.events.get():
                    yield item
            finally:
                task.cancel()
                await asyncio.shield(self._save_result(task))
        if self.error:
            raise self.error

    async def _generate_choices(self) -> None:
        request = self.completion.request
        try:
            if reply := self.completion.reply:
                async with prompt_limiter.hold_slot():
                    self.memory_results = await run_database_call(_retrieve_memories, self.completion, reply)
            memory_texts = [result.text for result in self.memory_results if result.text]
            if reply and memory_texts and self.completion.model.reads_markup:
                memory_texts.insert(0, describe_today(reply.turn.scope.owner))  # Memories have absolute dates.
            try:
                await self._call_model(add_memory(request, memory_texts))
            except PromptTooLongError:
                if not memory_texts or any(choice.text or choice.reasoning for choice in self.choices):
                    raise
                self.memory_results = [
                    MemorySourceResult(result.source, failure="did not fit")
                    for result in self.memory_results
                    if result.text
                ]
                await self._call_model(request)
        except ApplicationError as error:
            self.error = error
        except Exception as error:
            logger.exception("A completion failed for account %s", self.completion.owner_id)
            server_error = ModelError("The server failed while writing this reply.", code="server_error")
            self.error = diagnose_outage(error) or server_error

    async def _call_model(self, request: ModelRequest) -> None:
        """Make one call for each choice, since Claude and most local servers have no `n`."""
        try:
            async with asyncio.TaskGroup() as task_group:
                for choice in self.choices:
                    task_group.create_task(self._stream_choice(request, choice))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _stream_choice(self, request: ModelRequest, choice: Choice) -> None:
        if "seed" in request.samplers:
            request = replace(request, samplers={**request.samplers, "seed": request.samplers["seed"] + choice.index})
        model, owner_id = self.completion.model, self.completion.owner_id
        stream = calls.stream_events(model, request, owner_id=owner_id, purpose="reply", skip_cost_cap_check=True)
        async with aclosing(stream):
            async for event in stream:
                choice.add_event(event)
                self.events.put_nowait((choice, event))

    def _get_progress(self) -> ReplyProgress:
        return ReplyProgress(self.choices[0].text, self._build_generation())

    def _build_generation(self) -> dict[str, Any]:
        return {
            "model": self.completion.model.name,
            "memory": bool(self.memory_results),
            "memories": [[result.source.name, item.ref] for result in self.memory_results for item in result.memories],
            "left_out": [result.source.title for result in self.memory_results if result.failure],
            "cut_off": self.choices[0].finish_reason == "length",
        }

    async def _save_result(self, task: asyncio.Task[None]) -> None:
        await asyncio.wait([task])
        try:
            async with get_account_write_lock(self.completion.owner_id):
                if reply := self.completion.reply:
                    await run_database_call(self._save_reply, reply)
                elif turn := self.completion.turn_without_memory:
                    reply_texts = [choice.text for choice in self.choices if choice.text.strip()]
                    await run_database_call(record_turn_without_memory, turn.scope, turn.lines[-1].text, reply_texts)
        except Exception:
            # The client has the reply, and its next request stores it as history.
            logger.exception("Could not store a reply of account %s", self.completion.owner_id)

    def _save_reply(self, reply: StartedReply) -> None:
        first_choice, *other_choices = self.choices
        # After a tool call, the client asks again with the result, and only that final answer is the reply.
        text = "" if first_choice.tool_calls else first_choice.text
        status = Status.FAILED if self.error else Status.COMPLETE if first_choice.finish and text else Status.STOPPED
        memory_texts = {
            (result.source.name, memory.ref): memory.text
            for result in self.memory_results
            for memory in result.memories
        }
        finish_reply(
            reply,
            status,
            # The window's start stays 0: a client shortens its own history, so the chat needs no running summary.
            PromptSources(0, reply.history_texts, memory_texts),
            [choice.text for choice in other_choices if choice.finish and choice.text and not choice.tool_calls],
            content=text,
            generation=self._build_generation(),
            error=str(self.error or ""),
        )


def _retrieve_memories(completion: PreparedCompletion, reply: StartedReply) -> list[MemorySourceResult]:
    pending, model, request = reply.pending, completion.model, completion.request
    if not pending.options.is_enabled_for(pending.chat_context.conversation):
        return []
    sources = get_memory_sources()
    try:
        used_tokens = (
            estimate_prompt_tokens(request.messages) + estimate_tool_tokens(request.tools) + request.max_tokens
        )
        free_tokens = max(model.context_tokens - used_tokens, min(MIN_FREE_TOKENS, model.context_tokens // 2))
        texts = [line.text for line in reply.turn.lines]
        context = pending.build_prompt_request().build_retrieval_context(texts, reply.window_start, frozenset())
        context = replace(context, is_plain_text=not model.reads_markup)
        return retrieve_memories(sources, context, compute_slot_budgets(sources, free_tokens))
    except Exception:
        logger.exception("Could not retrieve memory for account %s", completion.owner_id)
        return [MemorySourceResult(source, failure="failed") for source in sources]
