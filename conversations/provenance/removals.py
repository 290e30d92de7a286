"""A removal of text from memory, described in the same way for every kind of source."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from memoryproject.search.disclosure import Detection, RemovedText


class Cause(NamedTuple):
    """The row whose return to memory undoes a withdrawal. With neither id, nothing can."""

    message_id: int | None = None
    conversation_id: int | None = None


@dataclass
class Reach:
    """Where to look for the dependents of a text."""

    keys: set[int] = field(default_factory=set)
    # By conversation id. The replies after that position had the text in their history.
    positions: dict[int, int] = field(default_factory=dict)
    # The messages that are fork copies of it.
    copy_message_ids: set[int] = field(default_factory=set)
    # Single versions that had it in their prompt.
    version_ids: set[int] = field(default_factory=set)


@dataclass(eq=False)
class Removal:
    text: RemovedText
    reach: Reach
    cause: Cause = field(default_factory=Cause)
    # A reply that ended before this time cannot have seen the text.
    written_at: datetime | None = None
    # A chat that was closed to the others still remembers its own messages.
    exempt_conversation_id: int | None = None


class Disclosure(NamedTuple):
    """A version that reveals the text of `removal`."""

    version_id: int
    removal: Removal
    detection: Detection
