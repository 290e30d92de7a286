"""Rendering profile items as text for pages and prompts."""

from collections.abc import Iterable
from typing import NamedTuple

from memoryproject.llm.tokens import estimate_tokens

from .models import Item

Kind = Item.Kind
VERBATIM_HEADING = "In their own words"
HEADINGS: dict[str, str] = {
    Kind.PREFERENCE: "Preferences",
    Kind.PATTERN: "Patterns",
    Kind.CONTEXT: "Current context",
    Kind.INTEREST: "Interests",
}
_LABELS: dict[str, str] = {Kind.NAME: "User", Kind.ROLE: "Role"}


class RenderedLine(NamedTuple):
    heading: str
    text: str


def render_line(item: Item) -> RenderedLine:
    if item.verbatim:
        suffix = f" (said {item.said_on.day} {item.said_on:%B %Y})" if item.said_on else ""
        return RenderedLine(VERBATIM_HEADING, f'- "{item.value}"{suffix}')
    if item.kind in Item.SINGLE:
        return RenderedLine("", f"{_LABELS[item.kind]}: {item.value}" if item.kind in _LABELS else item.value)
    prefix = f"{item.key.replace('_', ' ')}: " if item.key and item.kind != Kind.PATTERN else ""
    return RenderedLine(HEADINGS[item.kind], f"- {prefix}{item.value}")


def format_label(item: Item) -> str:
    """Return the text of `item` without its heading, for display to its owner."""
    return f"Name: {item.value}" if item.kind == Kind.NAME else render_line(item).text.removeprefix("- ")


def list_displayed_items(items: Iterable[Item]) -> list[Item]:
    """Return `items` sorted by kind, without those that are already a line of the free text."""
    items = sorted(items, key=lambda item: Kind.values.index(item.kind))
    text_lines = items[0].value.casefold().splitlines() if items and items[0].kind == Kind.TEXT else []
    return [item for item in items if item.kind == Kind.TEXT or render_line(item).text.casefold() not in text_lines]


def join_lines(lines: Iterable[RenderedLine]) -> str:
    groups: dict[str, list[str]] = {}
    for heading, text in lines:
        groups.setdefault(heading, []).append(text)
    return "\n\n".join("\n".join([f"{heading}:", *texts] if heading else texts) for heading, texts in groups.items())


def render_items(items: Iterable[Item]) -> str:
    return join_lines(map(render_line, list_displayed_items(items)))


def count_item_tokens(items: Iterable[Item]) -> int:
    return estimate_tokens(render_items(items))
