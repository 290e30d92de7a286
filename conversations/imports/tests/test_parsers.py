import io
import json
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations.imports.formats import streams
from conversations.imports.formats.dates import parse_date
from conversations.imports.formats.parsed import ParsedChat, SkippedItem, Speaker
from memoryproject.core.errors import ApplicationError
from memoryproject.core.text import sanitize_text
from tests.support.refusals import expect_refusal

from .samples import (
    build_chatgpt_chat,
    build_chatgpt_tree,
    build_claude_chat,
    build_node,
    build_tavern_line,
    build_tavern_log,
    get_selected_texts,
    parse_content,
)

BERLIN = ZoneInfo("Europe/Berlin")
# NUL and lone surrogates included. ChatGPT's citation markers are left to their own test.
letters = st.characters(exclude_characters="\ue200\ue201\ue202\ue203\ue204\ue205\ue206【", max_codepoint=0xDBFF)
words = st.text(letters, max_size=20).map("a{}".format)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def build_choral_chat(*texts):
    messages = [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts)]
    return {"characterFilename": "mara.png", "messages": messages}


EXPORT_BUILDERS = {
    "chatgpt": lambda texts: json.dumps([build_chatgpt_chat("a", *texts)], indent=1),
    "claude": lambda texts: json.dumps([build_claude_chat("a", *texts)], indent=1),
    "choral": lambda texts: json.dumps(build_choral_chat(*texts), indent=1),
    "tavern": lambda texts: build_tavern_log(
        *(build_tavern_line(["You", "Mara"][at % 2], text) for at, text in enumerate(texts))
    ).decode(),
}


@pytest.mark.parametrize("program", EXPORT_BUILDERS)
@given(
    st.lists(words, min_size=1, max_size=5),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_parser_preserves_text_order_and_roles(program, texts, encoding, newline):
    [chat] = parse_content(f"{newline}{EXPORT_BUILDERS[program](texts)}\n".replace("\n", newline).encode(encoding))

    assert get_selected_texts(chat) == [sanitize_text(text) for text in texts]
    assert [item.role for item in chat.lines] == [["user", "assistant"][index % 2] for index in range(len(texts))]
    assert len({item.key for item in chat.lines}) == len(texts)
    assert chat.skipped == []


@pytest.mark.parametrize("program", EXPORT_BUILDERS)
@given(st.lists(words, min_size=1, max_size=5), st.lists(words, max_size=3))
def test_extended_chat_keeps_its_keys(program, texts, new_texts):
    [before], [after] = (parse_content(EXPORT_BUILDERS[program](item).encode()) for item in (texts, texts + new_texts))

    assert before.keys[0] in after.keys
    assert [item.key for item in before.lines] == [item.key for item in after.lines[: len(texts)]]


def iter_containers_and_keys(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from iter_containers_and_keys(child)


@pytest.mark.parametrize("program", EXPORT_BUILDERS)
@given(st.data())
def test_parser_survives_arbitrary_values(program, data):
    swiped = {
        "swipes": ["a", "b"],
        "swipe_id": 1,
        "swipeIndex": 1,
        "swipeCharacters": ["a.png"],
        "extra": {"type": "x"},
    }
    rows = {
        "chatgpt": [[build_chatgpt_chat("a", "one", ["two", {"content_type": "x"}])]],
        "claude": [[build_claude_chat("a", "one", "two")]],
        "choral": [{"currentBranch": "a", "branches": {"a": {"messages": [{"role": "assistant", **swiped}]}}}],
        "tavern": [
            json.loads(row)
            for row in build_tavern_log(build_tavern_line("Mara", "b", **swiped), variables={"a": 1}).splitlines()
        ],
    }[program]
    for container, key in data.draw(
        st.lists(st.sampled_from([*iter_containers_and_keys(rows)]), min_size=1, max_size=3)
    ):
        container[key] = data.draw(json_values)

    with suppress(ApplicationError):
        for result in parse_content("\n".join(map(json.dumps, rows)).encode()):
            assert isinstance(result, SkippedItem) or all(item.selected < len(item.texts) for item in result.lines)


@given(st.lists(st.dictionaries(st.text(), json_values), max_size=5), st.integers(1, 9))
def test_iter_objects_handles_any_read_size(objects, size):
    class ShortReadStream(io.StringIO):
        def read(self, _):
            return super().read(size)

    assert list(streams.iter_objects(ShortReadStream(json.dumps(objects)), True)) == [
        json.dumps(item) for item in objects
    ]


@given(st.data())
def test_truncated_file_raises_invalid_json(data):
    content = json.dumps([build_chatgpt_chat("a", 'a "quoted" ] text'), build_chatgpt_chat("b", "more")]).encode()

    with expect_refusal("invalid_json"):
        parse_content(content[: data.draw(st.integers(1, len(content) - 1))])


@pytest.mark.parametrize(
    "value",
    [
        *[1687177200000, "1687177200000", 1687177200.0, "2023-06-19T12:20:00.000Z", "2023-06-19 14:20"],
        *["June 19, 2023 2:20pm", "JUNE 19, 2023 2:20 PM", "19 Jun 2023 14:20", "Mon, 19 Jun 2023 12:20:00 GMT"],
        *["2023-6-19@14h20m00s", "2023-6-19@14h20m00s000ms", "2023-6-19 @14h 20m 00s 0ms", "2023/06/19 14:20"],
    ],
)
def test_naive_dates_use_user_timezone(value):
    assert parse_date(value, BERLIN) == datetime(2023, 6, 19, 12, 20, tzinfo=UTC)


@pytest.mark.parametrize("value", ["01/02/2024", "yesterday", "June 19", "June 19, 2023 2pm CST", 45000, float("nan")])
def test_ambiguous_date_is_reported(value):
    [chat] = parse_content(build_tavern_log(build_tavern_line("You", "Hi", send_date=value)))

    assert (get_selected_texts(chat), chat.lines[0].sent_at) == (["Hi"], None)
    assert [skip.name for skip in chat.skipped] == ["file, the date of line 2"]


def test_chatgpt_follows_selected_branch_with_siblings_as_versions():
    thinking = {"content": {"content_type": "thoughts"}}
    nodes = [
        build_node("q", "root", "user", [{"content_type": "image_asset_pointer"}, "Which?"]),
        build_node("t1", "q", "assistant", "", **thinking),
        build_node("a1", "t1", "assistant", "Oak.\ue200cite\ue202turn0search1\ue201"),
        build_node("call", "q", "assistant", "search(wood)", recipient="web"),
        build_node("result", "call", "tool", "Results"),
        build_node("a2", "result", "assistant", 'Ash from \ue200entity\ue202["city","Oslo",0]\ue201.'),
        build_node("dead", "a1", "user", "Why oak?", offset=1),
        build_node("voice", "a2", "user", [{"content_type": "audio_transcription", "text": "Why ash?"}], offset=2),
    ]
    for leaf in ({"current_node": "voice"}, {}):
        [chat] = parse_content([build_chatgpt_tree("a", nodes, **leaf)])

        assert get_selected_texts(chat) == ["Which?", "Ash from Oslo.", "Why ash?"]
        assert [text.content for text in chat.lines[1].texts] == ["Oak.", "Ash from Oslo."]
        assert chat.left_out["Images in messages"] == chat.left_out["Messages on branches that were not selected"] == 1


def test_invalid_conversation_is_reported_and_others_are_parsed():
    loop = build_chatgpt_tree(
        "loop", [build_node("x", "y", "user", "x"), build_node("y", "x", "user", "y")], current_node="x"
    )
    sources = [json.dumps(item) for item in (loop, build_chatgpt_chat("a", "one"), build_chatgpt_chat("b", "two"))]

    result = parse_content(
        f'[{sources[0]}, {{"title": oops}}, null, {sources[1]}, {{"mapping": 3}}, {sources[2]}]'.encode()
    )

    assert [get_selected_texts(item) for item in result if isinstance(item, ParsedChat)] == [["one"], ["two"]]
    assert [item.name for item in result if isinstance(item, SkippedItem)] == [
        "file, conversation 1 (“Chat loop”)",
        *[f"file, conversation {number}" for number in (2, 3, 5)],
    ]


def test_oversized_conversation_is_skipped_alone(settings):
    settings.MAX_UPLOAD_BYTES = 2000

    skipped, chat = parse_content([build_chatgpt_chat("big", *["words"] * 50), build_chatgpt_chat("small", "hello")])

    assert "larger than the limit" in skipped.reason
    assert get_selected_texts(chat) == ["hello"]


def test_claude_prefers_text_blocks_and_follows_retries():
    chat = build_claude_chat("a", "Question", "First try", "x")
    first, second, third = chat["chat_messages"]
    first |= {"text": "This block is not supported on your current device yet."}
    second |= {"parent_message_uuid": "a-0"}
    third |= {
        "parent_message_uuid": "a-0",
        "sender": "assistant",
        "text": "Second try",
        "content": [{"type": "thinking"}],
    }

    [result] = parse_content([chat])

    assert (get_selected_texts(result), len(result.lines[1].texts)) == (["Question", "Second try"], 2)


def test_tavern_keeps_swipes_hidden_lines_and_narration():
    lines = [
        build_tavern_line("Mara", "B, edited", swipes=["A", "B"], swipe_id=1),
        build_tavern_line("You", "Hidden", is_system=True),
        build_tavern_line("System", "Thunder", extra={"type": "narrator"}),
        build_tavern_line("Mara", "Hi", extra=None, swipes=None, is_system=None),
    ]

    [chat] = parse_content(
        build_tavern_log(*lines) + b'\n{"name": "Mara", "mes": "Cut o\n{"name": "You", "mes": "Caf\xe9"}'
    )

    assert [(item.role, item.hidden) for item in chat.lines] == [
        *[("assistant", False), ("user", True), ("system", False), ("assistant", False)]
    ]
    assert ([text.content for text in chat.lines[0].texts], chat.lines[0].selected) == (["A", "B, edited"], 1)
    assert [skip.name for skip in chat.skipped] == ["file, line 6", "file, line 7"]
    assert ["cut off" in chat.skipped[0].reason, "UTF-8" in chat.skipped[1].reason] == [True, True]


def test_log_with_invalid_first_line_is_parsed():
    [chat] = parse_content(b"// exported today\n" + build_tavern_log(build_tavern_line("You", "Hi")))

    assert (get_selected_texts(chat), chat.cast, chat.skipped[0].name) == (["Hi"], [Speaker("Mara")], "file, line 1")


def test_headerless_group_log_resolves_speakers_by_card_then_name():
    lines = [
        build_tavern_line("Mara", "1", original_avatar="mara 2.png"),
        build_tavern_line("Finn", "2"),
        build_tavern_line("Mara", "3"),
    ]

    [chat] = parse_content(build_tavern_log(*lines, character=None))

    assert chat.cast == [Speaker("Mara", "mara 2"), Speaker("Finn")]
    assert [item.texts[0].speaker for item in chat.lines] == [chat.cast[0], chat.cast[1], chat.cast[0]]


def test_choral_branches_share_family_and_swipes_keep_speakers():
    start = [{"role": "user", "content": "Go"}]
    reply = {"role": "assistant", "swipes": ["Left", "Right"], "swipeIndex": 1, "swipeCharacters": ["a.png", "b.png"]}
    branches = {"side": {"messages": [*start, reply]}, "main": {"name": "Main", "messages": start}}
    document = {"characterFilenames": ["a.png", "b.png"], "mainBranch": "main", "currentBranch": "side"}

    main, side = parse_content(document | {"branches": branches})

    assert (get_selected_texts(main), get_selected_texts(side)) == (["Go"], ["Go", "Right"])
    assert [text.speaker.card for text in side.lines[1].texts] == ["a", "b"]
    assert main.family == side.family
    assert not {*main.keys} & {*side.keys}


@pytest.mark.parametrize("swipe_id", [2, None, -1])
def test_current_text_missing_from_swipes_is_appended(swipe_id):
    [chat] = parse_content(
        build_tavern_log(build_tavern_line("Mara", "Three", swipes=["One", "Two"], swipe_id=swipe_id))
    )

    assert ([text.content for text in chat.lines[0].texts], get_selected_texts(chat)) == (
        ["One", "Two", "Three"],
        ["Three"],
    )
