"""Decides whether a prompt offers the memory tools, and reserves tokens for them."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from django.conf import settings

from memoryproject.llm.messages import ToolDefinition
from memoryproject.llm.tokens import estimate_tool_tokens
from memoryproject.llm.tool_support import accepts_tools

from ..tools import get_toolbox
from .request import PromptRequest

# With fewer free tokens, the definitions and results would displace most of the history.
MIN_FREE_TOKENS = 2_500
RESULT_RESERVE_RATIO = 0.12


class ToolPlan(NamedTuple):
    definitions: Sequence[ToolDefinition] = ()
    reserved_tokens: int = 0


def plan_tools(request: PromptRequest, free_tokens: int) -> ToolPlan:
    """`free_tokens` is what the card and preset leave. The plan does not depend on the turn, so the cache holds."""
    chat_context = request.chat_context
    if (
        request.is_impersonation
        or not settings.MAX_TOOL_ROUNDS
        or free_tokens < MIN_FREE_TOKENS
        or not request.options.is_enabled_for(chat_context.conversation)
        or not accepts_tools(chat_context.model)
    ):
        return ToolPlan()
    result_tokens = min(int(RESULT_RESERVE_RATIO * free_tokens), settings.MAX_TOOL_RESULT_TOKENS)
    return ToolPlan(get_toolbox().definitions, estimate_definition_tokens() + result_tokens)


@cache
def estimate_definition_tokens() -> int:
    return estimate_tool_tokens(get_toolbox().definitions)
