"""An excerpt is what the ref of a recalled message resolves to.

A new ref names one passage. A ref that release 0.1.0 stored may include the adjacent messages too.
"""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from .index.reader import IndexReader
from .index.texts import PassageText, load_neighbours, load_passage_texts
from .models import Passage, SearchIndex

# A ref packs the hit's passage id, two side bits and a checksum of all its passage ids.
_BEFORE, _AFTER, _SIDE_BITS, _CHECKSUM_BITS = 1, 2, 2, 10


@dataclass
class Excerpt:
    hit: PassageText
    before: PassageText | None = None
    after: PassageText | None = None

    @property
    def passages(self) -> list[PassageText]:
        return [passage for passage in (self.before, self.hit, self.after) if passage]

    @property
    def transcript(self) -> str:
        if len(self.passages) == 1:
            return self.hit.text
        return "\n".join(f"{passage.speaker}: {passage.text}" for passage in self.passages)

    @property
    def side_flags(self) -> int:
        return _BEFORE * bool(self.before) | _AFTER * bool(self.after)

    @property
    def ref(self) -> int:
        checksum = zlib.crc32(repr([passage.passage_id for passage in self.passages]).encode()) % 2**_CHECKSUM_BITS
        return (self.hit.passage_id << _SIDE_BITS | self.side_flags) << _CHECKSUM_BITS | checksum

    def keep_sides(self, side_flags: int) -> Excerpt:
        return Excerpt(
            self.hit, self.before if side_flags & _BEFORE else None, self.after if side_flags & _AFTER else None
        )


def _get_passage_id(ref: int) -> int:
    return ref >> (_CHECKSUM_BITS + _SIDE_BITS)


def decode_ref(ref: int) -> tuple[int, list[int]]:
    """Return the id of the hit's passage, and the quoted messages' positions relative to the hit."""
    return _get_passage_id(ref), decode_sides(ref >> _CHECKSUM_BITS)


def decode_sides(side_flags: int) -> list[int]:
    return [0, *([-1] if side_flags & _BEFORE else []), *([1] if side_flags & _AFTER else [])]


def resolve_local_refs(refs: Collection[int], owned_passages: QuerySet[Passage]) -> dict[int, Excerpt]:
    """Omit a ref whose hit was changed or deleted. If only a neighbour was, return the hit alone."""
    ids = owned_passages.filter(pk__in=[*map(_get_passage_id, refs)]).values_list("pk", flat=True)
    full_excerpts = load_full_excerpts([*ids])
    excerpts = {}
    for ref in refs:
        if full_excerpt := full_excerpts.get(_get_passage_id(ref)):
            excerpt = full_excerpt.keep_sides(ref >> _CHECKSUM_BITS)
            excerpts[ref] = excerpt if excerpt.ref == ref else Excerpt(excerpt.hit)
    return excerpts


def load_full_excerpts(passage_ids: Sequence[int]) -> dict[int, Excerpt]:
    """Return each passage with both of its neighbours, by passage id."""
    hits = load_passage_texts(SearchIndex.Kind.MESSAGES, passage_ids)
    return {excerpt.hit.passage_id: excerpt for excerpt in add_neighbours(hits)}


def add_neighbours(hits: Sequence[PassageText], reader: IndexReader | None = None) -> list[Excerpt]:
    neighbours = {
        (passage.conversation_id, passage.position, side): passage for side, passage in load_neighbours(hits, reader)
    }
    return [
        Excerpt(hit, *(neighbours.get((hit.conversation_id, hit.position + side, side)) for side in (-1, 1)))
        for hit in hits
    ]
