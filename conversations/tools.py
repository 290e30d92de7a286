"""The interface between replies and the model's memory tools. `settings.MEMORY_TOOLBOX` names its implementation."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from django.conf import settings
from django.utils.module_loading import import_string

from memoryproject.llm.messages import ToolCallPart, ToolDefinition

from .memory import RetrievalContext
from .models import ToolStatus, Version
from .provenance.replies import PromptSources


@dataclass(frozen=True)
class ToolOutcome:
    text: str  # Ready for the model: redacted, with untrusted text escaped.
    is_error: bool = False
    result_count: int = 0
    memories: Mapping[tuple[str, int], str] = field(default_factory=dict)  # The quoted texts, by source name and ref.
    message_ids: Mapping[tuple[str, int], int] = field(default_factory=dict)  # For those that quote one message.
    pending_fact: str = ""  # A fact that is stored when the reply ends.


@dataclass(frozen=True)
class ToolStep:
    """The state of one tool call. `arguments` may repeat text that is later deleted, so it is never stored."""

    index: int
    name: str
    arguments: Mapping[str, Any]
    status: ToolStatus = ToolStatus.RUNNING
    result_count: int = 0

    def build_record(self) -> dict[str, Any]:
        return {"name": self.name, "status": self.status.value, "result_count": self.result_count}


class Toolbox(Protocol):
    definitions: Sequence[ToolDefinition]

    def run_call(self, call: ToolCallPart, context: RetrievalContext, reply: Version, token_budget: int) -> ToolOutcome:
        """Run `call` for the speaker of `context`, with a result of at most `token_budget` tokens. Runs in a thread."""

    def save_facts(
        self, reply: Version, contents: Sequence[str], sources: PromptSources
    ) -> AbstractContextManager[None]:
        """Wrap the block that ends `reply`, and store each of `contents` in the same transaction."""


def get_toolbox() -> Toolbox:
    return import_string(settings.MEMORY_TOOLBOX)
