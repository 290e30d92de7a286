"""A completion in OpenAI's shapes: one object, or a stream of chunks."""

import json
import time
import uuid
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from memoryproject.core.errors import ApplicationError
from memoryproject.core.streaming import PrimedStreamingResponse
from memoryproject.llm.messages import ReasoningDelta, StreamEvent, TextDelta, ToolCallPart

from .errors import convert_error
from .generation import Choice, CompletionGenerator

type Json = dict[str, Any]


async def collect_completion(generator: CompletionGenerator) -> Json:
    async with aclosing(generator.stream_events()) as events:
        async for _ in events:
            pass
    choices = [_format_choice(choice, "message", _format_message(choice), True) for choice in generator.choices]
    envelope = _build_envelope(generator, "chat.completion")
    return envelope | {"choices": choices, "usage": _format_usage(generator.choices)}


def build_stream_response(generator: CompletionGenerator) -> PrimedStreamingResponse:
    async def stream_content() -> AsyncGenerator[str]:
        is_started = False
        try:
            async with aclosing(_stream_chunks(generator)) as chunks:
                async for chunk in chunks:
                    is_started = True
                    yield f"data: {json.dumps(chunk)}\n\n"
        except ApplicationError as error:
            status, body = convert_error(error)
            if not is_started and response.is_priming:
                response.status_code, response["Content-Type"] = status, "application/json"
                yield json.dumps(body)
                return
            yield f"data: {json.dumps(body)}\n\n"
        yield "data: [DONE]\n\n"

    response = PrimedStreamingResponse(
        stream_content(), content_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )
    return response


async def _stream_chunks(generator: CompletionGenerator) -> AsyncGenerator[Json]:
    envelope, options = _build_envelope(generator, "chat.completion.chunk"), generator.completion.body.stream_options
    includes_usage = bool(options and options.include_usage)
    envelope |= {"usage": None} if includes_usage else {}
    unstarted_choices = list(generator.choices)
    async with aclosing(generator.stream_events()) as events:
        async for choice, event in events:
            # The `openai` SDK requires the choices to start in the order of their indexes.
            while unstarted_choices:
                opening = _format_choice(unstarted_choices.pop(0), "delta", {"role": "assistant", "content": ""})
                yield envelope | {"choices": [opening]}
            if delta := _format_delta(choice, event):
                yield envelope | {"choices": [_format_choice(choice, "delta", delta)]}
    # These follow the saving of the reply, because a client may disconnect or send its next request at once.
    for choice in generator.choices:
        yield envelope | {"choices": [_format_choice(choice, "delta", {}, True)]}
    if includes_usage:
        yield envelope | {"choices": [], "usage": _format_usage(generator.choices)}


def _build_envelope(generator: CompletionGenerator, object_name: str) -> Json:
    model_id = generator.completion.body.model
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": object_name, "created": int(time.time()), "model": model_id}


def _format_choice(choice: Choice, key: str, value: Json, is_final: bool = False) -> Json:
    finish_reason = choice.finish_reason if is_final else None
    return {"index": choice.index, key: value, "logprobs": None, "finish_reason": finish_reason}


def _format_message(choice: Choice) -> Json:
    message: Json = {"role": "assistant", "content": choice.text, "refusal": None}
    if choice.tool_calls:
        message |= {"content": choice.text or None, "tool_calls": list(map(_format_tool_call, choice.tool_calls))}
    if choice.reasoning:
        message["reasoning_content"] = choice.reasoning
    return message


def _format_delta(choice: Choice, event: StreamEvent) -> Json:
    match event:
        case TextDelta(text):
            return {"content": text}
        case ReasoningDelta(text):
            return {"reasoning_content": text}
        case ToolCallPart():
            index = next(index for index, call in enumerate(choice.tool_calls) if call is event)
            return {"tool_calls": [{"index": index, **_format_tool_call(event)}]}
    return {}


def _format_tool_call(call: ToolCallPart) -> Json:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.call_id, "type": "function", "function": function}


def _format_usage(choices: Sequence[Choice]) -> Json:
    """Sum the calls of all choices, each of which is billed for the prompt."""
    counts = [choice.finish.token_counts for choice in choices if choice.finish]
    input_tokens, cached_tokens, output_tokens = map(sum, zip(*counts, strict=True))
    return {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
        "prompt_tokens_details": {"cached_tokens": cached_tokens},
    }
