"""A strict local mock of Claude and of OpenAI-compatible servers. It needs neither pytest nor Django.

with StandIn() as model:                     # or: python -m tests.support.standin PORT [SECONDS_PER_TOKEN]
    subprocess.run(..., env=os.environ | model.env)

model.queue_reply("One", "Two")                         # the next text responses; after them, `model.default`
model.queue_reply("Rain", prompt_contains="title")      # only for a matching prompt
model.queue_output(Facts, {"facts": []})                # the next structured output; after it, a minimal valid one
model.queue_output("Facts", lambda request: ...)        # a function is reused for every matching request
model.queue_tool_calls(("search", {"query": "bees"}))   # for the next request that defines tools
model.queue_tool_calls(..., text="")                    # the same, without using up a queued text
model.default_tool_calls = [("search", {})]             # a model that never stops; see also `ignores_tool_choice`
model.queue_failure("overloaded", times=2, schema_name=Facts)    # see FAILURES
with model.pause_response(after_words=2) as pause:      # the next response pauses until the block exits
    ...; pause.wait(); ...                              # see also pause.release() and pause.wait_for_disconnect()
model.delay = 0.01                                      # seconds per token
model.set_protocol("openai")                            # selects `model.env`; the default is "claude"
model.requests[-1].body, .model, .schema_name, .text, .headers, .usage
"""

from .script import RecordedRequest
from .server import StandIn

__all__ = ["RecordedRequest", "StandIn"]
