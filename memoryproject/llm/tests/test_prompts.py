from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from memoryproject.llm.catalog import SONNET, Model, Server
from memoryproject.llm.messages import ModelRequest, PromptMessage
from memoryproject.llm.providers import claude, compatible
from memoryproject.llm.providers.think_tags import ThinkTagParser
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens
from tests.support import standin

roles = st.sampled_from(["system", "user", "assistant"])
texts = st.text("ab \n\0", max_size=3)
message_lists = st.lists(st.builds(PromptMessage, roles, texts, st.booleans(), st.just(())), max_size=12)


def build_recorded_request(messages, provider=claude, api=standin.claude):
    model = Model(SONNET, Server("claude", "http://127.0.0.1"), 10_000)
    return api.parse_request(provider.build_request_body(model, ModelRequest(messages, 10, stop=["\n", "x"]), None), {})


@given(message_lists)
def test_any_message_order_gives_valid_request_with_all_text(messages):
    for provider, api in [(claude, standin.claude), (compatible, standin.compatible)]:
        request = build_recorded_request(messages, provider, api)
        assert list(api.validate_request(request)) == []
        assert request.text.count("b") - request.text.count("begins") == sum(
            message.text.count("b") for message in messages
        )


@given(message_lists, message_lists, message_lists)
def test_messages_after_breakpoint_do_not_change_prefix(history, memories, next_turn):
    first_blocks = build_recorded_request([*history, PromptMessage("user", "Question", cache=True), *memories]).blocks
    second_blocks = build_recorded_request([*history, PromptMessage("user", "Question"), *next_turn]).blocks
    end = [text for _, text, _ in first_blocks].index("Question") + 1
    assert [block[:2] for block in first_blocks[:end]] == [block[:2] for block in second_blocks[:end]]


def test_standin_rejects_invalid_claude_request():
    turns = [{"role": "assistant", "content": ""}]
    body = {"model": SONNET, "max_tokens": 9, "messages": turns, "temperature": 1, "tool_choice": {"type": "any"}}
    errors = " ".join(standin.claude.validate_request(standin.claude.parse_request(body, {})))
    assert all(word in errors for word in ["temperature", "first message", "prefill", "non-whitespace", "forced"])


@given(
    st.sampled_from(["", "\n<think>a </ b</think>\n\n"]), st.sampled_from(["", "<t", "<b> <think>", "Hi"]), st.data()
)
def test_think_block_is_separated_for_any_delta_boundaries(think_block, expected_text, data):
    text, parser = think_block + expected_text, ThinkTagParser()
    boundaries = [0, *sorted(data.draw(st.lists(st.integers(0, len(text))))), len(text)]
    events = [event for start, end in pairwise(boundaries) for event in parser.feed_delta(text[start:end])]
    events += parser.flush_buffer()
    assert "".join(event.text for event in events if event.kind == "text_delta") == expected_text
    reasoning = "".join(event.text for event in events if event.kind == "reasoning_delta")
    assert reasoning == ("a </ b" if think_block else "")


@given(st.text(), st.integers(0, 30))
def test_clip_to_tokens_returns_longest_prefix_within_limit(text, max_tokens):
    clipped = clip_to_tokens(text, max_tokens)
    assert text.startswith(clipped)
    assert estimate_tokens(clipped) <= max_tokens
    assert clipped == text or estimate_tokens(text[: len(clipped) + 1]) > max_tokens


def test_token_estimate_depends_on_script():
    latin, cyrillic, chinese = (estimate_tokens(letter * 100) for letter in "aд猫")
    assert 25 <= latin < cyrillic < 100 <= chinese
