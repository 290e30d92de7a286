"""The server side of Claude's Messages API: request validation, response bodies and stream events."""

import hashlib
import json

from .content import REASONING_TEXT, flatten_messages, is_valid_image, is_valid_tool, list_blocks, split_json
from .script import RecordedRequest

MODEL_WITHOUT_EFFORT = "claude-haiku-4-5"
MODELS = ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5", MODEL_WITHOUT_EFFORT]
CONTEXT_TOKENS = 200_000
MAX_TOKENS = 64_000
REQUEST_FIELDS = {"model", "max_tokens", "messages", "system", "stream", "stop_sequences", "output_config", "metadata"}
REQUEST_FIELDS |= {"thinking", "tools", "tool_choice"}
BLOCK_TYPES_BY_ROLE = {
    "system": {"text"},
    "user": {"text", "image", "tool_result"},
    "assistant": {"text", "thinking", "redacted_thinking", "tool_use"},
}
UNSUPPORTED_KEYWORDS = {"minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength", "maxItems", "oneOf"}
STOP_REASONS = {
    None: "end_turn",
    "stop": "stop_sequence",
    "tool_calls": "tool_use",
    "cut_off": "max_tokens",
    "refusal": "refusal",
    "context_exceeded": "model_context_window_exceeded",
    "schema_failed": "schema_enforcement_failed",
}
REDACTED_THINKING_DATA = "cmVkYWN0ZWQ="


def _list_messages(body):
    return [{"role": "system", "content": body.get("system", [])}, *body["messages"]]


def _sign_thinking(text, body, message_count):
    """Bind `text` to the tools, the system prompt and the first `message_count` messages, as current models do."""
    prefix = [body.get("tools"), body.get("system"), body["messages"][:message_count]]
    return hashlib.sha256(json.dumps([text, prefix]).encode()).hexdigest()


def parse_request(body, headers):
    schema = body.get("output_config", {}).get("format", {}).get("schema")
    return RecordedRequest("claude", body, headers, schema, flatten_messages(_list_messages(body)))


def validate_request(request):
    """Yield the message of each 400 error that the real API returns for `request`."""
    body = request.body
    roles = [message["role"] for message in body["messages"]]
    for name in body.keys() - REQUEST_FIELDS:
        yield f"{name}: Extra inputs are not permitted"
    if not 1 <= body.get("max_tokens", 0) <= MAX_TOKENS:
        yield f"max_tokens: must be from 1 to {MAX_TOKENS}"
    if roles[:1] != ["user"]:
        yield "messages: the first message must use the user role"
    if roles[-1:] != ["user"]:
        yield "messages: this model does not support prefill"
    if set(roles) - {"user", "assistant"}:
        yield "messages: unexpected role"
    if not all(message["content"] for message in body["messages"]):
        yield "messages: all messages must have non-empty content"
    if sum(has_breakpoint for _, _, has_breakpoint in request.blocks) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    if not all(text.strip() for text in body.get("stop_sequences", [])):
        yield "stop_sequences: each stop sequence must contain non-whitespace"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: this model does not support forced tool use"
    if not all(is_valid_tool(tool.get("name", ""), tool.get("input_schema", {})) for tool in body.get("tools", [])):
        yield "tools: each tool needs a valid name and an input_schema of type object"
    if request.model == MODEL_WITHOUT_EFFORT and "effort" in body.get("output_config", {}):
        yield "This model does not support the effort parameter"
    if request.schema:
        yield from _validate_schema(request.schema)
    pending_call_ids = []
    if "tool_choice" in body and not body.get("tools"):
        yield "tool_choice: may only be specified while providing tools"
    for index, message in enumerate(_list_messages(body), -1):
        blocks = list_blocks(message["content"])
        for block in blocks:
            yield from _validate_block(message["role"], block)
            if block["type"] == "thinking" and block.get("signature") != _sign_thinking(block["thinking"], body, index):
                yield "Invalid `signature` in `thinking` block"
        if any(block["type"] == "tool_use" for block in blocks) and not body.get("tools"):
            yield "tools: required when messages contain tool_use blocks"
        result_ids = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading_types = {block["type"] for block in blocks[: len(result_ids)]}
        if sorted(result_ids) != sorted(pending_call_ids) or leading_types - {"tool_result"}:
            yield "messages: each tool_use must have a tool_result at the start of the next message"
        pending_call_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]


def _validate_block(role, block):
    if block["type"] not in BLOCK_TYPES_BY_ROLE.get(role, ()):
        yield f"messages: {block['type']} blocks are not permitted in {role} messages"
    if "thinking" in block["type"] and "cache_control" in block:
        yield "thinking.cache_control: Extra inputs are not permitted"
    match block["type"]:
        case "text" if not block["text"].strip():
            yield "messages: text content blocks must contain non-whitespace text"
        case "image" if not is_valid_image(block["source"]["media_type"], block["source"]["data"]):
            yield "image.source.base64: the image does not match the provided media type"
        case "redacted_thinking" if block["data"] != REDACTED_THINKING_DATA:
            yield "Invalid `data` in `redacted_thinking` block"
        case "tool_use" if not isinstance(block["input"], dict):
            yield "tool_use.input: Input should be a valid dictionary"


def _validate_schema(schema):
    for keyword in schema.keys() & UNSUPPORTED_KEYWORDS:
        yield f"output_config.format.schema: {keyword} is not supported"
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        yield "output_config.format.schema: additionalProperties must be false"
    subschemas = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", [])]
    if "items" in schema:
        subschemas.append(schema["items"])
    for subschema in subschemas:
        yield from _validate_schema(subschema)


def build_error(error_type, message, status):
    return {"type": "error", "error": {"type": error_type, "message": message}}


def build_model_list():
    common_fields = {"type": "model", "lifecycle": "active", "created_at": "2026-01-01T00:00:00Z"}
    common_fields |= {"max_input_tokens": CONTEXT_TOKENS, "max_tokens": MAX_TOKENS}
    models = []
    for name in MODELS:
        support = {"image_input": True, "structured_outputs": True, "effort": name != MODEL_WITHOUT_EFFORT}
        capabilities = {feature: {"supported": is_supported} for feature, is_supported in support.items()}
        models.append({"id": name, "display_name": name, "capabilities": capabilities, **common_fields})
    return {"data": models, "has_more": False}


def _build_message(request, output_tokens):
    total_tokens, read_tokens, written_tokens = (request.usage[name] for name in ("input", "cached", "written"))
    usage = {"input_tokens": total_tokens - read_tokens - written_tokens, "output_tokens": output_tokens}
    usage |= {"cache_read_input_tokens": read_tokens or None, "cache_creation_input_tokens": written_tokens or None}
    return {"id": "msg_1", "type": "message", "role": "assistant", "model": request.model, "usage": usage}


def build_response(request, text, finish_cause):
    fields = {"content": [{"type": "text", "text": text}], "stop_reason": STOP_REASONS[finish_cause]}
    return _build_message(request, request.usage["output"]) | fields


def _build_block_events(index, block, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def build_start_events(request, redacts_reasoning):
    if redacts_reasoning:
        thinking_events = _build_block_events(0, {"type": "redacted_thinking", "data": REDACTED_THINKING_DATA})
    else:
        signature = _sign_thinking(REASONING_TEXT, request.body, len(request.body["messages"]))
        thinking_events = _build_block_events(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": REASONING_TEXT},
            {"type": "signature_delta", "signature": signature},
        )
    return [
        {"type": "message_start", "message": _build_message(request, 1) | {"content": [], "stop_reason": None}},
        {"type": "ping"},
        *thinking_events,
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
    ]


def build_text_event(text):
    return {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": text}}


def build_end_events(request, finish_cause, tool_calls):
    events = [{"type": "content_block_stop", "index": 1}]
    for index, (call_id, name, arguments_json) in enumerate(tool_calls, 2):
        # A call without arguments streams only an empty fragment.
        fragments = [""] if arguments_json == json.dumps({}) else ["", *split_json(arguments_json)]
        deltas = [{"type": "input_json_delta", "partial_json": fragment} for fragment in fragments]
        events += _build_block_events(index, {"type": "tool_use", "id": call_id, "name": name, "input": {}}, *deltas)
    usage = {"output_tokens": request.usage["output"]}
    final_delta = {"type": "message_delta", "delta": {"stop_reason": STOP_REASONS[finish_cause]}, "usage": usage}
    return [*events, final_delta, {"type": "message_stop"}]
