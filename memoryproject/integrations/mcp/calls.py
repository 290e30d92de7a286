"""Runs a memory tool within the scopes and the binding of a token."""

import logging
from collections.abc import Mapping
from typing import Any

from django.conf import settings

from conversations.prompt.memory_context import build_unstored_turn
from conversations.tools import ToolOutcome
from memoryproject.accounts.models import Scope, Token
from memoryproject.core.errors import ApplicationError
from memoryproject.core.outages import diagnose_outage
from memoryproject.llm.limits import consume_tool_call_quota
from usermemory.tools.registry import TOOLS, Tool, run_tool
from usermemory.tools.writing import Caller

logger = logging.getLogger(__name__)


def list_permitted_tools(token: Token) -> list[Tool]:
    return [tool for tool in TOOLS.values() if token.has_scope(_get_required_scope(tool))]


def run_token_call(token: Token, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
    """Run the tool as the token's character, or else the assistant, would in a new chat of the token's project."""
    if name in TOOLS and not token.has_scope(scope := _get_required_scope(TOOLS[name])):
        return ToolOutcome(f"{name} requires a token with the scope {scope}.", is_error=True)
    if not settings.MEMORY_ENABLED:
        return ToolOutcome("Memory is turned off on this server.", is_error=True)
    try:
        consume_tool_call_quota(token.owner_id)
        turn = build_unstored_turn(token.owner, token.project, token.character)
        caller = Caller(client=token.name, can_read=token.has_scope(Scope.MEMORY_READ))
        return run_tool(name, arguments, turn, caller, settings.MAX_TOOL_RESULT_TOKENS)
    except ApplicationError as error:
        return ToolOutcome(str(error), is_error=True)
    except Exception as error:
        # The `mcp` package could send the exception's text to the client.
        logger.exception("A tool call with token %s failed", token.pk)
        return ToolOutcome(str(diagnose_outage(error) or "The server failed. Try again."), is_error=True)


def _get_required_scope(tool: Tool) -> Scope:
    return Scope.MEMORY_READ if tool.is_read_only else Scope.MEMORY_WRITE
