"""Provider for the chat completions API of OpenAI, OpenRouter, Ollama, llama.cpp and other compatible servers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import openai
from openai.resources.chat import AsyncCompletions
from openai.types import CompletionUsage
from openai.types.chat.chat_completion_chunk import ChatCompletionChunk, ChoiceDelta

from ..catalog import Model, Server
from ..messages import EventStream, ReasoningDelta, ReasoningPart, StreamEvent, StreamFinished, TextDelta
from . import error_mapping
from .base import PartialToolCall, TokenUsage
from .clients import LIST_MODELS_TIMEOUT_SECONDS, build_timeout, get_client
from .compatible_request import EXTENSION_SAMPLERS, STANDARD_SAMPLERS
from .compatible_request import build_request_body as build_request_body
from .think_tags import ThinkTagParser

# Fields that OpenAI does not define. The SDK takes them in `extra_body`.
EXTENSION_FIELDS = EXTENSION_SAMPLERS | {"return_progress"}
OPTIONAL_FIELDS = STANDARD_SAMPLERS | EXTENSION_SAMPLERS | {"stream_options", "stop", "response_format"}
OPENROUTER_PRICE_KEYS = {
    "input_price": "prompt",
    "output_price": "completion",
    "cache_read_price": "input_cache_read",
    "cache_write_price": "input_cache_write",
}


async def stream_response(model: Model, body: dict[str, Any], usage: TokenUsage) -> EventStream:
    sdk_stream = await _send_request(model.server, body)
    parser = _ChunkParser(usage)
    with error_mapping.translate_errors(model.server, openai):
        async with sdk_stream:
            error_mapping.check_content_type(model.server, sdk_stream.response)
            usage.is_billed = True
            async for chunk in sdk_stream:
                for event in parser.parse_chunk(chunk):
                    yield event
    for event in parser.flush_buffers():
        yield event
    match parser.finish_reason:
        case None | "error":
            raise error_mapping.build_interrupted_error(model.server)
        case "content_filter":
            raise error_mapping.build_declined_error()
        case "length":
            yield StreamFinished(cut_off=True)
        case _:
            for tool_call in parser.tool_calls.values():
                yield tool_call.to_part()
            yield StreamFinished(cut_off=False)


async def _send_request(server: Server, body: dict[str, Any]) -> openai.AsyncStream[ChatCompletionChunk]:
    """Send `body`. Servers do not advertise their optional fields, so resend without any that a 400 names."""
    # The SDK imports its resource classes on first use. This module's import does that outside the event loop.
    completions: AsyncCompletions = (await get_client(server, openai.AsyncOpenAI)).chat.completions
    while True:
        parameters = {key: value for key, value in body.items() if key not in EXTENSION_FIELDS}
        extra_body = {key: value for key, value in body.items() if key in EXTENSION_FIELDS}
        try:
            with error_mapping.translate_errors(server, openai):
                return await completions.create(
                    **parameters, stream=True, extra_body=extra_body, timeout=build_timeout()
                )
        except error_mapping.RequestRejectedError as rejection:
            rejected_fields = rejection.mentioned_names & OPTIONAL_FIELDS & body.keys()
            if "max_completion_tokens" in rejection.mentioned_names and "max_tokens" in body:
                body = body | {"max_completion_tokens": body["max_tokens"]}
                rejected_fields = {"max_tokens"}
            if not rejected_fields:
                raise
            body = {key: value for key, value in body.items() if key not in rejected_fields}


class _ChunkParser:
    """Converts the SDK's chunks, and accumulates the usage, tool calls and finish reason.

    The SDK does not validate chunks, so a required field is None if the server omits it.
    """

    def __init__(self, usage: TokenUsage) -> None:
        self.usage = usage
        self.tool_calls: dict[int | str | None, PartialToolCall] = defaultdict(PartialToolCall)
        self.finish_reason: str | None = None
        self.reasoning_text = ""
        self.tag_parser = ThinkTagParser()

    def parse_chunk(self, chunk: ChatCompletionChunk) -> Iterator[StreamEvent]:
        if chunk.usage:
            self._update_usage(chunk.usage)
        for choice in chunk.choices or []:
            self.finish_reason = self.finish_reason or choice.finish_reason
            if choice.delta:
                yield from self._add_reasoning_parts(self._parse_delta(choice.delta))

    def flush_buffers(self) -> Iterator[StreamEvent]:
        yield from self._add_reasoning_parts(self.tag_parser.flush_buffer())
        if self.reasoning_text:
            yield ReasoningPart(self.reasoning_text)

    def _parse_delta(self, delta: ChoiceDelta) -> Iterator[TextDelta | ReasoningDelta]:
        if delta.refusal:
            self.finish_reason = "content_filter"
        extra_fields = delta.model_extra or {}
        if reasoning := extra_fields.get("reasoning_content") or extra_fields.get("reasoning"):
            self.usage.generated_text += reasoning
            yield ReasoningDelta(reasoning)
        if delta.content:
            self.usage.generated_text += delta.content
            yield from self.tag_parser.feed_delta(delta.content)
        for fragment in delta.tool_calls or []:
            # A server that omits `index` sends each call whole.
            tool_call = self.tool_calls[fragment.id if fragment.index is None else fragment.index]
            tool_call.call_id = fragment.id or tool_call.call_id
            if function := fragment.function:
                tool_call.name = function.name or tool_call.name
                tool_call.arguments_json += function.arguments or ""
                self.usage.generated_text += function.arguments or ""

    def _add_reasoning_parts(self, deltas: Iterable[TextDelta | ReasoningDelta]) -> Iterator[StreamEvent]:
        """Yield `deltas`, inserting the complete reasoning block before the text that follows it."""
        for delta in deltas:
            if isinstance(delta, ReasoningDelta):
                self.reasoning_text += delta.text
            elif self.reasoning_text:
                yield ReasoningPart(self.reasoning_text)
                self.reasoning_text = ""
            yield delta

    def _update_usage(self, reported: CompletionUsage) -> None:
        self.usage.input_tokens = int(reported.prompt_tokens or 0) or None
        self.usage.output_tokens = int(reported.completion_tokens or 0) or None
        if details := reported.prompt_tokens_details:
            self.usage.cache_read_tokens = int(details.cached_tokens or 0)
            self.usage.cache_write_tokens = int(details.cache_write_tokens or 0)
        cost = (reported.model_extra or {}).get("cost")
        if isinstance(cost, int | float) and cost > 0:
            self.usage.cost = Decimal(str(cost))


async def list_models(server: Server) -> list[dict[str, Any]]:
    client = await get_client(server, openai.AsyncOpenAI)
    with error_mapping.translate_errors(server, openai):
        # `models.list` cannot parse the bare array that some servers return, and its type has none of the fields read.
        options: openai.RequestOptions = {"timeout": build_timeout(LIST_MODELS_TIMEOUT_SECONDS)}
        page: Any = await client.get("/models", cast_to=object, options=options)
        entries = page if isinstance(page, list) else page["data"] or []
        return [_parse_model_entry(entry) for entry in entries]


def _parse_model_entry(entry: dict[str, Any]) -> dict[str, Any]:
    # OpenRouter, vLLM, Groq and llama.cpp each use a different key for the context size.
    context_sizes = [entry.get(key) for key in ("context_length", "max_model_len", "context_window")]
    fields = {
        "name": entry["id"],
        "context_tokens": next(filter(None, context_sizes), (entry.get("meta") or {}).get("n_ctx")),
        "max_output_tokens": (entry.get("top_provider") or {}).get("max_completion_tokens"),
        "reported_capabilities": _parse_openrouter_capabilities(entry),
    }
    for field_name, key in OPENROUTER_PRICE_KEYS.items():
        if token_price := (entry.get("pricing") or {}).get(key):
            price = Decimal(str(token_price)) * 1_000_000
            if 0 <= price < 1_000_000:
                fields[field_name] = round(price, 6)
    return fields


def _parse_openrouter_capabilities(entry: dict[str, Any]) -> dict[str, bool]:
    capabilities = {}
    if parameters := entry.get("supported_parameters"):
        capabilities["supports_tools"] = "tools" in parameters
        capabilities["supports_structured_output"] = any(
            name in parameters for name in ("response_format", "structured_outputs")
        )
    if isinstance(architecture := entry.get("architecture"), dict) and architecture.get("input_modalities"):
        capabilities["supports_images"] = "image" in architecture["input_modalities"]
    return capabilities
