import json

import pytest

from characters.actions.presets import export_preset, import_preset
from characters.models import Character, Lorebook, LoreEntry
from characters.prompting import ChatLine, LoreIndex, PromptContext, build_layout, expand_macros, render_greetings
from tests.support.refusals import expect_refusal

KEEPER = Character(name="The Keeper", nickname="Keeper", description="Tends a lamp", first_mes="Hi <USER>")


def build_test_layout(message, *entries, speaker=KEEPER, **context):
    book = Lorebook(pk=1)
    rows = [LoreEntry(pk=pk, book=book, **{"content": f"#{pk}"} | entry) for pk, entry in enumerate(entries, 1)]
    lore_index = LoreIndex(
        [(row.pk, row.keys) for row in rows],
        [row.pk for row in rows if row.constant],
        fetch_entries=lambda ids: [row for row in rows if row.pk in ids],
    )
    return build_layout(
        PromptContext(speaker=speaker, lines=[ChatLine("User", message)], **context), lore_index, ["memories", "recall"]
    )


def get_included_ids(layout):
    return sorted(activation.entry.pk for activation in layout.lore if not activation.drop_reason)


def get_texts(layout, placement):
    return [block.text for block in layout.render_blocks({}) if block.placement == placement]


@pytest.mark.parametrize(
    ("entry", "message", "should_activate"),
    [
        ({"keys": ["cat"]}, "A CAT!", True),
        ({"keys": ["cat"]}, "concatenate", False),
        ({"keys": ["cat"], "whole_words": False}, "concatenate", True),
        ({"keys": ["Cat"], "case_sensitive": True}, "cat", False),
        ({"keys": ["old tower"]}, "bold towers", True),
        ({"keys": ["钟楼"]}, "我去钟楼了", True),
        ({"keys": ["/c.t\\b/i"]}, "CUT了", True),
        ({"keys": ["c.t"]}, "cut", False),
        ({"keys": ["{{char}}"]}, "keeper?", True),
        ({"keys": ["cat"], "scan_depth": 0}, "cat", False),
        ({"keys": ["cat"], "probability": 0}, "cat", False),
        ({"keys": ["cat"], "delay": 3}, "cat", False),
        ({"keys": ["cat"], "secondary_keys": ["x"], "selective": False}, "cat", True),
        *[({"keys": ["a"], "secondary_keys": ["b", "c"], "logic": logic}, "a b", logic < 2) for logic in range(4)],
    ],
)
def test_key_matching(entry, message, should_activate):
    assert get_included_ids(build_test_layout(message, entry)) == ([1] if should_activate else [])


def test_recursion_groups_and_budget():
    first, second = {"keys": ["a"], "content": "see bell"}, {"keys": ["bell"]}
    assert get_included_ids(build_test_layout("a", first, second)) == [1, 2]
    assert get_included_ids(build_test_layout("a", first | {"prevent_recursion": True}, second)) == [1]
    assert get_included_ids(build_test_layout("a", first, second | {"exclude_recursion": True})) == [1]
    assert get_included_ids(build_test_layout("bell", second | {"delay_until_recursion": 1})) == []
    assert get_included_ids(
        build_test_layout("a", first | {"group": "g"}, first | {"group": "g", "group_override": True})
    ) == [2]
    long_entry = {"keys": ["a"], "content": "word " * 60}
    entries = [long_entry, long_entry | {"order": 200}, long_entry | {"ignore_budget": True}]
    assert get_included_ids(build_test_layout("a", *entries, context_tokens=400)) == [2, 3]


def test_entry_is_sticky_then_in_cooldown():
    timed_state, causes = {}, []
    for count, message in [(1, "a"), (3, "none"), (5, "a"), (7, "a")]:
        layout = build_test_layout(
            message, {"keys": ["a"], "sticky": 3, "cooldown": 2}, message_count=count, timed_effects=timed_state
        )
        timed_state = layout.timed_effects
        causes.append([activation.cause for activation in layout.lore])
    assert causes == [["key"], ["sticky"], [], ["key"]]


def test_slow_regex_times_out_with_warning():
    layout = build_test_layout("a" * 60 + "! cat", {"keys": ["/(a|aa)+$/"]}, {"keys": ["cat"]})
    assert get_included_ids(layout) == [2] and layout.warnings


def test_blocks_before_history_are_stable_across_turns():
    entries = [{"constant": True, "content": "@@depth 1\nFog"}, {"keys": ["bell"], "content": "It rings"}]
    speaker = Character(name="Keeper", scenario="Wind force {{roll:d9999}}")
    without_key, with_key = (
        build_test_layout(message, *entries, speaker=speaker, turn_seed=message) for message in ["hush", "bell"]
    )
    assert get_texts(without_key, "before") == get_texts(with_key, "before") and "Fog" in get_texts(
        without_key, "before"
    )
    assert get_texts(with_key, "after")[-1].endswith("It rings") and with_key.lore[1].key == "bell"


def test_imported_prompt_order_applies_and_survives_export(user):
    prompts = [
        {"identifier": "main", "content": "Be brief. {{memories}} {{odd}}"},
        {"identifier": "worldInfoBefore", "marker": True},
        {"identifier": "unlisted", "content": "Never sent"},
    ]
    order = [{"identifier": name, "enabled": True} for name in ["worldInfoBefore", "main"]]
    document = {"prompts": prompts, "prompt_order": [{"character_id": 100001, "order": order}], "wi_format": "<{0}>"}
    preset = import_preset(user, json.dumps(document | {"proxy_password": "hunter"}).encode())[0]
    assert b"hunter" not in export_preset(preset)
    speaker = Character(
        name="Keeper", description="Tall", system_prompt="{{original}}!", post_history_instructions="Go"
    )
    for tested_preset in [preset, import_preset(user, export_preset(preset))[0]]:
        layout = build_test_layout("bell", {"keys": ["bell"]}, preset=tested_preset, speaker=speaker)
        assert get_texts(layout, "before") == ["<#1>", "Be brief. [None] {{odd}}!", "About Keeper:\nTall"]
        assert (get_texts(layout, "after"), layout.placed, layout.unknown_macros) == (["Go"], {"memories"}, ["{{odd}}"])


def test_macro_expansion():
    context = PromptContext(speaker=KEEPER, user_name="{{char}}", variables={"n": 1})
    text = "{{CHAR}} {{user}}{{// no}}\n{{trim}}\n{{random::a::a}}{{roll:2d1+1}}{{incvar::n}}"
    assert expand_macros(context, text) == ("Keeper {{char}}a32", {"n": "2"})
    assert render_greetings(PromptContext(speaker=KEEPER)) == [("Hi User", {})]
    assert len({expand_macros(PromptContext(turn_seed=turn), "{{pick:a,b,c,d}}")[0] for turn in range(9)}) == 1
    with expect_refusal("macro_too_deep"):
        expand_macros(context, "{{random:" * 11 + "}}" * 11)
