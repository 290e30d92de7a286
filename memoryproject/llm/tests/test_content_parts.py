from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from memoryproject.llm import actions
from memoryproject.llm.errors import ModelError
from memoryproject.llm.messages import (
    ContentPart,
    ImagePart,
    PromptMessage,
    ReasoningDelta,
    ReasoningPart,
    StreamEvent,
    StreamFinished,
    TextDelta,
    TextPart,
    ToolCallPart,
    ToolDefinition,
    ToolResultPart,
)
from memoryproject.llm.routing import resolve_model
from tests.support.refusals import expect_refusal

from .helpers import Pet, collect_events, request_output, request_text

IMAGE = ImagePart("image/gif", "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=")
TOOLS = [
    ToolDefinition("search", "Search memory.", {"type": "object", "properties": {"query": {"type": "string"}}}),
    ToolDefinition("get_date", "Return today's date.", {"type": "object", "properties": {}}),
]
QUESTION = PromptMessage("user", "What do I keep?")
SEARCH_CALL = ToolCallPart("call_1", "search", {"query": "bees and 蜂蜜"})
DATE_CALL = ToolCallPart("call_2", "get_date", {})


def test_stream_yields_reasoning_text_and_tool_calls_in_order(each_protocol, user):
    each_protocol.queue_reply("One moment.")
    each_protocol.queue_tool_calls(("search", SEARCH_CALL.arguments), ("get_date", {}))

    events = collect_events(user, tools=TOOLS)

    assert events[0] == ReasoningDelta("Hmm.")
    assert replace(events[1], signature="") == ReasoningPart("Hmm.")
    assert events[2:] == [
        TextDelta("One"),
        TextDelta(" moment."),
        SEARCH_CALL,
        DATE_CALL,
        StreamFinished(cut_off=False),
    ]
    adapter = TypeAdapter(list[StreamEvent])
    assert adapter.validate_json(adapter.dump_json(events)) == events


def send_tool_results(model, user):
    """Run one round of a tool loop, and return the last request's messages after the question."""
    model.queue_reply("", "You keep bees.")
    model.queue_tool_calls(("search", SEARCH_CALL.arguments), ("get_date", {}))
    first_response = request_text(user, QUESTION, tools=TOOLS)
    results = [ToolResultPart("call_1", "I keep\0 bees."), ToolResultPart("call_2", "No clock.", is_error=True)]
    messages = [
        QUESTION,
        PromptMessage("assistant", content_parts=first_response.content_parts),
        PromptMessage("system", "Be brief."),
        PromptMessage("user", content_parts=results),
    ]
    assert request_text(user, *messages, tools=TOOLS).text == "You keep bees."
    return model.requests[-1].body["messages"][1:]


@pytest.mark.parametrize(("is_redacted", "block_type"), [(False, "thinking"), (True, "redacted_thinking")])
def test_claude_tool_loop_replays_reasoning_calls_and_results(model, user, is_redacted, block_type):
    model.redacts_reasoning = is_redacted

    assistant_message, user_message = send_tool_results(model, user)

    assert [block["type"] for block in assistant_message["content"]] == [block_type, "tool_use", "tool_use"]
    assert assistant_message["content"][1]["input"] == SEARCH_CALL.arguments
    assert user_message["content"] == [
        {"type": "tool_result", "tool_use_id": "call_1", "content": "I keep bees.", "is_error": False},
        {"type": "tool_result", "tool_use_id": "call_2", "content": "No clock.", "is_error": True},
        {"type": "text", "text": "Be brief."},
    ]


def test_compatible_tool_loop_replays_reasoning_calls_and_results(model, user):
    model.set_protocol("openai")

    assistant_message, *later_messages = send_tool_results(model, user)

    assert assistant_message["reasoning_content"] == "Hmm."
    assert assistant_message["tool_calls"][0]["function"] == {
        "name": "search",
        "arguments": '{"query": "bees and 蜂蜜"}',
    }
    assert later_messages == [
        {"role": "tool", "tool_call_id": "call_1", "content": "I keep bees."},
        {"role": "tool", "tool_call_id": "call_2", "content": "Error: No clock."},
        {"role": "user", "content": "Be brief."},
    ]


def test_image_is_sent_before_message_text(each_protocol, user):
    request_text(user, PromptMessage("user", "What is this?", content_parts=[IMAGE]))

    expected_blocks = {
        "claude": {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": IMAGE.base64_data}},
        "openai": {"type": "image_url", "image_url": {"url": f"data:image/gif;base64,{IMAGE.base64_data}"}},
    }
    content = each_protocol.requests[0].body["messages"][0]["content"]
    assert content == [expected_blocks[each_protocol.protocol], {"type": "text", "text": "What is this?"}]


def test_reasoning_from_other_protocol_is_omitted(each_protocol, user):
    foreign_part = ReasoningPart("Foreign.", signature="" if each_protocol.protocol == "claude" else "c2ln")
    request_text(user, QUESTION, PromptMessage("assistant", "Bees.", content_parts=[foreign_part]), QUESTION)
    assert "Foreign." not in str(each_protocol.requests[0].body)


def test_completion_excludes_reasoning_of_failed_attempt(each_protocol, user):
    each_protocol.queue_failure("only_thinking")
    completion = request_text(user)
    assert len(each_protocol.requests) == 2
    assert [part.kind for part in completion.content_parts] == ["reasoning", "text"]


def test_invalid_tool_arguments_are_marked_unless_output_is_truncated(each_protocol, user):
    each_protocol.queue_tool_calls(("search", '{"query": "be'))
    assert request_text(user, tools=TOOLS).content_parts[-1] == ToolCallPart("call_1", "search", {}, is_malformed=True)

    each_protocol.queue_tool_calls(("search", '{"query": "be'))
    each_protocol.queue_failure("cut_off")
    completion = request_text(user, tools=TOOLS)
    assert completion.cut_off
    assert [part.kind for part in completion.content_parts] == ["reasoning", "text"]


@pytest.mark.parametrize(
    "messages",
    [
        [PromptMessage("user", content_parts=[replace(IMAGE, media_type="image/png")])],
        [PromptMessage("user", content_parts=[ToolResultPart("call_1", "No such call.")])],
        [QUESTION, PromptMessage("assistant", content_parts=[SEARCH_CALL]), QUESTION],
    ],
    ids=["wrong media type", "result without call", "call without result"],
)
def test_standin_rejects_invalid_parts(each_protocol, user, messages):
    with expect_refusal("model_request_rejected"):
        request_text(user, *messages, tools=TOOLS)


def test_content_parts_round_trip_through_json():
    parts = [TextPart("Hi"), IMAGE, ReasoningPart("Hmm."), SEARCH_CALL, ToolResultPart("call_1", "Bees.")]
    adapter = TypeAdapter(list[ContentPart])
    assert adapter.validate_json(adapter.dump_json(parts)) == parts


def test_starter_model_rejects_tools_and_images_without_request(starter, user):
    with expect_refusal("tools_unsupported", ModelError):
        request_text(user, tools=TOOLS)
    with expect_refusal("images_unsupported", ModelError):
        request_text(user, PromptMessage("user", content_parts=[IMAGE]))
    assert starter.requests == []


def test_refresh_updates_reported_capabilities(standin, staff):
    standin.model_entries = [{"id": "small"}]
    connection = actions.add_connection(staff.pk, "openrouter", standin.url, standin.key)
    assert (resolve_model("chat").supports_tools, resolve_model("chat").supports_images) == (True, True)

    entry = {"id": "small", "supported_parameters": ["temperature"], "architecture": {"input_modalities": ["text"]}}
    standin.model_entries = [entry, entry]
    actions.refresh_models(connection)

    assert (resolve_model("chat").supports_tools, resolve_model("chat").supports_images) == (False, False)


@pytest.mark.parametrize("kind", ["claude", "compatible"])
def test_schema_goes_in_prompt_without_structured_output_support(standin, staff, kind):
    connection = actions.add_connection(staff.pk, kind, standin.url, standin.key)
    connection.models.update(reported_capabilities={"supports_structured_output": False})
    standin.queue_reply('{"name": "Rex", "age": 3}', prompt_contains='"tricks"')
    assert request_output(staff) == Pet(name="Rex", age=3)
