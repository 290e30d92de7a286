"""Minimal regression tests for the fuzzer's findings."""

from datetime import UTC

import pytest

from characters.prompting import PromptContext, expand_macros
from conversations.imports.formats.dates import parse_date
from conversations.imports.tests.samples import to_bytes
from tests.support.refusals import expect_refusal

from .seeds import SEEDS
from .targets import run_input

INVALID_INPUTS = [
    ("preset", {"temperature": 1, "prompt_order": True}, "prompt_order"),
    ("preset", {"temperature": 1, "prompt_order": ["order"]}, "prompt_order"),
]


@pytest.mark.parametrize(("target", "data", "field_name"), INVALID_INPUTS, ids=range(len(INVALID_INPUTS)))
def test_invalid_field_is_rejected_and_named(user, target, data, field_name):
    with expect_refusal("invalid_field", match=field_name):
        run_input(target, user, to_bytes(data))


def test_date_with_oversized_minutes_is_rejected():
    with expect_refusal("invalid_date"):
        parse_date(f"June 3, 2:{'4' * 40}.5", UTC)


def test_trim_macro_expands_inside_pick():
    assert expand_macros(PromptContext(), "a\n{{pick:{{trim}}b}}")[0] == "ab"


@pytest.mark.parametrize("target", sorted(SEEDS.keys() - {"account"}))
def test_every_seed_is_accepted(user, target):
    """A rejected seed would keep the fuzzer from reaching the code after the first validation."""
    for seed in SEEDS[target]():
        run_input(target, user, seed)
