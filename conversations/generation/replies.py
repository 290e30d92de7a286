"""Generates replies, stores them, and yields their progress as events."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractContextManager, aclosing, nullcontext
from dataclasses import dataclass
from typing import Any

from django.db import OperationalError

from memoryproject.accounts.models import AccountErased
from memoryproject.core.database import get_account_write_lock, run_database_call
from memoryproject.core.errors import ApplicationError
from memoryproject.core.limiter import ConcurrencyLimiter
from memoryproject.core.outages import AccountBusyError, diagnose_outage
from memoryproject.llm.errors import ModelError

from ..actions import replies, titles
from ..actions.replies import PendingReply, ReplyProgress, Status
from ..models import Message
from ..prompt.builder import Prompt, build_prompt
from ..prompt.request import PromptRequest
from ..tools import ToolStep, get_toolbox
from .checkpoints import compute_throttle_delay, track_reply_progress
from .reply_text import ReplyText
from .tool_loop import ToolLoop

logger = logging.getLogger(__name__)

# Longer than a Postgres restart, and shorter than `replies.HEARTBEAT_TIMEOUT`.
SAVE_TIMEOUT_SECONDS = 20
prompt_limiter = ConcurrencyLimiter(2)
_save_limiter = ConcurrencyLimiter(2)


@dataclass(frozen=True)
class ReplyStarted[Payload]:
    message: Payload


@dataclass(frozen=True)
class ReplyDelta:
    delta: str
    text: str


@dataclass(frozen=True)
class ReplyFinished[Payload]:
    message: Payload | None  # None if the message was deleted during generation.
    error: ApplicationError | None


type ReplyEvents[Payload] = AsyncGenerator[ReplyStarted[Payload] | ReplyDelta | ToolStep | ReplyFinished[Payload]]
type Serializer[Payload] = Callable[[Message], Payload]


async def build_prompt_limited(request: PromptRequest) -> Prompt:
    """Build the prompt once `prompt_limiter` has a free slot."""
    async with prompt_limiter.hold_slot():
        return await run_database_call(build_prompt, request)


async def generate_reply[Payload](reply: PendingReply, serialize: Serializer[Payload]) -> ReplyEvents[Payload]:
    """Generate `reply`, then one for each of its `next_speakers`. `serialize` may query the database.

    Closing the generator, as a client disconnect does, stops the reply and keeps its partial text.
    """
    while True:
        generator = _ReplyGenerator(reply)
        async with aclosing(generator.stream_events(serialize)) as events:
            async for event in events:
                yield event
        if not (reply.next_speakers and generator.status == Status.COMPLETE):
            return
        try:
            conversation = reply.version.message.conversation
            async with get_account_write_lock(conversation.owner_id):
                reply = await run_database_call(replies.request_reply, conversation, reply.options, reply.next_speakers)
        except (ApplicationError, OperationalError) as error:
            if not (reported_error := error if isinstance(error, ApplicationError) else diagnose_outage(error)):
                raise
            yield ReplyFinished(None, reported_error)
            return


class _ReplyGenerator:
    def __init__(self, reply: PendingReply) -> None:
        self.reply, self.version = reply, reply.version
        # The prompt uses a character's nickname, so a model that prefixes a speaker label uses it too.
        label = self.version.speaker.prompt_name if self.version.speaker else self.version.name
        self.has_update = asyncio.Event()
        self.reply_text = ReplyText(self.version.content, label, self.has_update.set)
        self.unsent_steps: list[ToolStep] = []
        self.tool_loop: ToolLoop | None = None  # None until the prompt is built.
        self.model_task: asyncio.Task[None] | None = None
        self.is_output_complete = False
        self.status = Status.STOPPED
        self.error: ApplicationError | None = None

    @property
    def text(self) -> str:
        return self.reply_text.build_text(self.is_output_complete)

    @property
    def generation(self) -> dict[str, Any] | None:
        return self.tool_loop.build_generation() if self.tool_loop else None

    async def stream_events[Payload](self, serialize: Serializer[Payload]) -> ReplyEvents[Payload]:
        # The model call and the checkpoints run in their own tasks, so a slow client delays neither.
        with track_reply_progress(
            self.version.pk, lambda: ReplyProgress(self.text, self.generation), self._cancel_generation
        ):
            try:
                emitted_text, payload = self.text, await run_database_call(serialize, self.version.message)
                self.model_task = model_task = asyncio.create_task(self._call_model())
                model_task.add_done_callback(lambda _: self.has_update.set())
                yield ReplyStarted(payload)
                while True:
                    await self.has_update.wait()
                    self.has_update.clear()
                    is_done, text = model_task.done(), self.text
                    if text != emitted_text:
                        yield ReplyDelta(text[len(emitted_text) :], text)
                        emitted_text = text
                    while self.unsent_steps:
                        yield self.unsent_steps.pop(0)
                    if is_done:
                        break
                    if delay := compute_throttle_delay():
                        await asyncio.sleep(delay)
            finally:
                await asyncio.shield(self._cancel_and_save())
        yield ReplyFinished(await run_database_call(self._serialize_stored_message, serialize), self.error)

    def _cancel_generation(self) -> None:
        if self.model_task and not self.model_task.cancelling():
            self.model_task.cancel()

    def _queue_step(self, step: ToolStep) -> None:
        self.unsent_steps.append(step)
        self.has_update.set()

    async def _call_model(self) -> None:
        try:
            prompt = await build_prompt_limited(self.reply.build_prompt_request())
            self.tool_loop = ToolLoop(prompt, self.version, self.reply_text, self._queue_step)
            await self.tool_loop.run_rounds()
            self.is_output_complete = True
            if not self.text.strip():
                raise ModelError(
                    "The model sent an empty reply. Try again, or choose another model.", code="model_empty_response"
                )
            self.status = Status.COMPLETE
        except ApplicationError as error:
            self.status, self.error = Status.FAILED, error
        except Exception as error:
            logger.exception("Generation failed for version %s", self.version.pk)
            server_error = ModelError("The server failed while writing this reply.", code="server_error")
            self.status, self.error = Status.FAILED, diagnose_outage(error) or server_error

    async def _cancel_and_save(self) -> None:
        self._cancel_generation()
        deadline = time.monotonic() + SAVE_TIMEOUT_SECONDS
        while True:
            try:
                async with get_account_write_lock(self.version.owner_id), _save_limiter.hold_slot():
                    await run_database_call(self._save_result)
                break
            except AccountErased as error:
                self.status, self.error = Status.FAILED, error
                break
            except AccountBusyError:
                # No deadline applies: the lock's holder will finish, and checkpoints keep the version alive.
                deadline = time.monotonic() + SAVE_TIMEOUT_SECONDS
            except OperationalError as error:
                if time.monotonic() > deadline:
                    if not (outage_error := diagnose_outage(error)):
                        raise
                    self.status, self.error = Status.FAILED, outage_error
                    break
            await asyncio.sleep(0.5)
        if self.model_task:
            await asyncio.wait([self.model_task])

    def _save_result(self) -> None:
        loop = self.tool_loop
        sources, variables = (loop.build_sources(), loop.prompt.variables) if loop else (None, None)
        fields = {"content": self.text, "generation": self.generation, "variables": variables}
        fact_context: AbstractContextManager[None] = nullcontext()
        if loop and sources and (loop.pending_facts or loop.continued.tool_calls):
            fact_context = get_toolbox().save_facts(self.version, loop.pending_facts, sources)
        with fact_context:
            replies.end_reply(self.version, self.status, sources, error=str(self.error or ""), **fields)
        if self.status == Status.COMPLETE:
            titles.request_title(self.version.message.conversation)

    def _serialize_stored_message[Payload](self, serialize: Serializer[Payload]) -> Payload | None:
        message = Message.objects.with_versions().filter(pk=self.version.message_id).first()
        return serialize(message) if message else None
