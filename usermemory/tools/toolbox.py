"""The tools as a reply uses them."""

from dataclasses import replace

from conversations.memory import RetrievalContext
from conversations.models import Version
from conversations.tools import ToolOutcome
from memoryproject.llm.messages import ToolCallPart

from .actions import list_turn_requests
from .registry import TOOLS, run_tool
from .saved_facts import save_facts
from .writing import Caller


class MemoryToolbox:
    definitions = [tool.definition for tool in TOOLS.values()]
    save_facts = staticmethod(save_facts)

    def run_call(self, call: ToolCallPart, context: RetrievalContext, reply: Version, token_budget: int) -> ToolOutcome:
        if call.is_malformed:
            return ToolOutcome("Invalid arguments. Expected a JSON object.", is_error=True)
        if call.name == "forget_memory":
            # A search skips the messages in the prompt, but those can be forgotten too, up to the request itself.
            turn_start = min(
                (message.position for message in list_turn_requests(reply.message)), default=context.position
            )
            context = replace(context, window_start=turn_start, position=turn_start)
        return run_tool(call.name, call.arguments, context, Caller(reply), token_budget)


toolbox = MemoryToolbox()
