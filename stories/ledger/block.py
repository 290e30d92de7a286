"""Render the ledger as a <character_continuity> block within a token budget."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby
from pathlib import Path

from memoryproject.core.prompts import escape_tags, render_prompt
from memoryproject.llm.tokens import estimate_tokens

from .entries import CharacterExperience, LedgerRecord
from .threads import (
    CALLBACK,
    SECRET,
    TENSION,
    Thread,
    build_threads,
    filter_by_kind,
    get_latest_feelings,
    get_latest_relationships,
)

INSTRUCTION_PATH = Path(__file__).parents[1] / "prompts" / "continuity.txt"
FULL_DETAIL_CHAPTERS = 3
# Recent entries beyond this fraction of the budget are dropped before any open thread.
RECENT_BUDGET_FRACTION = 0.7


class Priority(IntEnum):
    """When over budget, lines are dropped by ascending priority, and oldest first within a priority."""

    CLOSED_CALLBACK = 0
    DORMANT_CALLBACK = 1
    OLD_CHAPTER = 2
    OLD_STATE = 3
    RECENT_EXCESS = 4
    OPEN_THREAD = 5
    RECENT = 6
    SECRET = 7


@dataclass
class BlockLine:
    section: str
    kind: str
    chapter: int
    text: str
    priority: Priority

    @property
    def heading(self) -> str:
        return self.section.replace("_", " ").capitalize()

    @property
    def parts(self) -> list[str]:
        return self.text.removeprefix("- ").split(" | ")


@dataclass(frozen=True)
class ContinuityBlock:
    text: str = ""
    included: list[BlockLine] = field(default_factory=list)
    left_out: list[BlockLine] = field(default_factory=list)

    @property
    def token_count(self) -> int:
        return estimate_tokens(self.text)


def build_block(records: Sequence[LedgerRecord], number: int, token_budget: int) -> ContinuityBlock:
    """Build the block for writing chapter `number`, from the records of earlier chapters only."""
    earlier_records = [record for record in records if record.number < number]
    if not earlier_records:
        return ContinuityBlock()
    threads = build_threads(earlier_records)
    lines = [
        *_build_recent_lines(earlier_records[-FULL_DETAIL_CHAPTERS:], round(token_budget * RECENT_BUDGET_FRACTION)),
        *_build_summary_lines(earlier_records),
        *_build_thread_lines(threads),
    ]
    drop_order = sorted(range(len(lines)), key=lambda index: (lines[index].priority, lines[index].chapter, -index))
    escaped_lines = [escape_tags(" ".join(line.text.split())) for line in lines]

    def render_block(drop_count: int) -> str:
        included_indexes = sorted(drop_order[drop_count:])
        sections = [
            "\n".join([f"<{section}>", *(escaped_lines[index] for index in indexes), f"</{section}>"])
            for section, indexes in groupby(included_indexes, lambda index: lines[index].section)
        ]
        return "\n".join(
            ["<character_continuity>", render_prompt(INSTRUCTION_PATH), *sections, "</character_continuity>"]
        )

    drop_counts = range(len(lines) + 1)
    drop_count = bisect_left(drop_counts, True, key=lambda count: estimate_tokens(render_block(count)) <= token_budget)
    text = render_block(drop_count) if drop_count in drop_counts else ""
    included = [lines[index] for index in sorted(drop_order[drop_count:])]
    return ContinuityBlock(text, included, [lines[index] for index in drop_order[:drop_count]])


def _build_recent_lines(records: Sequence[LedgerRecord], remaining_tokens: int) -> Iterator[BlockLine]:
    for record in reversed(records):
        entry, group = record.entry, record.entry.group_dynamics
        unspoken = "; ".join(group.unspoken_things)
        group_fields = {"Group tension": group.overall_tension, "Power": group.power_balance, "Unspoken": unspoken}
        texts = [
            _format_fields({"Events": entry.summary}),
            *(_format_experience(name, experience) for name, experience in entry.characters.items()),
            _format_fields(group_fields),
        ]
        for text in filter(None, texts):
            remaining_tokens -= estimate_tokens(text)
            priority = Priority.RECENT if remaining_tokens >= 0 else Priority.RECENT_EXCESS
            yield BlockLine(f"chapter_{record.number}_ledger", "recent entry", record.number, text, priority)


def _format_experience(name: str, experience: CharacterExperience) -> str:
    # `shift.unresolved` and `shift.callback_seed` are omitted here: they are listed with the threads.
    fields = {
        "feels": experience.emotional_state,
        "went through": experience.chapter_experience,
        "learned": "; ".join(experience.new_knowledge),
        "thinks privately": experience.private_thoughts,
    }
    for other, shift in experience.relationship_shifts.items():
        fields[f"toward {other}"] = f"{shift.direction}, {shift.detail}".removesuffix(", ")
    return f"{name} {_format_fields(fields)}"


def _format_fields(fields: dict[str, str]) -> str:
    return " | ".join(f"{label}: {text}" for label, text in fields.items() if text)


def _build_summary_lines(records: Sequence[LedgerRecord]) -> list[BlockLine]:
    """Summarize older chapters: their events, and the feelings that no later chapter has changed."""
    older_records = records[:-FULL_DETAIL_CHAPTERS]
    last_older_number = older_records[-1].number if older_records else 0
    summaries = [
        (record.number, record.entry.summary, Priority.OLD_CHAPTER) for record in older_records if record.entry.summary
    ]
    for name, (number, feeling) in get_latest_feelings(records).items():
        summaries.append((number, f"{name} was last seen feeling: {feeling}", Priority.OLD_STATE))
    for (name, other), (number, shift) in get_latest_relationships(records).items():
        summaries.append((number, f"{name} toward {other}: {shift.direction}, {shift.detail}", Priority.OLD_STATE))
    return [
        BlockLine("earlier_chapters", "older chapter", number, f"Ch. {number}: {text}", priority)
        for number, text, priority in sorted(summaries, key=lambda item: -item[0])
        if number <= last_older_number
    ]


def _build_thread_lines(threads: Sequence[Thread]) -> Iterator[BlockLine]:
    for kind, section in {TENSION: "unresolved_tensions", SECRET: "secrets", CALLBACK: "callback_bank"}.items():
        for thread in reversed(filter_by_kind(threads, kind)):
            if thread.is_open or kind != TENSION:
                label = f"{thread.status} {kind}"
                text = f"- {thread.format_summary()}"
                yield BlockLine(section, label, thread.last_chapter, text, _get_thread_priority(thread))


def _get_thread_priority(thread: Thread) -> Priority:
    if thread.kind == SECRET:
        return Priority.SECRET if thread.is_open else Priority.OLD_STATE
    if not thread.is_open:
        return Priority.CLOSED_CALLBACK
    return Priority.DORMANT_CALLBACK if thread.status == "dormant" else Priority.OPEN_THREAD
