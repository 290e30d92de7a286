"""The interface that each provider module implements, and the types that they share."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from django.utils.crypto import get_random_string

from memoryproject.core.errors import ApplicationError
from memoryproject.core.text import load_json

from ..catalog import Model, Server
from ..messages import EventStream, ModelRequest, ToolCallPart


@dataclass
class TokenUsage:
    """The usage of one HTTP request. The provider updates it as the response arrives."""

    is_billed: bool = False
    input_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int | None = None
    cost: Decimal | None = None
    # All output, including reasoning and tool arguments. Used for an estimate if `output_tokens` is never reported.
    generated_text: str = ""


@dataclass
class PartialToolCall:
    call_id: str = ""
    name: str = ""
    arguments_json: str = ""

    def to_part(self) -> ToolCallPart:
        try:
            arguments = load_json(self.arguments_json or "{}", "The tool call")
        except ApplicationError:
            arguments = None
        # Some local servers send no id. Mistral's chat template requires nine alphanumeric characters.
        call_id = self.call_id or get_random_string(9)
        if isinstance(arguments, dict):
            return ToolCallPart(call_id, self.name, arguments)
        return ToolCallPart(call_id, self.name, {}, is_malformed=True)


class Provider(Protocol):
    def build_request_body(
        self, model: Model, request: ModelRequest, schema: dict[str, Any] | None
    ) -> dict[str, Any]: ...

    def stream_response(self, model: Model, body: dict[str, Any], usage: TokenUsage) -> EventStream:
        """Send `body` and yield the events. Tool calls come last, and are omitted from truncated output."""

    async def list_models(self, server: Server) -> list[dict[str, Any]]:
        """Return the ListedModel fields of each model. A field that `server` does not report is absent or None."""
