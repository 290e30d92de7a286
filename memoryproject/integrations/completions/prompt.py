"""Converts a request body to a `ModelRequest`, and adds memory without changing the client's cached prefix."""

from collections.abc import Sequence
from dataclasses import replace

from django.conf import settings

from memoryproject.llm.catalog import Model
from memoryproject.llm.messages import (
    ContentPart,
    ImagePart,
    ImageUrlPart,
    ModelRequest,
    PromptMessage,
    TextPart,
    ToolDefinition,
    ToolResultPart,
)
from memoryproject.llm.providers.base import PartialToolCall

from .schema import ChatMessage, CompletionBody, Samplers

# A system message this close to the end is assumed to be a note that moves with each turn.
NOTE_DEPTH = 16


def build_model_request(body: CompletionBody, model: Model) -> ModelRequest:
    max_tokens = body.max_completion_tokens or body.max_tokens
    tools = [
        ToolDefinition(function.name, function.description or "", function.parameters or {"type": "object"})
        for function in (tool.function for tool in body.tools or ())
    ]
    if not model.supports_tools and body.tool_choice in (None, "auto", "none"):
        tools = []  # Open WebUI offers its built-in tools with every turn, whatever the model.
    samplers = body.model_dump(include=set(Samplers.model_fields), exclude_none=True)
    if not tools:
        samplers.pop("parallel_tool_calls", None)
    response_format = body.response_format if body.response_format and body.response_format.type != "text" else None
    return ModelRequest(
        _add_breakpoints([_convert_message(message) for message in body.messages]),
        max_tokens or min(settings.CHAT_REPLY_TOKENS, model.context_tokens // 2),
        samplers,
        body.stop or (),
        tools,
        tool_choice="required" if body.required_tool_name else body.tool_choice or "auto",
        required_tool_name=body.required_tool_name,
        response_format=response_format.model_dump(by_alias=True, exclude_none=True) if response_format else None,
    )


def _convert_message(message: ChatMessage) -> PromptMessage:
    parts: list[ContentPart] = []
    items = message.content or ()
    has_breakpoint = any(item.cache_control for item in items)
    if message.role == "tool":
        parts.append(ToolResultPart(message.tool_call_id or "", message.text))
    # Claude has no `name` field, and chat templates ignore it.
    label = f"{message.name}: " if message.name else ""
    for item in items:
        if item.image_url:
            parts.append(_convert_image(item.image_url.url))
        elif item.text and message.role != "tool":
            parts.append(TextPart(label + item.text))
            label = ""
    for call in message.tool_calls or ():
        parts.append(PartialToolCall(call.id, call.function.name, call.function.arguments).to_part())
    if message.is_system:
        return PromptMessage("system", cache=has_breakpoint, content_parts=parts)
    return PromptMessage("assistant" if message.role == "assistant" else "user", "", has_breakpoint, parts)


def _convert_image(url: str) -> ImagePart | ImageUrlPart:
    if not url.startswith("data:"):
        return ImageUrlPart(url)
    media_type, _, base64_data = url.removeprefix("data:").partition(";base64,")
    return ImagePart(media_type, base64_data)  # type: ignore[arg-type]


def _add_breakpoints(messages: list[PromptMessage]) -> list[PromptMessage]:
    """End a cached prefix after the system prompt, before any moving note, and after the newest user messages."""
    history_start = _find_history_start(messages)
    note_range = range(max(history_start, len(messages) - NOTE_DEPTH), len(messages))
    note_index = next((index for index in note_range if messages[index].role == "system"), 0)
    user_indexes = [index for index, message in enumerate(messages) if message.role == "user"]
    indexes = {history_start - 1, note_index - 1, _find_prompt_index(messages), *user_indexes[-1:]}
    return [message._replace(cache=True) if index in indexes else message for index, message in enumerate(messages)]


def _find_history_start(messages: Sequence[PromptMessage]) -> int:
    return next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))


def _find_prompt_index(messages: Sequence[PromptMessage]) -> int:
    """Return the index of the last user message that is not a tool result, or -1."""
    for index in reversed(range(len(messages))):
        is_tool_result = any(isinstance(part, ToolResultPart) for part in messages[index].content_parts)
        if messages[index].role == "user" and not is_tool_result:
            return index
    return -1


def add_instructions(request: ModelRequest, text: str) -> ModelRequest:
    """Insert `text`, which must be the same in every turn, after the client's system prompt."""
    return _insert_system_messages(request, _find_history_start(request.messages), [text])


def add_memory(request: ModelRequest, texts: Sequence[str]) -> ModelRequest:
    """Insert `texts` after the user's last message. All that precedes them is exactly what the client sent."""
    return _insert_system_messages(request, _find_prompt_index(request.messages) + 1, texts)


def _insert_system_messages(request: ModelRequest, index: int, texts: Sequence[str]) -> ModelRequest:
    new_messages = [PromptMessage("system", text) for text in texts]
    return replace(request, messages=[*request.messages[:index], *new_messages, *request.messages[index:]])
