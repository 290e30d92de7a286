"""The responses that a test queues on the stand-in, and the record of each request."""

import json
import threading
from dataclasses import dataclass, field
from itertools import count

# Each value is (status, Claude's error type, message).
HTTP_FAILURES = {
    "bad_request": (400, "invalid_request_error", "The request is not valid"),
    "too_long": (400, "invalid_request_error", "prompt is too long: it exceeds the maximum context length"),
    "no_credit": (400, "invalid_request_error", "Your credit balance is too low"),
    "bad_key": (401, "authentication_error", "invalid x-api-key"),
    "no_model": (404, "not_found_error", "model not found"),
    "rate_limit": (429, "rate_limit_error", "Rate limit reached"),
    "long_rate_limit": (429, "rate_limit_error", "Rate limit reached"),
    "server_error": (500, "api_error", "Internal server error"),
    "overloaded": (529, "overloaded_error", "Overloaded"),
    "redirect": (307, "api_error", "Moved"),
}
# These occur after half of the response's words.
STREAM_FAILURES = {"error_event", "ends_early", "disconnect", "cut_off", "refusal", "context_exceeded", "schema_failed"}
# "garbage" is text that matches no schema, "not_json" is a malformed event, and "web_page" is HTML with status 200.
FAILURES = {*HTTP_FAILURES, *STREAM_FAILURES, "garbage", "not_json", "web_page", "empty", "only_thinking"}
FAILURES_BY_STATUS = {"401": "bad_key", "429": "rate_limit", "500": "server_error", "529": "overloaded"}
TIMEOUT_SECONDS = 30


@dataclass
class RecordedRequest:
    protocol: str
    body: dict
    headers: dict
    schema: dict | None
    # (role, text, has_breakpoint) for each block of the prompt, in order.
    blocks: list
    usage: dict = field(default_factory=dict)
    # `time.perf_counter()` values.
    received_at: float = 0
    response_started_at: float = 0

    @property
    def model(self):
        return self.body["model"]

    @property
    def schema_name(self):
        return self.schema.get("title") if self.schema else None

    @property
    def text(self):
        return "\n\n".join(text for _, text, _ in self.blocks)


class ResponsePause:
    def __init__(self, word_index):
        self.word_index = word_index
        self.reached, self.released, self.disconnected = threading.Event(), threading.Event(), threading.Event()

    def wait(self):
        assert self.reached.wait(TIMEOUT_SECONDS), f"No response reached the pause within {TIMEOUT_SECONDS} s."

    def wait_for_disconnect(self):
        assert self.disconnected.wait(TIMEOUT_SECONDS), f"The client did not disconnect within {TIMEOUT_SECONDS} s."

    def release(self):
        self.released.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()


@dataclass
class QueueEntry:
    value: object
    schema_title: str | None = None
    substring: str = ""
    matches_any_schema: bool = False
    is_reusable: bool = False

    def matches_request(self, request):
        matches_schema = self.matches_any_schema or self.schema_title == request.schema_name
        return matches_schema and (not self.substring or self.substring in request.text)


class Script:
    def __init__(self):
        self._lock = threading.Lock()
        self._all_pauses = []
        self.reset()

    def reset(self):
        for pause in self._all_pauses:
            pause.release()
        self._responses, self._tool_calls, self._failures, self._pauses, self._all_pauses = [], [], [], [], []
        self._call_numbers = count(1)
        self.requests = []
        self.default = "This is the stand-in's answer."
        self.delay = 0
        self.redacts_reasoning = False
        # (name, arguments) calls that end every response to a request with tools, once the queued calls are used.
        self.default_tool_calls = []
        self.ignores_tool_choice = False

    def queue_reply(self, *texts, prompt_contains=""):
        """Queue one text response for each of `texts`. An item may be a function from the request to a text."""
        self._responses += [QueueEntry(text, substring=prompt_contains) for text in texts]

    def queue_output(self, schema_name, *values, prompt_contains=""):
        """Queue structured outputs: pydantic objects, plain data or raw text.

        A function of the request is reused for every match, and replaces an earlier function with the same filter.
        """
        title = _get_schema_title(schema_name)
        with self._lock:
            if any(map(callable, values)):
                self._responses = [
                    entry
                    for entry in self._responses
                    if (entry.is_reusable, entry.schema_title, entry.substring) != (True, title, prompt_contains)
                ]
            self._responses += [
                QueueEntry(value, title, prompt_contains, is_reusable=callable(value)) for value in values
            ]
            self._responses.sort(key=lambda entry: entry.is_reusable)

    def queue_tool_calls(self, *tool_calls, text=None):
        """End the next response to a request that defines tools with these (name, dict or raw JSON) calls.

        `text` precedes the calls. If it is None, the response takes the next queued or default text.
        """
        self._tool_calls.append(QueueEntry((text, self._encode_tool_calls(tool_calls))))

    def _encode_tool_calls(self, tool_calls):
        encoded_calls = []
        for name, arguments in tool_calls:
            arguments_json = arguments if isinstance(arguments, str) else json.dumps(arguments)
            encoded_calls.append((f"call_{next(self._call_numbers)}", name, arguments_json))
        return encoded_calls

    def queue_failure(self, kind="overloaded", times=1, schema_name=None, prompt_contains=""):
        kind = FAILURES_BY_STATUS.get(str(kind), kind)
        assert kind in FAILURES, f"kind must be one of {sorted(FAILURES)}, got {kind!r}."
        self._failures += [
            QueueEntry(kind, _get_schema_title(schema_name), prompt_contains, matches_any_schema=not schema_name)
        ] * times

    def pause_response(self, after_words=1, schema_name=None, prompt_contains=""):
        pause = ResponsePause(after_words)
        self._all_pauses.append(pause)
        self._pauses.append(
            QueueEntry(pause, _get_schema_title(schema_name), prompt_contains, matches_any_schema=not schema_name)
        )
        return pause

    def pop_failure(self, request):
        return self._pop_match(self._failures, request)

    def pop_pause(self, request):
        return self._pop_match(self._pauses, request)

    def pop_tool_calls(self, request):
        """Return the text that precedes the calls, or None if it is not scripted, and the calls."""
        is_disabled = request.body.get("tool_choice") in ("none", {"type": "none"}) and not self.ignores_tool_choice
        if is_disabled or not request.body.get("tools"):
            return None, []
        default_calls = self._encode_tool_calls(self.default_tool_calls)
        return self._pop_match(self._tool_calls, request) or ("" if default_calls else None, default_calls)

    def pop_text(self, request):
        value = self._pop_match(self._responses, request)
        if value is None:
            value = build_minimal_value(request.schema, request.schema) if request.schema else self.default
        if callable(value):
            value = value(request)
        if hasattr(value, "model_dump_json"):
            return value.model_dump_json(by_alias=True)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def _pop_match(self, entries, request):
        with self._lock:
            for index, entry in enumerate(entries):
                if entry.matches_request(request):
                    return entry.value if entry.is_reusable else entries.pop(index).value
        return None


def _get_schema_title(class_or_title):
    return getattr(class_or_title, "__name__", class_or_title)


def build_minimal_value(schema, root_schema):
    """Return the smallest value that is valid under `schema`."""
    if "$ref" in schema:
        return build_minimal_value(root_schema["$defs"][schema["$ref"].rpartition("/")[2]], root_schema)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return None if {"type": "null"} in options else build_minimal_value(options[0], root_schema)
    match schema["type"]:
        case "object":
            return {name: build_minimal_value(value, root_schema) for name, value in schema["properties"].items()}
        case "array":
            item_count = _get_bound(schema, "minItems") or 0
            return [build_minimal_value(schema["items"], root_schema) for _ in range(item_count)]
        case "string":
            dates = {"date": "2000-01-01", "date-time": "2000-01-01T00:00:00Z"}
            return dates.get(schema.get("format"), "x" * (_get_bound(schema, "minLength") or 0))
        case "integer" | "number":
            exclusive_minimum = _get_bound(schema, "exclusiveMinimum")
            return _get_bound(schema, "minimum") or (0 if exclusive_minimum is None else exclusive_minimum + 1)
    return False if schema["type"] == "boolean" else None


def _get_bound(schema, keyword):
    # `anthropic.transform_schema` moves unsupported keywords into the description.
    _, separator, remainder = schema.get("description", "").partition(f"{keyword}: ")
    return schema.get(keyword, json.loads(remainder.split(",")[0].rstrip("}")) if separator else None)
