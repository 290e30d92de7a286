"""The list of tools, and the one function that runs them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from conversations.memory import RetrievalContext
from conversations.tools import ToolOutcome
from memoryproject.core.errors import ApplicationError
from memoryproject.core.prompts import escape_tags
from memoryproject.llm.messages import ToolDefinition
from usermemory.service import SpeakerMemoryService

from . import arguments, reading, writing
from .results import ToolResult, render_result
from .writing import Caller

MAX_ERROR_CHARACTERS = 400


@dataclass(frozen=True)
class Tool:
    name: str
    arguments_model: type[arguments.ToolArguments]
    function: Callable[..., ToolResult]
    is_read_only: bool = True  # If False, `function` also takes the `Caller`.

    @cached_property
    def definition(self) -> ToolDefinition:
        return ToolDefinition(self.name, self.arguments_model.__doc__ or "", self.arguments_model.build_schema())


TOOLS = {
    tool.name: tool
    for tool in [
        Tool("search_memory", arguments.SearchMemory, reading.search_memory),
        Tool("list_conversations", arguments.ListConversations, reading.list_conversations),
        Tool("read_conversation", arguments.ReadConversation, reading.read_conversation),
        Tool("list_facts", arguments.ListFacts, reading.list_facts),
        Tool("read_document", arguments.ReadDocument, reading.read_document),
        Tool("save_memory", arguments.SaveMemory, writing.save_memory, is_read_only=False),
        Tool("forget_memory", arguments.ForgetMemory, writing.forget_memory, is_read_only=False),
    ]
}


def run_tool(
    name: str, raw_arguments: Mapping[str, Any], turn: RetrievalContext, caller: Caller, token_budget: int
) -> ToolOutcome:
    """Run a tool within what the speaker of `turn` may know. A mistake of the model's is an error outcome."""
    if not (tool := TOOLS.get(name)):
        return ToolOutcome(f"There is no such tool. The tools are {', '.join(TOOLS)}.", is_error=True)
    try:
        parsed_arguments = tool.arguments_model.model_validate(raw_arguments)
    except ValidationError as error:
        return ToolOutcome(_describe_validation_error(error), is_error=True)
    memory = SpeakerMemoryService(turn)
    try:
        result = tool.function(memory, parsed_arguments, *([] if tool.is_read_only else [caller]))
    except ApplicationError as error:
        return ToolOutcome(str(error), is_error=True)
    return render_result(result, turn.get_redactor(), token_budget)


def _describe_validation_error(error: ValidationError) -> str:
    problems = [": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors()]
    return escape_tags(f"Invalid arguments. {'; '.join(problems)}."[:MAX_ERROR_CHARACTERS])
