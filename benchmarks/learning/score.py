"""Each turn of turns.json has labels, which are regular expressions joined by " & ", all of which must match.

`facts` and `profile` list the expected outputs and `also` the optional ones. An output that matches `never` is wrong.
A fact is matched with its dates. `context` has the earlier messages, which alternate and start with the user's.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from usermemory.facts.extraction import extract_facts
from usermemory.facts.instructions import TurnLine
from usermemory.learning.client import ExtractionClient
from usermemory.profile.analysis import ContextLine, UserStatement, propose_changes

SENT_AT = datetime(2026, 3, 10, 12, tzinfo=UTC)


@dataclass
class Metrics:
    output_count: int = 0
    correct_count: int = 0
    label_count: int = 0
    matched_label_count: int = 0
    failed_call_count: int = 0

    def record_turn(self, texts: Sequence[str], labels: Labels) -> list[str]:
        """Add one turn's extracted `texts` to the counts, and return those that are correct."""
        correct_texts = [text for text in texts if labels.accepts_text(text)]
        self.output_count += len(texts)
        self.correct_count += len(correct_texts)
        self.label_count += len(labels.expected)
        for label in labels.expected:
            self.matched_label_count += any(matches_label(label, text) for text in correct_texts)
        return correct_texts

    def __str__(self) -> str:
        precision = self.correct_count / (self.output_count or 1)
        recall = self.matched_label_count / (self.label_count or 1)
        return (
            f"precision {precision:.0%} ({self.correct_count} of {self.output_count}), recall {recall:.0%} "
            f"({self.matched_label_count} of {self.label_count}), failed calls {self.failed_call_count}"
        )


class Labels(NamedTuple):
    expected: list[str]
    allowed: list[str]
    forbidden: str

    def accepts_text(self, text: str) -> bool:
        is_forbidden = self.forbidden and matches_label(self.forbidden, text)
        return not is_forbidden and any(matches_label(label, text) for label in self.expected + self.allowed)


def matches_label(label: str, text: str) -> bool:
    return all(re.search(pattern, text, re.IGNORECASE) for pattern in label.split(" & "))


def load_turns() -> list[dict[str, Any]]:
    return json.loads(Path(__file__).with_name("turns.json").read_text(encoding="utf-8"))


def extract_fact_texts(client: ExtractionClient, turn: dict[str, Any]) -> list[str]:
    day = SENT_AT.date()
    character = turn.get("character", "")
    lines = [TurnLine(True, "", turn["user"], day), TurnLine(False, character, turn["reply"], day, bool(character))]
    context = [TurnLine(line.by_user, "", line.text, day) for line in build_context(client, turn)]
    verified_facts = extract_facts(client, lines, context=context).verified_facts
    return [" ".join([verified.fact.content, *verified.dates.values()]) for verified in verified_facts]


def build_context(client: ExtractionClient, turn: dict[str, Any]) -> list[ContextLine]:
    texts = [] if client.quotes_only else turn.get("context", [])
    return [ContextLine(index % 2 == 0, text) for index, text in enumerate(texts)]


def extract_profile_texts(client: ExtractionClient, turn: dict[str, Any]) -> list[str]:
    if "character" in turn:
        return []  # Profile items are never extracted from role-play.
    items = [
        proposal.item
        for proposal in propose_changes(
            client, [UserStatement(turn["user"], SENT_AT, context=build_context(client, turn))], []
        )
        if proposal.item.value
    ]
    # A verbatim item is displayed without its kind.
    return [
        item.value if item.verbatim else f"{item.kind}: {item.key} {item.value}".replace(":  ", ": ") for item in items
    ]


def build_fact_labels(turn: dict[str, Any]) -> Labels:
    return Labels(turn.get("facts", []), turn.get("also", []), turn.get("never", ""))


def build_profile_labels(turn: dict[str, Any]) -> Labels:
    # A profile item may match any fact label, unless its kind is name or role.
    allowed = [f"^(?!name: |role: ) & {label}" for label in [*turn.get("facts", []), *turn.get("also", [])]]
    expected = [label if ": " in label else f"^(?!name: |role: ) & {label}" for label in turn.get("profile", [])]
    return Labels(expected, allowed, turn.get("never", ""))
