"""The body of a chat completion request, and its validation."""

import re
from typing import Annotated, Any, Literal

from django.conf import settings
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from .errors import InvalidRequestError

_DATA_URL_PATTERN = re.compile(r"data:(image/(?:jpeg|png|gif|webp));base64,([A-Za-z0-9+/]+={0,2})")

type Name = Annotated[str, Field(min_length=1, max_length=200)]
type FunctionName = Annotated[str, Field(pattern=r"^[\w.:-]{1,128}$")]


class _StrictModel(BaseModel):
    model_config = ConfigDict(strict=True)


class ImageUrl(_StrictModel):
    url: str

    @field_validator("url")
    @classmethod
    def check_url(cls, url: str) -> str:
        if not (url.startswith("https://") or _DATA_URL_PATTERN.fullmatch(url)):
            raise ValueError("expected an https address, or a base64 data address of a JPEG, PNG, GIF or WebP image")
        return url


class ContentItem(_StrictModel):
    type: Literal["text", "image_url", "refusal"]
    text: str | None = None
    image_url: ImageUrl | None = None
    cache_control: dict[str, Any] | None = None


class FunctionCall(_StrictModel):
    name: FunctionName
    arguments: str


class ToolCall(_StrictModel):
    id: Name
    function: FunctionCall


def _wrap_text(content: Any) -> Any:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list | None):
        raise ValueError("expected a string or a list of content parts")
    return content


class ChatMessage(_StrictModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[ContentItem] | None, BeforeValidator(_wrap_text)] = None
    name: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: Name | None = None

    @property
    def text(self) -> str:
        return "\n".join(item.text for item in self.content or () if item.text)

    @property
    def has_image(self) -> bool:
        return any(item.image_url for item in self.content or ())

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")


class FunctionDefinition(_StrictModel):
    name: FunctionName
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(_StrictModel):
    type: Literal["function"]
    function: FunctionDefinition


class JsonSchemaFormat(_StrictModel):
    name: Name
    description: str | None = None
    json_schema: dict[str, Any] = Field(alias="schema")
    strict: bool | None = None


class ResponseFormat(_StrictModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaFormat | None = None


class StreamOptions(_StrictModel):
    include_usage: bool | None = None


class Samplers(_StrictModel):
    """The fields that go to the model's server unchanged, if it accepts them."""

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    seed: int | None = None
    logit_bias: dict[str, float] | None = None
    reasoning_effort: Name | None = None
    parallel_tool_calls: bool | None = None
    top_k: int | None = None
    top_a: float | None = None
    min_p: float | None = None
    typical_p: float | None = None
    repetition_penalty: float | None = None
    repeat_penalty: float | None = None


class CompletionBody(Samplers):
    """Unknown fields are ignored, because clients add their own."""

    model: Annotated[str, Field(min_length=1, max_length=300)]
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: Annotated[list[str] | None, BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop)] = None
    tools: list[Tool] | None = None
    tool_choice: Any = None
    response_format: ResponseFormat | None = None
    # The header X-Memory-Character, for a name that a client cannot put in a header.
    memory_character: str | None = None
    user_id: str | None = None

    @property
    def choice_count(self) -> int:
        return self.n or 1

    @property
    def required_tool_name(self) -> str:
        match self.tool_choice:
            case {"type": "function", "function": {"name": str(name)}}:
                return name
        return ""


def parse_body(data: Any) -> CompletionBody:
    """Validate `data`. Raise `InvalidRequestError` with the path of the first invalid field."""
    if not isinstance(data, dict):
        raise InvalidRequestError(None, "The request body must be a JSON object.")
    if isinstance(messages := data.get("messages"), list) and len(messages) > settings.MAX_COMPLETION_MESSAGES:
        raise InvalidRequestError("messages", f"has more than the limit of {settings.MAX_COMPLETION_MESSAGES:,} items")
    for name in ("functions", "logprobs", "audio"):
        if data.get(name):
            raise InvalidRequestError(name, "is not supported by this server")
    try:
        body = CompletionBody.model_validate(data)
    except ValidationError as error:
        detail = error.errors(include_input=False)[0]
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in detail["loc"])
        raise InvalidRequestError(path.lstrip("."), detail["msg"].removeprefix("Value error, ")) from None
    _check_options(body)
    for index, message in enumerate(body.messages):
        _check_content(message, f"messages[{index}].content")
    _check_tool_results(body.messages)
    return body


def _check_options(body: CompletionBody) -> None:
    if body.choice_count > settings.MAX_COMPLETION_CHOICES:
        raise InvalidRequestError("n", f"is {body.n}, and the limit is {settings.MAX_COMPLETION_CHOICES}")
    tool_names = [tool.function.name for tool in body.tools or ()]
    is_valid_choice = body.tool_choice in (None, "auto", "none") or (body.tool_choice == "required" and tool_names)
    if not is_valid_choice and body.required_tool_name not in tool_names:
        raise InvalidRequestError("tool_choice", "expected auto, none, or with `tools`, required or one of them")
    if body.response_format and body.response_format.type == "json_schema" and not body.response_format.json_schema:
        raise InvalidRequestError("response_format.json_schema", "is required with the type json_schema")


def _check_content(message: ChatMessage, path: str) -> None:
    if message.content is None and message.role != "assistant":
        raise InvalidRequestError(path, f"is required for the role {message.role}")
    for index, item in enumerate(message.content or ()):
        if item.type != "refusal" and getattr(item, item.type) is None:
            raise InvalidRequestError(f"{path}[{index}].{item.type}", f"is required with the type {item.type}")
        if item.image_url and message.role not in ("user", "tool"):
            raise InvalidRequestError(f"{path}[{index}]", f"an image is not allowed for the role {message.role}")
    if message.role == "user" and len(message.text) > settings.MAX_MESSAGE_CHARACTERS:
        limit = settings.MAX_MESSAGE_CHARACTERS
        raise InvalidRequestError(path, f"has {len(message.text):,} characters, and the limit is {limit:,}", 413)


def _check_tool_results(messages: list[ChatMessage]) -> None:
    """Check that each tool call is answered before the next user or assistant message, and that nothing else is."""
    pending_ids: set[str | None] = set()
    calls_path = ""
    for index, message in enumerate(messages):
        if message.role == "tool":
            if message.tool_call_id not in pending_ids:
                raise InvalidRequestError(f"messages[{index}].tool_call_id", "must be the id of a preceding tool call")
            pending_ids.remove(message.tool_call_id)
        elif pending_ids and not message.is_system:
            break
        elif message.tool_calls:
            calls_path = f"messages[{index}].tool_calls"
            if message.role != "assistant":
                raise InvalidRequestError(calls_path, f"is not allowed for the role {message.role}")
            pending_ids = {call.id for call in message.tool_calls}
    if pending_ids:
        raise InvalidRequestError(calls_path, "each call must be followed by a message with the role tool")
