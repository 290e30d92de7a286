"""Helpers shared by the Word and EPUB readers."""

import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from operator import and_

from lxml import etree

from .wrapping import detect_hard_wrapping

SCENE_BREAK = "* * *"
# Bit flags. Their sum is also the number of Markdown asterisks for that emphasis.
ITALIC, BOLD = 1, 2
Run = tuple[str, int]


@dataclass
class Document:
    """A parsed file. `blocks` holds its paragraphs, including empty ones."""

    title: str
    blocks: Sequence[str]
    footnotes: Sequence[str]

    @property
    def text(self) -> str:
        # When hard-wrapped text is pasted into a document, each line becomes a paragraph.
        if "" in self.blocks and detect_hard_wrapping(self.blocks):
            return "\n".join(self.blocks)
        return "\n\n".join(filter(None, self.blocks))


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    # Read at most the declared size, so that a member with a false header cannot exhaust memory.
    with archive.open(name) as file:
        return file.read(archive.getinfo(name).file_size)


def parse_xml_member(archive: zipfile.ZipFile, name: str) -> etree.Element:
    return etree.fromstring(read_member(archive, name), etree.XMLParser(resolve_entities=False))


def format_runs(runs: Iterable[Run]) -> str:
    """Join `runs` as Markdown, with asterisks around italic and bold text."""
    pieces = []
    for _, group in groupby(runs, lambda run: bool(run[1])):
        adjacent_runs = list(group)
        # Emphasis shared by all adjacent runs encloses them, as in *a **b** c*.
        shared_emphasis = reduce(and_, (emphasis for _, emphasis in adjacent_runs))
        inner_texts = [
            _wrap_in_asterisks((text for text, _ in same_runs), emphasis - shared_emphasis)
            for emphasis, same_runs in groupby(adjacent_runs, lambda run: run[1])
        ]
        pieces.append(_wrap_in_asterisks(inner_texts, shared_emphasis))
    return "".join(pieces).strip()


def _wrap_in_asterisks(texts: Iterable[str], count: int) -> str:
    text, asterisks = "".join(texts), "*" * count
    return text.replace(text.strip(), asterisks + text.strip() + asterisks, 1) if count and text.strip() else text


def format_heading(level: int, text: str) -> str:
    return f"{'#' * level} {' '.join(text.split())}"
