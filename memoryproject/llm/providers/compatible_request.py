"""Request bodies for the chat completions API."""

import json
import re
from collections.abc import Iterator
from typing import Any

from openai.types import chat

from ..catalog import OPENAI_URL, Model, Server, ServerKind
from ..messages import (
    ImagePart,
    ImageUrlPart,
    ModelRequest,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolDefinition,
    ToolResultPart,
)
from ..structured_output import build_schema_message
from ..tokens import estimate_prompt_tokens
from .error_mapping import build_too_long_error
from .turns import Block, group_into_turns

STANDARD_SAMPLERS = {"temperature", "top_p", "frequency_penalty", "presence_penalty", "seed", "logit_bias"}
STANDARD_SAMPLERS |= {"reasoning_effort", "parallel_tool_calls"}
EXTENSION_SAMPLERS = {"top_k", "top_a", "min_p", "typical_p", "repetition_penalty", "repeat_penalty"}


def build_request_body(model: Model, request: ModelRequest, schema: dict[str, Any] | None) -> dict[str, Any]:
    server, messages = model.server, request.messages
    if server.kind == ServerKind.OLLAMA and estimate_prompt_tokens(messages) > model.context_tokens:
        # Ollama would silently truncate the start of the prompt.
        raise build_too_long_error()
    body: dict[str, Any] = {"model": model.name, "stream_options": {"include_usage": True}}
    body["max_completion_tokens" if server.url == OPENAI_URL else "max_tokens"] = request.max_tokens
    if server.is_starter:
        # llama.cpp detects a client disconnect only when it writes to the socket.
        body["return_progress"] = True
    if schema:
        if model.supports_structured_output:
            name = re.sub(r"[^\w-]", "_", schema.get("title", "Answer"), flags=re.ASCII)[:64]
            json_schema = {"name": name, "schema": schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        # Local servers enforce a schema without adding it to the prompt.
        with_schema = [*messages, build_schema_message(schema)]
        if model.reads_markup and estimate_prompt_tokens(with_schema) + request.max_tokens <= model.context_tokens:
            messages = with_schema
    elif stop_sequences := [text for text in request.stop if text]:
        body["stop"] = stop_sequences
    if request.tools:
        body["tools"] = [_convert_tool(tool) for tool in request.tools]
        if request.required_tool_name:
            body["tool_choice"] = {"type": "function", "function": {"name": request.required_tool_name}}
        elif request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
    if request.response_format:
        body["response_format"] = request.response_format
    # OpenRouter forwards breakpoints to Claude. Other servers cache by prefix.
    sends_breakpoints = server.kind == ServerKind.OPENROUTER and "claude" in model.name
    body["messages"] = [
        message
        for role, blocks in group_into_turns(messages)
        for message in _convert_turn(role, blocks, sends_breakpoints)
    ]
    return body | _select_samplers(server, request)


def _convert_tool(tool: ToolDefinition) -> chat.ChatCompletionFunctionToolParam:
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters_schema},
    }


def _convert_turn(role: str, blocks: list[Block], sends_breakpoints: bool) -> Iterator[Any]:
    """Yield one `tool` message for each tool result, then one `role` message with the other blocks, if any."""
    content: list[Any] = []
    extra_fields: dict[str, Any] = {}
    for _, part, has_breakpoint in blocks:
        cache_fields = {"cache_control": {"type": "ephemeral"}} if has_breakpoint and sends_breakpoints else {}
        match part:
            case TextPart(text):
                content.append({"type": "text", "text": escape_control_tokens(text), **cache_fields})
            case ImagePart(media_type, base64_data):
                image_url = {"url": f"data:{media_type};base64,{base64_data}"}
                content.append({"type": "image_url", "image_url": image_url, **cache_fields})
            case ImageUrlPart(url):
                content.append({"type": "image_url", "image_url": {"url": url}, **cache_fields})
            case ReasoningPart(text) if not part.signature:
                extra_fields["reasoning_content"] = extra_fields.get("reasoning_content", "") + text
            case ToolCallPart(call_id, name, arguments):
                arguments_json = escape_control_tokens(json.dumps(arguments, ensure_ascii=False))
                tool_call = chat.ChatCompletionMessageFunctionToolCallParam(
                    id=call_id, type="function", function={"name": name, "arguments": arguments_json}
                )
                extra_fields.setdefault("tool_calls", []).append(tool_call)
            case ToolResultPart(call_id, text, is_error):
                # The protocol has no error flag.
                result_text = escape_control_tokens(f"Error: {text}" if is_error else text)
                yield chat.ChatCompletionToolMessageParam(role="tool", tool_call_id=call_id, content=result_text)
    if content and (sends_breakpoints or any(item["type"] == "image_url" for item in content)):
        yield {"role": role, "content": content, **extra_fields}
    elif content or role == "assistant":
        # Some servers accept only string content.
        yield {"role": role, "content": "\n\n".join(item["text"] for item in content), **extra_fields}


def escape_control_tokens(text: str) -> str:
    """Insert a zero-width space into markers such as <|im_end|>, which local servers parse as control tokens."""
    return re.sub(r"<(?=[|｜][^\s<>]{1,40}[|｜]>)", "<\u200b", text)


def _select_samplers(server: Server, request: ModelRequest) -> dict[str, Any]:
    is_standard_only = server.kind == ServerKind.OLLAMA or server.url == OPENAI_URL
    accepted = STANDARD_SAMPLERS if is_standard_only else STANDARD_SAMPLERS | EXTENSION_SAMPLERS
    samplers = {name: value for name, value in request.samplers.items() if name in accepted and value is not None}
    if "repetition_penalty" in samplers and server.kind != ServerKind.OPENROUTER:
        # llama.cpp calls this sampler `repeat_penalty`.
        samplers.setdefault("repeat_penalty", samplers["repetition_penalty"])
    return samplers
