"""Collect what one character knows and feels at a point in the story."""

from collections.abc import Sequence

from memoryproject.llm.tokens import estimate_tokens

from .entries import LedgerRecord
from .threads import SECRET, TENSION, build_threads, filter_by_kind, get_latest_relationships


def collect_knowledge(name: str, records: Sequence[LedgerRecord], token_budget: int) -> dict[str, list[str]]:
    """Return what `name` knows, as lines by heading.

    Summaries, group dynamics and callbacks are excluded, because only the narrator knows them.
    """
    experiences = [record.entry.characters[name] for record in reversed(records) if name in record.entry.characters]
    threads = build_threads(records)[::-1]
    secrets = [thread for thread in filter_by_kind(threads, SECRET) if thread.is_known_to(name)]
    sections = {
        "Feels now": [experience.emotional_state for experience in experiences[:1]],
        "Secrets they know": [thread.text for thread in secrets if thread.is_open],
        "Once secret, now known to all": [thread.text for thread in secrets if not thread.is_open],
        "Thinks, and has not said": [experience.private_thoughts for experience in experiences[:1]],
        "Toward others": [
            f"{other} ({shift.direction}): {shift.detail}"
            for (subject, other), (_, shift) in get_latest_relationships(records).items()
            if subject == name
        ],
        "Unresolved": [
            f"With {thread.people[1]}: {thread.text}"
            for thread in filter_by_kind(threads, TENSION)
            if thread.is_open and thread.people[0] == name
        ],
        "Has learned, latest first": [fact for experience in experiences for fact in experience.new_knowledge],
        "Has been through, latest first": [experience.chapter_experience for experience in experiences],
    }
    selected: dict[str, list[str]] = {heading: [] for heading in sections}
    # Take lines round-robin, so that one long section cannot use the whole budget.
    lines = [(index, heading, line) for heading in sections for index, line in enumerate(sections[heading])]
    for _, heading, line in sorted(lines, key=lambda item: item[0]):
        if line and (token_budget := token_budget - estimate_tokens(line) - 2) >= 0:
            selected[heading].append(line)
    return {heading: section_lines for heading, section_lines in selected.items() if section_lines}
