"""Provider-independent request, content part and stream event types. Each union is discriminated by `kind`."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Discriminator


@dataclass(frozen=True)
class TextPart:
    text: str
    kind: Literal["text"] = "text"


@dataclass(frozen=True)
class ImagePart:
    media_type: Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
    base64_data: str = field(repr=False)
    kind: Literal["image"] = "image"


@dataclass(frozen=True)
class ImageUrlPart:
    """An image that the model's server fetches. This server never does."""

    url: str
    kind: Literal["image_url"] = "image_url"


@dataclass(frozen=True)
class ReasoningPart:
    """A complete reasoning block. Send it back unchanged within a tool loop, and never in a later turn.

    Only Claude sets `signature`. If `is_redacted`, `text` is empty and `signature` holds the encrypted block.
    """

    text: str
    signature: str = ""
    is_redacted: bool = False
    kind: Literal["reasoning"] = "reasoning"


@dataclass(frozen=True)
class ToolCallPart:
    """If `is_malformed`, the model's arguments were not a JSON object, and `arguments` is empty."""

    call_id: str
    name: str
    arguments: dict[str, Any]
    is_malformed: bool = False
    kind: Literal["tool_call"] = "tool_call"


@dataclass(frozen=True)
class ToolResultPart:
    """The result of the call `call_id`. It belongs in a user message of the turn that follows the call."""

    call_id: str
    text: str
    is_error: bool = False
    kind: Literal["tool_result"] = "tool_result"


@dataclass(frozen=True)
class TextDelta:
    text: str
    kind: Literal["text_delta"] = "text_delta"


@dataclass(frozen=True)
class ReasoningDelta:
    text: str
    kind: Literal["reasoning_delta"] = "reasoning_delta"


class TokenCounts(NamedTuple):
    """The tokens of a call, as its Usage row has them. `input_tokens` includes `cached_tokens`."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class StreamFinished:
    """The last event of a successful stream. `cut_off` is True if the output reached `max_tokens`."""

    cut_off: bool
    token_counts: TokenCounts = field(default=TokenCounts(), compare=False)
    kind: Literal["finish"] = "finish"


type ContentPart = Annotated[
    TextPart | ImagePart | ImageUrlPart | ReasoningPart | ToolCallPart | ToolResultPart, Discriminator("kind")
]
# Images and tool results are input only: neither protocol streams them.
type StreamEvent = Annotated[
    TextDelta | ReasoningDelta | ReasoningPart | ToolCallPart | StreamFinished, Discriminator("kind")
]
type EventStream = AsyncGenerator[StreamEvent]


class PromptMessage(NamedTuple):
    """One prompt message: `content_parts` followed by `text`. `cache` sets a cache breakpoint after it."""

    role: Literal["system", "user", "assistant"]
    text: str = ""
    cache: bool = False
    content_parts: Sequence[ContentPart] = ()


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str
    parameters_schema: dict[str, Any]


@dataclass(frozen=True)
class ModelRequest:
    """The messages' roles may be in any order. Each provider omits the `samplers` that its server does not accept."""

    messages: Sequence[PromptMessage]
    max_tokens: int
    samplers: Mapping[str, Any] = field(default_factory=dict)
    stop: Sequence[str] = ()
    tools: Sequence[ToolDefinition] = ()
    # With "none", the model must answer in text. `tools` is still sent, because it starts the cached prefix.
    tool_choice: Literal["auto", "none", "required"] = "auto"
    required_tool_name: str = ""  # With "required", the tool to call. Empty means any.
    response_format: Mapping[str, Any] | None = None  # A client's own, in OpenAI's shape. The output is not validated.


@dataclass(frozen=True)
class Completion:
    """A whole response. In a tool loop, send `content_parts` back as the assistant message."""

    content_parts: Sequence[ContentPart]
    cut_off: bool

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content_parts if isinstance(part, TextPart))
