"""The integer keys in `Version.dependencies`. Each names one source that was in a reply's prompt."""

from collections.abc import Iterable
from enum import IntEnum

from django.apps import apps

from memoryproject.accounts.registry import RestoreContext

KIND_COUNT = 16
# A passage's id is its page's id times this, plus a number derived from its offset.
PASSAGES_PER_PAGE = 2**20


class SourceKind(IntEnum):
    """The values are stored."""

    MESSAGE = 0
    FACT = 1
    PROFILE_ITEM = 2
    DIARY_ENTRY = 3
    DOCUMENT_PASSAGE = 4
    DIGEST = 5

    def build_key(self, source_id: int) -> int:
        return source_id * KIND_COUNT + self

    def select_ids(self, keys: Iterable[int]) -> list[int]:
        """Return the source ids of those `keys` that are of this kind."""
        return [key // KIND_COUNT for key in keys if key % KIND_COUNT == self]


_MODEL_LABELS = {
    SourceKind.MESSAGE: "conversations.Message",
    SourceKind.FACT: "facts.Fact",
    SourceKind.PROFILE_ITEM: "profile.Item",
    SourceKind.DIARY_ENTRY: "diary.Entry",
    SourceKind.DOCUMENT_PASSAGE: "recall.Page",
    SourceKind.DIGEST: "timeline.Digest",
}


def renumber_key(ids: RestoreContext, key: int) -> int:
    """Convert a key from an account export to the ids of this server."""
    source_id, kind_value = divmod(key, KIND_COUNT)
    kind = SourceKind(kind_value)
    scale = PASSAGES_PER_PAGE if kind == SourceKind.DOCUMENT_PASSAGE else 1
    row_id, offset = divmod(source_id, scale)
    return kind.build_key(ids.map_id(apps.get_model(_MODEL_LABELS[kind]), row_id) * scale + offset)
