"""Provider for Claude's Messages API."""

from collections.abc import Iterator
from typing import Any

import anthropic
from anthropic import types
from anthropic.resources import AsyncMessages

from ..catalog import CLAUDE_PRICES, Model, Server
from ..errors import InvalidOutputError
from ..messages import (
    ContentPart,
    EventStream,
    ImagePart,
    ImageUrlPart,
    ModelRequest,
    PromptMessage,
    ReasoningDelta,
    ReasoningPart,
    StreamEvent,
    StreamFinished,
    TextDelta,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from ..structured_output import build_schema_message
from . import error_mapping
from .base import PartialToolCall, TokenUsage
from .clients import LIST_MODELS_TIMEOUT_SECONDS, build_timeout, get_client
from .turns import Block, group_into_turns


def build_request_body(model: Model, request: ModelRequest, schema: dict[str, Any] | None) -> dict[str, Any]:
    output_config: types.OutputConfigParam = {"effort": "low"} if model.supports_effort else {}
    body: dict[str, Any] = {"model": model.name, "max_tokens": request.max_tokens, "output_config": output_config}
    messages = request.messages
    if request.response_format:
        schema = request.response_format.get("json_schema", {}).get("schema") or {"type": "object"}
    if schema and model.supports_structured_output and (enforced_schema := _transform_schema(schema)):
        output_config["format"] = {"type": "json_schema", "schema": enforced_schema}
    elif schema:
        messages = [*messages, build_schema_message(schema)]
    elif stop_sequences := [text for text in request.stop if text.strip()]:
        body["stop_sequences"] = stop_sequences
    if request.tools:
        body["tools"] = [
            types.ToolParam(name=tool.name, description=tool.description, input_schema=tool.parameters_schema)
            for tool in request.tools
        ]
        if request.tool_choice == "none":
            body["tool_choice"] = types.ToolChoiceNoneParam(type="none")
        elif request.tool_choice == "required":
            # Current models reject forced tool use.
            tool = f"the tool {request.required_tool_name}" if request.required_tool_name else "one of the tools"
            messages = [*messages, PromptMessage("system", f"In this turn, you must call {tool}.")]
    turns = [{"role": role, "content": list(_convert_blocks(blocks))} for role, blocks in group_into_turns(messages)]
    if turns[0]["role"] == "system":
        body["system"] = turns.pop(0)["content"]
    return body | {"messages": turns}


def _transform_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Return the form of `schema` that Claude enforces, or None if there is none, as for an object with any keys."""
    try:
        return anthropic.transform_schema(schema) if schema.get("properties") else None
    except ValueError, TypeError, AttributeError, AssertionError:
        return None


def _convert_blocks(blocks: list[Block]) -> Iterator[Any]:
    for _, part, has_breakpoint in blocks:
        if isinstance(part, ReasoningPart):
            # Claude rejects a thinking block that is unsigned or has `cache_control`.
            if part.signature:
                yield _convert_part(part)
        elif has_breakpoint:
            yield {**_convert_part(part), "cache_control": {"type": "ephemeral"}}
        else:
            yield _convert_part(part)


def _convert_part(part: ContentPart) -> types.ContentBlockParam:
    match part:
        case TextPart(text):
            return types.TextBlockParam(type="text", text=text)
        case ImagePart(media_type, base64_data):
            source = types.Base64ImageSourceParam(type="base64", media_type=media_type, data=base64_data)
            return types.ImageBlockParam(type="image", source=source)
        case ImageUrlPart(url):
            return types.ImageBlockParam(type="image", source=types.URLImageSourceParam(type="url", url=url))
        case ReasoningPart() if part.is_redacted:
            return types.RedactedThinkingBlockParam(type="redacted_thinking", data=part.signature)
        case ReasoningPart(text, signature):
            return types.ThinkingBlockParam(type="thinking", thinking=text, signature=signature)
        case ToolCallPart(call_id, name, arguments):
            return types.ToolUseBlockParam(type="tool_use", id=call_id, name=name, input=arguments)
        case ToolResultPart(call_id, text, is_error):
            return types.ToolResultBlockParam(type="tool_result", tool_use_id=call_id, content=text, is_error=is_error)


async def stream_response(model: Model, body: dict[str, Any], usage: TokenUsage) -> EventStream:
    try:
        sdk_stream = await _send_request(model.server, body)
    except error_mapping.RequestRejectedError as rejection:
        # An older model that has no reported capabilities rejects `effort`.
        if "effort" not in rejection.mentioned_names:
            raise
        output_config = {key: value for key, value in body["output_config"].items() if key != "effort"}
        sdk_stream = await _send_request(model.server, body | {"output_config": output_config})
    parser = _EventParser(usage)
    with error_mapping.translate_errors(model.server, anthropic):
        async with sdk_stream:
            error_mapping.check_content_type(model.server, sdk_stream.response)
            usage.is_billed = True
            async for sdk_event in sdk_stream:
                if event := parser.parse_event(sdk_event):
                    yield event
    match parser.stop_reason:
        case None:
            raise error_mapping.build_interrupted_error(model.server)
        case "refusal":
            raise error_mapping.build_declined_error()
        case "schema_enforcement_failed":
            raise InvalidOutputError(f"{model.name} could not keep to the form that was asked for. Try again.")
        case "model_context_window_exceeded":
            raise error_mapping.build_too_long_error()
        case "max_tokens":
            yield StreamFinished(cut_off=True)
        case _:
            for tool_call in parser.tool_calls.values():
                yield tool_call.to_part()
            yield StreamFinished(cut_off=False)


async def _send_request(server: Server, body: dict[str, Any]) -> anthropic.AsyncStream[types.RawMessageStreamEvent]:
    # The SDK imports its resource classes on first use. This module's import does that outside the event loop.
    messages: AsyncMessages = (await get_client(server, anthropic.AsyncAnthropic)).messages
    with error_mapping.translate_errors(server, anthropic):
        return await messages.create(**body, stream=True, timeout=build_timeout())


class _EventParser:
    """Converts the SDK's events, and accumulates the usage, tool calls and stop reason."""

    def __init__(self, usage: TokenUsage) -> None:
        self.usage = usage
        self.tool_calls: dict[int, PartialToolCall] = {}
        self.stop_reason: types.StopReason | None = None
        self.reasoning_text = ""

    def parse_event(self, event: types.RawMessageStreamEvent) -> StreamEvent | None:
        # Matching on `type` ignores unknown events, which the SDK parses as an arbitrary member of the union.
        match event.type:
            case "content_block_delta":
                return self._parse_delta(event.index, event.delta)
            case "content_block_start":
                block = event.content_block
                if block.type == "tool_use":
                    self.tool_calls[event.index] = PartialToolCall(block.id, block.name)
                elif block.type == "redacted_thinking":
                    return ReasoningPart("", block.data, is_redacted=True)
            case "message_start":
                reported, usage = event.message.usage, self.usage
                usage.cache_read_tokens = int(reported.cache_read_input_tokens or 0)
                usage.cache_write_tokens = int(reported.cache_creation_input_tokens or 0)
                usage.input_tokens = int(reported.input_tokens) + usage.cache_read_tokens + usage.cache_write_tokens
            case "message_delta":
                self.stop_reason = event.delta.stop_reason
                self.usage.output_tokens = int(event.usage.output_tokens)
        return None

    def _parse_delta(self, block_index: int, delta: types.RawContentBlockDelta) -> StreamEvent | None:
        match delta.type:
            case "text_delta":
                self.usage.generated_text += delta.text
                return TextDelta(delta.text)
            case "thinking_delta":
                self.usage.generated_text += delta.thinking
                self.reasoning_text += delta.thinking
                return ReasoningDelta(delta.thinking)
            case "signature_delta":
                # The signature is the last delta of a thinking block.
                text, self.reasoning_text = self.reasoning_text, ""
                return ReasoningPart(text, delta.signature)
            case "input_json_delta":
                self.usage.generated_text += delta.partial_json
                self.tool_calls[block_index].arguments_json += delta.partial_json
        return None


async def list_models(server: Server) -> list[dict[str, Any]]:
    client = await get_client(server, anthropic.AsyncAnthropic)
    with error_mapping.translate_errors(server, anthropic):
        page = await client.models.list(limit=1000, timeout=build_timeout(LIST_MODELS_TIMEOUT_SECONDS))
        return [_parse_model_info(model_info) for model_info in page.data if model_info.lifecycle != "retired"]


def _parse_model_info(model_info: types.ModelInfo) -> dict[str, Any]:
    sdk_capabilities: dict[str, types.CapabilitySupport | types.EffortCapability] = {}
    if reported := model_info.capabilities:
        sdk_capabilities = {
            "supports_images": reported.image_input,
            "supports_structured_output": reported.structured_outputs,
            "supports_effort": reported.effort,
        }
    return {
        "name": model_info.id,
        "context_tokens": model_info.max_input_tokens,
        "max_output_tokens": model_info.max_tokens,
        "reported_capabilities": {name: bool(value.supported) for name, value in sdk_capabilities.items() if value},
        **CLAUDE_PRICES.get(model_info.id, {}),
    }
