"""Choose the names that a book has used by a given chapter, so that a later name reveals nothing."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Protocol

from .ledger.names import contains_phrase, fold_text
from .models import Story


class NamedRow(Protocol):
    name: str
    aliases: list[str]
    edited: bool


class NameHistory:
    """The names of a story as of the end of chapter `number`.

    With `hide_unused`, a name that the book has not used at all also gives way to an alias that it has used.
    """

    def __init__(self, story: Story, number: int, hide_unused: bool = False) -> None:
        self.story, self.number, self.hide_unused = story, number, hide_unused

    @cached_property
    def _earlier_text(self) -> str:
        return _fold_chapters(self.story.chapters.filter(number__lte=self.number).values_list("content", flat=True))

    @cached_property
    def _later_text(self) -> str:
        # Names come only from chapters that the ledger has read.
        chapters = self.story.chapters.filter(number__gt=self.number, ledger__isnull=False)
        return _fold_chapters(chapters.values_list("content", flat=True))

    def is_later(self, name: str) -> bool:
        """Return whether `name`, or a word of it, first occurs after the chapter."""
        return bool(self._later_text) and any(
            not contains_phrase(self._earlier_text, phrase) and contains_phrase(self._later_text, phrase)
            for phrase in [name, *name.split()]
        )

    def choose_name(self, row: NamedRow) -> str:
        if not row.aliases or not (self.hide_unused or self._later_text):
            return row.name
        used_words = [word for word in row.name.split() if contains_phrase(self._earlier_text, word)]
        # Only the user renames a row, so the first word of an unedited name has meant this row from the start.
        if not row.edited and row.name.split()[0] in used_words:
            return row.name
        if not (self.is_later(row.name) or (self.hide_unused and not used_words)):
            return row.name
        used_aliases = [alias for alias in row.aliases if contains_phrase(self._earlier_text, alias)]
        former_names = self.list_aliases(row) if self.is_later(row.name) else []
        return next(iter([*used_aliases, *former_names]), row.name)

    def list_aliases(self, row: NamedRow) -> list[str]:
        return [alias for alias in row.aliases if not self.is_later(alias)]

    def build_replacements(self, rows: Iterable[NamedRow]) -> dict[str, str]:
        """Map the name of each of `rows` that had another name by the chapter to that name."""
        return {row.name: name for row in rows if (name := self.choose_name(row)) != row.name}


def replace_names(text: str, replacements: dict[str, str]) -> str:
    if not replacements:
        return text
    names: Sequence[str] = sorted(replacements, key=len, reverse=True)
    pattern = rf"(?<![A-Za-z])(?:{'|'.join(map(re.escape, names))})(?![A-Za-z])"
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def _fold_chapters(texts: Iterable[str]) -> str:
    return fold_text("\n".join(texts))
