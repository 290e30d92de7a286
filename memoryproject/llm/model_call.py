"""One logical model call: its HTTP requests, including retries, and its Usage row."""

import asyncio
import logging
import random
import time
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from django.conf import settings
from django.db import Error, IntegrityError

from memoryproject import paths
from memoryproject.core.text import sanitize_text

from .catalog import Model
from .errors import ModelError, ModelUnavailableError, OutputTruncatedError
from .messages import (
    EventStream,
    ImagePart,
    ImageUrlPart,
    ModelRequest,
    ReasoningDelta,
    ReasoningPart,
    StreamFinished,
    TextDelta,
    TokenCounts,
)
from .models import Usage
from .providers import aload_provider
from .providers.base import TokenUsage
from .starter_scheduling import stream_in_background, stream_in_foreground
from .tokens import estimate_prompt_tokens, estimate_tokens, estimate_tool_tokens

logger = logging.getLogger(__name__)

FOREGROUND_PURPOSE = "reply"
REASONING_TOKENS = 2_048
MAX_RETRY_DELAY_SECONDS = 10


@dataclass
class ModelCall:
    model: Model
    request: ModelRequest
    owner_id: int
    purpose: str
    schema: dict[str, Any] | None = None
    cut_off: bool = False
    attempt_usages: list[TokenUsage] = field(default_factory=list)
    token_counts: TokenCounts = field(default_factory=TokenCounts)  # Set by `save_usage`.
    started_at: float = field(default_factory=time.monotonic)

    @property
    def is_background(self) -> bool:
        return self.purpose != FOREGROUND_PURPOSE

    def open_stream(self) -> EventStream:
        self._check_capabilities()
        server = self.model.server
        if not server.is_starter:
            return self._stream_with_retries()
        if self.is_background:
            return stream_in_background(server, self._stream_with_retries, is_resumable=not self.schema)
        return stream_in_foreground(server, self._stream_with_retries())

    def _check_capabilities(self) -> None:
        has_image = any(
            isinstance(part, ImagePart | ImageUrlPart)
            for message in self.request.messages
            for part in message.content_parts
        )
        if has_image and not self.model.supports_images:
            raise ModelError(f"{self.model.name} cannot read images. Choose another model.", code="images_unsupported")
        if self.request.tools and not self.model.supports_tools:
            raise ModelError(f"{self.model.name} cannot use tools. Choose another model.", code="tools_unsupported")

    async def _stream_with_retries(self, prefill: str = "") -> EventStream:
        """Yield the response that continues `prefill`. Retry only until text or a tool call has been yielded."""
        # Reasoning counts against max_tokens. The user sets a reply's limit, so that is raised only on a retry.
        reasoning_tokens = REASONING_TOKENS if self.model.reasons_by_default and self.is_background else 0
        failure_count, has_output = 0, False
        while True:
            # Buffered so that a failed attempt's blocks are never sent back to the model in a tool loop.
            reasoning_parts: list[ReasoningPart] = []
            try:
                async with aclosing(await self._send_request(reasoning_tokens, prefill)) as events:
                    async for event in events:
                        if isinstance(event, TextDelta):
                            if not (text := sanitize_text(event.text)):
                                continue
                            event = event if text == event.text else TextDelta(text)
                        match event:
                            case StreamFinished():
                                self.cut_off = event.cut_off
                            case ReasoningDelta():
                                yield event
                            case ReasoningPart() if not has_output:
                                reasoning_parts.append(event)
                            case _:
                                has_output = True
                                while reasoning_parts:
                                    yield reasoning_parts.pop(0)
                                yield event
            except ModelUnavailableError as error:
                delay_seconds = _compute_retry_delay(error, failure_count)
                if has_output or delay_seconds is None:
                    raise
                failure_count += 1
                await asyncio.sleep(delay_seconds)
                continue
            if has_output or prefill or not self.cut_off:
                yield StreamFinished(self.cut_off)
                return
            if reasoning_tokens:
                raise OutputTruncatedError(
                    f"{self.model.name} used up its length limit before it wrote anything. Raise the limit."
                )
            reasoning_tokens = REASONING_TOKENS

    async def _send_request(self, reasoning_tokens: int, prefill: str) -> EventStream:
        provider = await aload_provider(self.model.server)
        max_tokens = max(self.request.max_tokens + reasoning_tokens - estimate_tokens(prefill), 1)
        request = replace(self.request, max_tokens=min(max_tokens, self.model.max_output_tokens or max_tokens))
        body = provider.build_request_body(self.model, request, self.schema)
        if prefill:
            # Only calls to the starter model are resumed, and llama.cpp continues a trailing assistant message.
            body["messages"].append({"role": "assistant", "content": prefill})
        self.attempt_usages.append(TokenUsage())
        return provider.stream_response(self._get_target_model(), body, self.attempt_usages[-1])

    def _get_target_model(self) -> Model:
        """Route background calls to the second starter server if it is running, so that no reply queues behind one."""
        if self.model.server.is_starter and self.is_background:
            socket_path = paths.get_background_socket(settings.DATA_DIR)
            if socket_path.exists():
                return replace(self.model, server=replace(self.model.server, url=str(socket_path)))
        return self.model

    def save_usage(self, outcome: str) -> None:
        usage = Usage(owner_id=self.owner_id, purpose=self.purpose, model=self.model.name[:200], outcome=outcome)
        usage.milliseconds = round((time.monotonic() - self.started_at) * 1000)
        for attempt in self.attempt_usages:
            if not attempt.is_billed:
                continue
            # An aborted request is billed, but the server never reports its token counts.
            input_tokens = attempt.input_tokens or (
                estimate_prompt_tokens(self.request.messages) + estimate_tool_tokens(self.request.tools)
            )
            output_tokens = attempt.output_tokens or estimate_tokens(attempt.generated_text)
            usage.input_tokens += input_tokens
            usage.output_tokens += output_tokens
            usage.cached_tokens += attempt.cache_read_tokens
            usage.written_tokens += attempt.cache_write_tokens
            usage.cost += attempt.cost or self.model.compute_cost(
                input_tokens, output_tokens, attempt.cache_read_tokens, attempt.cache_write_tokens
            )
        self.token_counts = TokenCounts(usage.input_tokens, usage.cached_tokens, usage.output_tokens)
        try:
            usage.save()
        except IntegrityError:
            pass  # The account was erased during the call.
        except Error:
            logger.exception("Could not save the Usage row of a call to %s", self.model.name)


def _compute_retry_delay(error: ModelUnavailableError, failure_count: int) -> float | None:
    """Return the seconds to wait before the next attempt, or None if the call must fail."""
    if error.timed_out or failure_count >= settings.MODEL_RETRIES:
        return None
    backoff_seconds = 0.5 * 2**failure_count * random.uniform(1, 1.5)
    delay_seconds = backoff_seconds if error.retry_after is None else error.retry_after
    return delay_seconds if delay_seconds <= MAX_RETRY_DELAY_SECONDS else None
