import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations.generation.reply_text import ReplyText
from memoryproject.llm.models import Usage
from tests.support.account import find_marker_locations
from tests.support.chat import assert_ok, build_history, parse_events, run_paused_in_thread
from tests.support.learning import filter_requests
from tests.support.server import wait_until
from tests.support.standin.cache import count_tokens

from .support import call_tools, list_tool_results

each_protocol = pytest.mark.parametrize("protocol", ["claude", "openai"])


@pytest.fixture
def source(new_chat):
    """A chat that is not indexed, and is older than the recent chats, so only a tool call can reach its text."""
    chat = new_chat(messages=build_history("My dog is called Biscuit."))
    for _ in range(3):
        new_chat(messages=build_history("Good morning."))
    return chat


def build_read_call(chat):
    return "read_conversation", {"conversation_id": chat.id}


@each_protocol
def test_loop_streams_steps_and_keeps_prefix_constant(source, chat, model, protocol):
    model.set_protocol(protocol)
    model.queue_tool_calls(("list_facts", {"query": "dog"}), text="Let me look.")
    model.queue_tool_calls(build_read_call(source), text="")
    model.queue_reply("Your dog is called Biscuit.")

    events = parse_events(chat.post("What is my dog called?", stream=True))
    chat.send("Thanks.")

    reply, steps = events[-1][1], [data for name, data in events if name == "tool_call"]
    assert reply["content"] == "Let me look.\n\nYour dog is called Biscuit."
    assert "".join(data["text"] for name, data in events if name == "delta") == reply["content"]
    assert [(step["index"], step["status"]) for step in steps] == [
        (index, status) for index in (0, 1) for status in ("running", "complete")
    ]
    assert steps[0]["arguments"] == {"query": "dog"}
    assert reply["tool_calls"][1] == {"name": "read_conversation", "status": "complete", "result_count": 1}
    assert "My dog is called Biscuit." in [memory["text"] for memory in chat.list_memories(reply)]
    first, second, third, next_turn = [request.body for request in filter_requests(model, None)]
    assert len(first["tools"]) == 7 and first["tools"] == third["tools"] == next_turn["tools"]
    assert third["messages"][: len(second["messages"])] == second["messages"]
    assert "Hmm." in str(third["messages"]) and "Hmm." not in str(next_turn["messages"])
    assert Usage.objects.filter(purpose="reply", outcome="done").count() == 4


def test_recalled_message_is_remembered_once(new_chat, model, worker):
    source = new_chat(messages=build_history("My dog is called Biscuit."))
    worker.run()
    chat = new_chat()

    reply, _ = call_tools(chat, model, build_read_call(source), question="What is my dog called?")

    texts = [memory["text"] for memory in chat.list_memories(reply)]
    assert reply["tool_calls"][0]["result_count"] == texts.count("My dog is called Biscuit.") == 1


def test_no_tools_without_memory_or_for_drafts(chat, model):
    chat.send("Hello.", memory_enabled=False)
    assert_ok(chat.api.post(f"{chat.url}/impersonate"))
    assert ["tools" in request.body for request in model.requests] == [False, False]


@pytest.mark.parametrize(("protocol", "ignores_tool_choice"), [("claude", False), ("openai", True)])
def test_model_that_keeps_calling_tools_must_answer(source, chat, model, settings, protocol, ignores_tool_choice):
    model.set_protocol(protocol)
    settings.MAX_TOOL_ROUNDS = 2
    model.default_tool_calls, model.ignores_tool_choice = [build_read_call(source)], ignores_tool_choice

    reply = chat.send("What is my dog called?")

    assert (reply["content"], len(reply["tool_calls"])) == (model.default, 2)
    assert len(model.requests) == 3 + ignores_tool_choice
    assert "none" in str(model.requests[2].body["tool_choice"])
    assert "Biscuit" in model.requests[-1].text


@each_protocol
def test_server_that_rejects_tools_answers_and_is_not_asked_again(chat, model, protocol):
    model.set_protocol(protocol)
    model.unknown_fields = {"tools"}

    replies = [chat.send("Hello."), chat.send("Hello again.")]

    assert [reply["content"] for reply in replies] == [model.default] * 2
    assert ["tools" in request.body for request in model.requests] == [True, False, False]


def test_results_stay_within_context_size(new_chat, model, settings):
    settings.CHAT_CONTEXT_TOKENS = 6_000
    source = new_chat(messages=build_history(*["We walked along the river again. " * 300] * 4))
    chat = new_chat(messages=build_history(*["Tell me more about the weather. " * 20] * 60))
    model.default_tool_calls = [build_read_call(source)] * 3

    assert chat.send("What did we do?")["content"] == model.default

    request = model.requests[-1]
    assert "[truncated]" in list_tool_results(request)[0][0]
    assert count_tokens(request.text + str(request.body["tools"])) + request.body["max_tokens"] <= 6_000


def test_cost_cap_ends_loop_with_an_answer(chat, model, settings):
    settings.DAILY_COST_CAP = 0.000001
    model.default_tool_calls = [("list_facts", {})]
    reply = chat.send("What do you know?")
    assert (reply["status"], len(reply["tool_calls"]), len(model.requests)) == ("complete", 1, 2)
    assert chat.post("And what else?").json()["code"] == "cost_cap_reached"


def test_tool_timeout_does_not_fail_reply(chat, model, settings):
    settings.TOOL_TIMEOUT_SECONDS = 0
    reply, [(text, is_error)] = call_tools(chat, model, ("list_facts", {}))
    assert is_error and "unavailable" in text
    assert (reply["status"], reply["tool_calls"][0]["status"]) == ("complete", "failed")


def test_deleting_source_withdraws_reply_and_leaves_no_query(source, chat, model):
    calls = [build_read_call(source), ("search_memory", {"query": "Biscuit"})]
    vague_reply, _ = call_tools(chat, model, *calls, answer="I found it.")
    assert "conversations_version" in find_marker_locations("Biscuit")
    revealing_reply, _ = call_tools(chat, model, *calls, answer="Your dog is called Biscuit.")

    source.delete(source.initial_messages[0])

    assert [message["withdrawn"] for message in chat.list_messages()[1::2]] == [False, True]
    assert "Biscuit" not in str(chat.list_memories(vague_reply))
    chat.delete(revealing_reply)
    assert find_marker_locations("Biscuit") == set()


def test_listed_chat_is_a_source_of_reply(source, chat, model):
    call = ("list_conversations", {"order": "oldest", "limit": 1})
    reply, _ = call_tools(chat, model, call, answer="You told me that your dog is called Biscuit.")
    assert "Biscuit" in str(chat.list_memories(reply)) and not reply["withdrawn"]

    source.forget(source.initial_messages[0])

    assert chat.list_messages()[-1]["withdrawn"] and "Biscuit" not in str(chat.list_memories(reply))


def test_result_forgotten_during_reply_withdraws_it_and_saves_no_fact(api, source, chat, model):
    model.queue_tool_calls(build_read_call(source), text="")
    model.queue_tool_calls(("save_memory", {"content": "The user's dog is called Biscuit."}), text="")
    model.queue_reply("Your dog is called Biscuit.")

    with run_paused_in_thread(
        model.pause_response(prompt_contains="Saved."), chat.send, "Note my dog's name."
    ) as future:
        source.forget(source.initial_messages[0])

    assert future.result()["withdrawn"]
    assert assert_ok(api.get("/api/memory/facts"))["data"] == []


def test_stop_keeps_steps_and_continue_carries_them(source, chat, model):
    model.queue_tool_calls(build_read_call(source), text="")
    model.queue_reply("Your dog is called Biscuit.")
    pause = model.pause_response(after_words=2, prompt_contains="<results>")
    with run_paused_in_thread(pause, chat.post, "What is my dog called?"):
        wait_until(lambda: chat.list_messages()[-1]["content"])
        assert_ok(chat.api.post(f"{chat.url}/stop"))
        pause.wait_for_disconnect()
    stopped = chat.list_messages()[-1]
    assert (stopped["status"], stopped["content"], len(stopped["tool_calls"])) == ("stopped", "Your dog", 1)

    model.queue_tool_calls(("list_facts", {}), text="")
    model.queue_reply("is called Biscuit.")
    continued = assert_ok(chat.post_action(stopped, "continue"))

    assert continued["content"] == "Your dog is called Biscuit."
    assert [call["name"] for call in continued["tool_calls"]] == ["read_conversation", "list_facts"]
    assert "Biscuit" in str(chat.list_memories(continued))


def test_each_group_member_uses_own_scope(new_chat, model, character):
    mara, tomas = character("Mara"), character("Tomas")
    private = new_chat(characters=[mara], messages=build_history("The key is under the anvil."))
    group = new_chat(characters=[mara, tomas], order="all")
    for answer in ("I know.", "I do not."):
        model.queue_tool_calls(build_read_call(private), text="")
        model.queue_tool_calls(text=answer)

    replies = group.send_turn("Where is the key?")["replies"]

    assert [reply["tool_calls"][0]["status"] for reply in replies] == ["complete", "failed"]
    assert "anvil" in model.requests[1].text and "anvil" not in model.requests[3].text


@given(st.sampled_from(["", "So", "So\n"]), st.lists(st.sampled_from(["Ann", ":", " ", "\n", "word", ".", None])))
def test_reply_text_only_grows_across_rounds(prefix, deltas):
    text, previous = ReplyText(prefix, "Ann", lambda: None), prefix
    for delta in deltas:
        text.end_round() if delta is None else text.append_delta(delta)
        assert text.build_text(is_final=False).startswith(previous)
        previous = text.build_text(is_final=False)
    assert text.build_text().startswith(previous)
