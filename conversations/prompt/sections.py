"""Orders a prompt's sections and sets its cache breakpoints."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32
from zoneinfo import ZoneInfo

from django.utils import timezone

from characters.prompting import PromptBlock
from memoryproject.accounts.models import User

from .history import estimate_message_tokens
from .window import HistoryMessage

INSTRUCTIONS_KIND = "Instructions, character and lore"
HISTORY_KIND = "History"
DATE_KIND = "Today's date"
CLOSING_KIND = "Notes and lore for this turn"


class Section(NamedTuple):
    name: str
    role: str
    text: str
    tokens: int
    kind: str  # Its category in the stored outline. Unlike `name`, it never contains text from a card.
    checksum: int  # Changes when `text` does.
    cache: bool = False  # A cache breakpoint follows it.


def build_section(name: str, role: str, text: str, kind: str = CLOSING_KIND) -> Section:
    # The checksum is stored, so it is limited to 16 bits, which cannot identify a deleted text.
    return Section(name, role, text, estimate_message_tokens(text), kind, crc32(text.encode()) & 0xFFFF)


def describe_today(owner: User) -> str:
    """Return the date in the time zone of `owner`. It has no time of day, so that it stays cached."""
    today = timezone.localdate(timezone=ZoneInfo(owner.time_zone))
    return f"Today is {today:%A}, {today.day} {today:%B %Y} ({today})."


def arrange_sections(
    blocks: Sequence[PromptBlock],
    window: Sequence[HistoryMessage],
    system_memory: Sequence[Section],
    turn_memory: Sequence[Section],
) -> list[Section]:
    """Order all sections. `system_memory` precedes the history and is cached; `turn_memory` is not cached."""
    preamble = [block for block in blocks if block.placement == "before"]
    stable_count = next((index for index, block in enumerate(preamble) if block.is_volatile), len(preamble))
    depth_blocks = sorted((block for block in blocks if block.placement == "history"), key=lambda block: -block.depth)
    # A block at a depth moves every turn, so only the history before the deepest one can be cached.
    cacheable_count = max(len(window) - (depth_blocks[0].depth if depth_blocks else 0), 0)
    uncached_history = []
    for index in range(cacheable_count, len(window) + 1):
        blocks_at_index = [block for block in depth_blocks if max(len(window) - block.depth, 0) == index]
        uncached_history += _convert_blocks(blocks_at_index, CLOSING_KIND)
        uncached_history += map(_convert_message, window[index : index + 1])
    return [
        *_add_breakpoint(_convert_blocks(preamble[:stable_count], INSTRUCTIONS_KIND)),
        *_add_breakpoint(_convert_blocks(preamble[stable_count:], INSTRUCTIONS_KIND)),
        *_add_breakpoint(system_memory),
        *_add_breakpoint([_convert_message(message) for message in window[:cacheable_count]]),
        *uncached_history,
        *turn_memory,
        *_convert_blocks([block for block in blocks if block.placement == "after"], CLOSING_KIND),
    ]


def build_outline(sections: Sequence[Section]) -> list[tuple[str, int]]:
    """Return (kind, token count) pairs in prompt order."""
    token_counts: Counter[str] = Counter()
    for section in sections:
        token_counts[section.kind] += section.tokens
    return list(token_counts.items())


def _convert_blocks(blocks: Sequence[PromptBlock], kind: str) -> list[Section]:
    return [build_section(block.name, block.role, block.text, kind) for block in blocks]


def _convert_message(message: HistoryMessage) -> Section:
    name = f"Message from {message.name}" if message.name else "Message"
    return Section(name, message.role, message.text, message.tokens, HISTORY_KIND, message.version_id)


def _add_breakpoint(sections: Sequence[Section]) -> list[Section]:
    return [*sections[:-1], sections[-1]._replace(cache=True)] if sections else []
