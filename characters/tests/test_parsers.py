from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from characters.formats import lorebook
from characters.formats.card import FIELD_READERS, read_card, write_card
from characters.formats.containers import unpack_card_file
from characters.formats.preset import read_preset
from characters.formats.values import join_commas, split_commas
from characters.prompting import PromptContext, expand_macros
from characters.prompting.keys import KeyIndex
from memoryproject.core.errors import ApplicationError

from .samples import build_card, build_png, build_zip

scalars = st.none() | st.booleans() | st.integers(-1, 9) | st.sampled_from(["", "1", "true", "word", "a, b"])
json_values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.just("prompt"), scalars)


def build_object_strategy(keys):
    return st.dictionaries(st.sampled_from(list(keys)), json_values, max_size=4)


@given(st.sampled_from([build_png(chara=build_card()), build_zip({"card.json": build_card()})]), st.data())
def test_corrupt_file_is_parsed_correctly_or_rejected(content, data):
    index = data.draw(st.integers(0, len(content) - 1))
    with suppress(ApplicationError):
        assert unpack_card_file(content[:index]).document == build_card()
    with suppress(ApplicationError):
        assert isinstance(
            unpack_card_file(content[:index] + bytes([content[index] ^ 85]) + content[index + 1 :]).document, dict
        )


@given(build_object_strategy(FIELD_READERS), build_object_strategy(["depth_prompt", "talkativeness", "odd"]))
def test_card_fields_survive_round_trip(data, extensions):
    try:
        parsed = read_card(build_card(**data, extensions=extensions))
    except ApplicationError:
        return
    assert read_card(write_card(parsed)).fields == parsed.fields


@given(
    st.lists(
        build_object_strategy(
            ["key", "keys", "enabled", *(spec.world_key for spec in lorebook.ENTRY_FIELD_SPECS.values())]
        ),
        max_size=2,
    ),
    st.sampled_from(["card", "world"]),
)
def test_entries_survive_round_trip_in_each_dialect(entries, dialect):
    try:
        parsed = lorebook.read_book({"entries": [entry | {"content": "Lit"} for entry in entries]})
    except ApplicationError:
        return
    round_tripped = lorebook.read_book(lorebook.write_book(parsed, dialect))
    assert [entry | {"remainder": 0} for entry in round_tripped.entries] == [
        entry | {"remainder": 0} for entry in parsed.entries
    ]


@given(
    st.lists(
        build_object_strategy(["identifier", "role", "content", "marker", "injection_position"]), min_size=1, max_size=3
    )
)
def test_preset_keeps_every_prompt_or_is_rejected(prompts):
    with suppress(ApplicationError):
        assert len({prompt["identifier"] for prompt in read_preset({"prompts": prompts})[0]["prompts"]}) == len(prompts)


@given(st.lists(st.sampled_from(["a", "b c", "one, two", "/x{1,2}/i", "钟楼"])))
def test_split_commas_inverts_join_commas(keys):
    assert split_commas(join_commas(keys)) == keys


@given(st.text("{}:xy \n", max_size=20))
def test_text_without_known_macro_is_unchanged(text):
    assert expand_macros(PromptContext(), text)[0] == text


@given(st.lists(st.text("aC 钟", max_size=6).map(str.strip).filter(bool), max_size=5), st.text("Ac钟 ", max_size=30))
def test_key_index_agrees_with_substring_search(keys, text):
    entry_ids = KeyIndex([(index, [key]) for index, key in enumerate(keys)]).find_candidates(text)
    assert entry_ids == {index for index, key in enumerate(keys) if key.lower() in text.lower()}


@given(st.text("abc ", min_size=20, max_size=40), st.integers(0, 19), st.integers(1, 20))
def test_key_index_finds_any_substring(text, start, length):
    key = text[start : start + length].strip()
    assert KeyIndex([(0, [key])]).find_candidates(text) == ({0} if key else set())


def test_world_entries_are_sorted_by_numeric_uid():
    entries = {uid: {"key": [], "content": uid} for uid in ["10", "2"]}
    assert [entry["content"] for entry in lorebook.read_book({"entries": entries}).entries] == ["2", "10"]
