"""The server side of the chat completions API, with a chat template that requires alternating turns."""

import re

from .content import REASONING_TEXT, flatten_messages, is_valid_image, is_valid_tool, list_blocks, split_json
from .script import RecordedRequest

MODELS = ["stand-in"]
CONTEXT_TOKENS = 200_000
FINISH_REASONS = {
    "cut_off": "length",
    "context_exceeded": "length",
    "refusal": "content_filter",
    "tool_calls": "tool_calls",
}


def parse_request(body, headers):
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    return RecordedRequest("openai", body, headers, schema, flatten_messages(body["messages"]))


def validate_request(request):
    """Yield the message of each 400 error that a strict server returns for `request`."""
    messages = request.body["messages"]
    roles = "".join(f"{message['role']} " for message in messages)
    if not re.fullmatch(r"(system )?user (assistant (user |(tool )+(user )?))*(assistant )?", roles):
        yield "Conversation roles must alternate user/assistant/user/assistant"
    for tool in request.body.get("tools", []):
        function = tool.get("function", {})
        if tool.get("type") != "function" or not is_valid_tool(
            function.get("name", ""), function.get("parameters", {})
        ):
            yield "tools: each tool must be a function with a valid name and parameters of type object"
    if "tool_choice" in request.body and not request.body.get("tools"):
        yield "'tool_choice' is only allowed when 'tools' are specified"
    pending_call_ids = set()
    for message in messages:
        for block in list_blocks(message.get("content")):
            if block["type"] != "text" and not _is_valid_image_block(message["role"], block):
                yield "Invalid content: only text is allowed, and base64 image URLs in messages with role 'user'"
        if message["role"] == "tool":
            if message["tool_call_id"] not in pending_call_ids:
                yield "A message with role 'tool' must be a response to a preceding message with 'tool_calls'"
            pending_call_ids.discard(message["tool_call_id"])
            continue
        if pending_call_ids:
            break
        tool_calls = message.get("tool_calls", [])
        if not all(isinstance(tool_call["function"]["arguments"], str) for tool_call in tool_calls):
            yield "tool_calls.function.arguments: expected a string"
        pending_call_ids = {tool_call["id"] for tool_call in tool_calls}
    if pending_call_ids:
        yield "A message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'"


def _is_valid_image_block(role, block):
    match = re.fullmatch(r"data:(.+);base64,(.+)", block.get("image_url", {}).get("url", ""))
    return role == "user" and block["type"] == "image_url" and match and is_valid_image(*match.groups())


def build_error(error_type, message, status):
    return {"error": {"type": error_type, "message": message, "code": status}}


def build_model_list():
    return {"object": "list", "data": [{"id": name, "object": "model"} for name in MODELS]}


def _build_usage(request):
    usage = request.usage
    details = {"cached_tokens": usage["cached"], "cache_write_tokens": usage["written"]}
    return {"prompt_tokens": usage["input"], "completion_tokens": usage["output"], "prompt_tokens_details": details}


def _build_chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": MODELS[0], "choices": [choice]}


def build_response(request, text, finish_cause):
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "finish_reason": FINISH_REASONS.get(finish_cause, "stop")}
    usage = _build_usage(request)
    return {"id": "1", "object": "chat.completion", "model": request.model, "choices": [choice], "usage": usage}


def build_start_events(request, redacts_reasoning):
    role_chunk = _build_chunk({"role": "assistant", "content": None})
    return [role_chunk] if redacts_reasoning else [role_chunk, _build_chunk({"reasoning_content": REASONING_TEXT})]


def build_text_event(text):
    return _build_chunk({"content": text})


def build_end_events(request, finish_cause, tool_calls):
    fragments = []
    for index, (call_id, name, arguments_json) in enumerate(tool_calls):
        fragments.append({"index": index, "id": call_id, "type": "function", "function": {"name": name}})
        fragments += [{"index": index, "function": {"arguments": text}} for text in split_json(arguments_json)]
    events = [_build_chunk({"tool_calls": [fragment]}) for fragment in fragments]
    events.append(_build_chunk({}, FINISH_REASONS.get(finish_cause, "stop")))
    if request.body.get("stream_options", {}).get("include_usage"):
        events.append({"choices": [], "usage": _build_usage(request)})
    return [*events, "[DONE]"]
