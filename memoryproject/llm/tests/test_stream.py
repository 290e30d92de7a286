import asyncio
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync
from django.db import connection

from memoryproject.llm.errors import OutputTruncatedError
from memoryproject.llm.messages import PromptMessage, ReasoningDelta, ReasoningPart, StreamFinished, TextDelta
from memoryproject.llm.models import Usage

from .helpers import collect_events, open_stream, request_text

CACHED_SYSTEM_MESSAGE = PromptMessage("system", "You keep a lighthouse. " * 200, cache=True)


def test_stream_yields_text_deltas_then_finishes_and_records_usage(each_protocol, user):
    each_protocol.queue_reply("On the shelf.")

    events = [event for event in collect_events(user) if not isinstance(event, ReasoningDelta | ReasoningPart)]

    assert events == [TextDelta("On"), TextDelta(" the"), TextDelta(" shelf."), StreamFinished(cut_off=False)]
    usage = Usage.objects.get()
    assert (usage.purpose, usage.outcome, usage.input_tokens, usage.output_tokens) == ("reply", "done", 6, 4)


def test_prompt_and_response_are_sanitized(each_protocol, user):
    each_protocol.queue_reply("a\0b \ud800")
    assert request_text(user, PromptMessage("user", "c\0d\udc00")).text == "ab \ufffd"
    assert each_protocol.requests[0].text == "cd\ufffd"


def test_completion_reports_truncation(each_protocol, user):
    each_protocol.queue_reply("one two three four")
    completion = request_text(user, max_tokens=2)
    assert (completion.text, completion.cut_off) == ("one two ", True)
    assert Usage.objects.get().outcome == "cut off"


def test_stop_sequence_ends_output(each_protocol, user):
    each_protocol.queue_reply("Yes.\nUser: no")
    completion = request_text(user, stop=["", "\nUser:"])
    assert (completion.text, completion.cut_off) == ("Yes.", False)


def test_cancellation_disconnects_and_records_usage(each_protocol, user):
    each_protocol.queue_reply("one two three four")
    pause = each_protocol.pause_response(after_words=2)

    async def cancel_after_two_words(events):
        assert [(await anext(events)).text for _ in range(4)] == ["Hmm.", "Hmm.", "one", " two"]
        next_event = asyncio.ensure_future(anext(events))
        await asyncio.sleep(0.01)
        next_event.cancel()
        await asyncio.wait([next_event])
        await asyncio.to_thread(pause.wait_for_disconnect)

    async_to_sync(cancel_after_two_words)(open_stream(user))

    usage = Usage.objects.get()
    assert usage.outcome == "stopped"
    assert usage.input_tokens > 0 < usage.output_tokens


def test_on_text_can_query_and_cancel_and_holds_no_database_connection(each_protocol, user):
    pause, observations = each_protocol.pause_response(after_words=1), []

    def on_text(delta):
        observations.append((delta, connection.connection, Usage.objects.count()))
        raise InterruptedError

    with pytest.raises(InterruptedError):
        request_text(user, on_text=on_text)

    pause.wait_for_disconnect()
    assert observations == [("This", None, 0)]
    assert Usage.objects.get().outcome == "stopped"


def test_max_tokens_may_exceed_sdk_non_streaming_limit(model, user):
    model.queue_reply("word " * 3000)
    assert request_text(user, max_tokens=30_000, purpose="story draft").text == "word " * 3000


def test_max_tokens_consumed_by_reasoning_is_raised_once(each_protocol, user):
    each_protocol.queue_failure("only_thinking")
    assert request_text(user).text == each_protocol.default
    assert [request.body["max_tokens"] for request in each_protocol.requests] == [100, 2148]

    each_protocol.queue_failure("only_thinking", times=2)
    with pytest.raises(OutputTruncatedError):
        request_text(user)


def test_inline_think_block_is_excluded_from_text(model, user):
    model.set_protocol("openai")
    model.queue_reply("<think> Let me see. </think>\n\nIn the pantry.")
    assert request_text(user).text == "In the pantry."


def test_memories_after_breakpoint_keep_cache_hit(model, user):
    request_text(
        user,
        CACHED_SYSTEM_MESSAGE,
        PromptMessage("user", "Hello there!", cache=True),
        PromptMessage("system", "Memories of one kind"),
    )
    history = [
        CACHED_SYSTEM_MESSAGE,
        PromptMessage("user", "Hello there!"),
        PromptMessage("assistant", "Hi."),
        PromptMessage("user", "More", cache=True),
    ]
    request_text(user, *history, PromptMessage("system", "Memories of another."))

    first, second = Usage.objects.order_by("id")
    assert (first.input_tokens, first.cached_tokens, first.written_tokens) == (1158, 0, 1153)
    assert (second.input_tokens, second.cached_tokens, second.written_tokens) == (1160, 1153, 2)
    assert second.cost == (5 * 2 + 1153 * Decimal("0.2") + 2 * Decimal("2.5") + 8 * 10) / 1_000_000


def test_only_accepted_samplers_are_sent(model, user):
    samplers = {"temperature": 0.5, "top_k": 40, "min_p": 0.1, "model": "another", "n": 50}
    request_text(user, samplers=samplers)
    assert "temperature" not in model.requests[-1].body

    model.set_protocol("openai")
    model.unknown_fields = {"top_k", "stream_options"}
    request_text(user, samplers=samplers)

    body = model.requests[-1].body
    assert {name: body[name] for name in samplers if name in body} == {
        "temperature": 0.5,
        "min_p": 0.1,
        "model": "stand-in",
    }
    assert Usage.objects.latest("id").output_tokens > 0


def test_account_erased_during_call_leaves_no_usage_row(model, user):
    assert request_text(user, on_text=lambda _: type(user).objects.all().delete()).text == model.default
    assert not Usage.objects.exists()
