"""The protocol of /v1, through the `openai` SDK."""

import base64
import io
import json

import openai
import pytest
from PIL import Image

from conversations.models import Conversation, Message
from memoryproject.accounts.actions import issue_token
from memoryproject.llm.models import Usage
from tests.support.chat import Chat, build_history
from tests.support.learning import filter_requests
from tests.support.users import create_api_client

from .conftest import create_sdk, raises_code

QUESTION = build_history("What is the weather like?")
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object", "properties": {}}}}]
TOOL_CALL = {"id": "1", "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}
both_protocols = pytest.mark.parametrize("protocol", ["claude", "openai"])


def create_completion(sdk, messages=QUESTION, model="memoryproject", **options):
    return sdk.chat.completions.create(model=model, messages=messages, **options)


def stream_completion(sdk, messages=QUESTION, **options):
    options["stream_options"] = {"include_usage": True}
    with sdk.chat.completions.stream(model="memoryproject", messages=messages, **options) as stream:
        return stream.get_final_completion()


def build_image_url():
    Image.new("RGB", (2, 2)).save(output := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(output.getvalue()).decode()}"


@both_protocols
def test_streamed_and_whole_completions_report_text_and_usage(sdk, model, protocol):
    model.set_protocol(protocol)
    for request_completion in (create_completion, stream_completion):
        model.queue_reply("It is raining.")

        completion = request_completion(sdk)

        [choice], usage = completion.choices, Usage.objects.latest("pk")
        assert (choice.message.role, choice.message.content, choice.finish_reason) == (
            "assistant",
            "It is raining.",
            "stop",
        )
        assert completion.usage.prompt_tokens == usage.input_tokens == model.requests[-1].usage["input"]
        assert completion.usage.total_tokens == usage.input_tokens + usage.output_tokens
    model.queue_failure("cut_off")
    assert create_completion(sdk).choices[0].finish_reason == "length"


def test_every_listed_model_completes_and_half_store_nothing(sdk):
    model_ids = [listed_model.id for listed_model in sdk.models.list()]

    for model_id in model_ids:
        assert create_completion(sdk, build_history(f"Are you {model_id}?"), model_id).model == model_id

    assert model_ids[:2] == ["memoryproject", "memoryproject-no-memory"]
    assert Conversation.objects.count() == len(model_ids) / 2


def test_prompt_samplers_and_images_pass_through(sdk, model):
    model.set_protocol("openai")
    content = [{"type": "image_url", "image_url": {"url": build_image_url()}}, {"type": "text", "text": "What is it?"}]
    messages = [{"role": "system", "content": "Be {{brief}}."}, {"role": "user", "content": content}]
    options = {"temperature": 0.3, "seed": 7, "logit_bias": {"9": -5}, "stop": ["END"], "max_tokens": 77}
    options |= {"tools": TOOLS, "tool_choice": "required", "response_format": {"type": "json_object"}}

    create_completion(sdk, messages, extra_body={"min_p": 0.1, "unknown_field": 1}, **options)

    body = model.requests[-1].body
    assert body["messages"][0] == messages[0] and body["messages"][1]["content"][:2] == content
    assert {name: body[name] for name in options} | {"tools": TOOLS} == options and body["min_p"] == 0.1


def test_claude_gets_images_schema_and_required_tool_in_its_own_form(sdk, model):
    content = [{"type": "image_url", "image_url": {"url": build_image_url()}}]
    schema = {"type": "object", "properties": {"color": {"type": "string"}}, "required": ["color"]}
    response_format = {"type": "json_schema", "json_schema": {"name": "Answer", "schema": schema}}

    completion = create_completion(sdk, [{"role": "user", "content": content}], response_format=response_format)

    assert json.loads(completion.choices[0].message.content).keys() == {"color"}
    assert model.requests[-1].body["messages"][0]["content"][0]["type"] == "image"
    create_completion(sdk, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "get_weather"}})
    assert "call the tool get_weather" in model.requests[-1].text


@both_protocols
def test_tool_round_is_stored_as_one_turn(sdk, model, api, protocol):
    model.set_protocol(protocol)
    model.queue_reply("Let me look.", "It is sunny in Oslo.")
    model.queue_tool_calls(("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Rome"}))

    [choice] = stream_completion(sdk, tools=TOOLS).choices
    calls = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    assert [json.loads(call.function.arguments)["city"] for call in calls] == ["Oslo", "Rome"]
    results = [{"role": "tool", "tool_call_id": call.id, "content": "sunshine"} for call in calls]
    create_completion(sdk, [*QUESTION, choice.message, *results], tools=TOOLS)

    assert model.requests[-1].text.count("sunshine") == 2
    assert Chat.from_id(api, Conversation.objects.get().pk).list_texts() == [
        QUESTION[0]["content"],
        "It is sunny in Oslo.",
    ]


def test_choices_become_versions_and_the_resent_one_is_current(sdk, model, api):
    model.queue_reply("It is raining today.", "It is snowing today.")

    texts = [choice.message.content for choice in stream_completion(sdk, n=2).choices]
    create_completion(sdk, build_history(QUESTION[0]["content"], texts[1], "Thank you."))

    reply = Chat.from_id(api, Conversation.objects.get().pk).list_messages()[1]
    assert sorted(texts) == ["It is raining today.", "It is snowing today."]
    assert (reply["content"], len(reply["versions"])) == (texts[1], 2)


@both_protocols
def test_memory_follows_the_cached_prefix(client_chat, model, worker, protocol):
    model.set_protocol(protocol)
    client_chat().send("My dog is called Biscuit.").send("My cat is called Pepper.")
    worker.run(["index"])
    chat = client_chat({"role": "system", "content": "Answer briefly. " * 300}, *build_history("Story? " * 500, "No."))
    chat.send("What is my dog called?")
    first_request = filter_requests(model, None)[-1]

    chat.send("What is my cat called?")

    request = filter_requests(model, None)[-1]
    assert first_request.text.index("Biscuit") > first_request.text.index("What is my dog called?")
    assert request.text.index("Pepper") > request.text.index("What is my cat called?")
    assert request.usage["cached"] > 2000


INVALID_BODIES = [
    ({"model": 5}, "model"),
    ({"messages": []}, "messages"),
    ({"messages": "Hello"}, "messages"),
    ({"messages": [{"role": "wizard", "content": "Hello"}]}, "messages[0].role"),
    ({"messages": [{"role": "user"}]}, "messages[0].content"),
    ({"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
    ({"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "messages[0].content[0].text"),
    (
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:text/plain,x"}}]}]},
        "messages[0].content[0].image_url.url",
    ),
    ({"messages": [*QUESTION, {"role": "tool", "tool_call_id": "1", "content": ""}]}, "messages[1].tool_call_id"),
    ({"messages": [*QUESTION, {"role": "assistant", "tool_calls": [TOOL_CALL]}, *QUESTION]}, "messages[1].tool_calls"),
    ({"temperature": "hot"}, "temperature"),
    ({"max_tokens": 0}, "max_tokens"),
    ({"n": 1000}, "n"),
    ({"stream": "yes"}, "stream"),
    ({"tools": [{"type": "function"}]}, "tools[0].function"),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
    ({"logprobs": True}, "logprobs"),
]


def test_malformed_request_names_field_and_stores_nothing(sdk, model, user):
    for fields, expected_param in INVALID_BODIES:
        with pytest.raises(openai.BadRequestError) as error:
            create_completion(sdk, extra_body=fields, extra_headers={"X-Memory-Character": "Mira"})
        assert (error.value.param, error.value.type) == (expected_param, "invalid_request_error")
        assert error.value.body["message"].startswith(f"{expected_param}: ")
    with pytest.raises(openai.BadRequestError, match="X-Memory"):
        create_completion(sdk, extra_headers={"X-Memory": "perhaps"})
    with raises_code(openai.NotFoundError, "model_not_found"):
        create_completion(sdk, model="unknown")

    assert not (model.requests or Conversation.objects.exists() or user.characters.exists())


def test_authentication_and_routing_errors_have_openai_shape(sdk, user):
    with pytest.raises(openai.AuthenticationError) as error:
        create_sdk("mp_unknown").models.list()
    assert error.value.code == "invalid_api_key"
    with pytest.raises(openai.NotFoundError) as error:
        sdk.embeddings.create(model="memoryproject", input="Hello")
    assert error.value.code == "route_not_found"
    response = create_api_client(user, scopes=["memory:read"]).post("/v1/chat/completions", {})
    assert (response.status_code, response.json()["error"]["code"]) == (403, "insufficient_scope")


def test_model_failure_is_an_http_error_and_retries_store_one_turn(sdk, model):
    for request_completion in (create_completion, stream_completion):
        model.queue_failure("server_error")
        with raises_code(openai.InternalServerError, "model_unavailable"):
            request_completion(sdk)
    model.queue_failure("ends_early")
    with pytest.raises(openai.APIError, match="broke off"):
        stream_completion(sdk)

    create_completion(sdk)

    assert list(Message.objects.order_by("position").values_list("current__content", flat=True)) == [
        QUESTION[0]["content"],
        model.default,
    ]


def test_rate_limit_and_cost_cap_apply_to_every_call(sdk, settings, user):
    settings.MAX_REPLIES_A_MINUTE = 3
    create_completion(sdk, model="memoryproject-no-memory")
    with raises_code(openai.RateLimitError, "rate_limited"):
        create_completion(sdk, n=3)
    settings.DAILY_COST_CAP = 0
    with raises_code(openai.RateLimitError, "cost_cap_reached"):
        stream_completion(sdk)

    assert not Conversation.objects.exists()


def test_memory_failure_does_not_fail_the_completion(client_chat, model, worker, settings, api):
    client_chat().send("My dog is called Biscuit.")
    worker.run(["index"])
    model.queue_failure("too_long", prompt_contains="Biscuit")
    assert client_chat().send("What is my dog called?", "No idea.").messages[-1]["content"] == "No idea."
    assert "Biscuit" in model.requests[-2].text and "Biscuit" not in model.requests[-1].text

    settings.MEMORY_DEADLINE_SECONDS = 0
    assert client_chat().send("Do I have a dog?", "Perhaps.").messages[-1]["content"] == "Perhaps."

    settings.MESSAGE_CHANGE_HANDLERS = ["a_handler.that_cannot_be_imported"]
    chat = client_chat().send("Is anything stored?", "It is not.")
    assert (chat.id, chat.messages[-1]["content"]) == (0, "It is not.")


def test_starter_model_answers_a_client_that_offers_tools(starter, user, settings):
    settings.RECALL_EMBEDDER = ""
    sdk = create_sdk(issue_token(user, "My app")[1])

    assert create_completion(sdk, tools=TOOLS).choices[0].message.content == starter.default
    with raises_code(openai.BadRequestError, "tools_unsupported"):
        create_completion(sdk, tools=TOOLS, tool_choice="required")
