"""Explains why a prompt would miss the provider's prompt cache."""

from collections.abc import Sequence
from typing import Any
from zlib import crc32

from characters.prompting import PromptBlock

from .sections import HISTORY_KIND, Section


def build_fingerprint(sections: Sequence[Section]) -> dict[str, Any]:
    """Return checksums, without text, from which the next turn can tell which cached section changed."""
    preamble, history = _split_cached_sections(sections)
    checksums = [section.checksum for section in preamble]
    return {"opening": checksums, "length": len(history), "history": _compute_checksum(history)}


def describe_cache_misses(
    sections: Sequence[Section], blocks: Sequence[PromptBlock], previous_fingerprint: dict[str, Any] | None
) -> list[str]:
    notes = [_describe_first_change(sections, previous_fingerprint)] if previous_fingerprint else []
    for block in blocks:
        if block.placement == "before" and block.is_volatile:
            notes.append(f"“{block.name}” comes before the history and may change each turn, which breaks the cache.")
        elif block.placement == "history" and block.depth:
            notes.append(f"“{block.name}” sits {block.depth} from the end, so the messages after it are not cached.")
    return [note for note in notes if note]


def _describe_first_change(sections: Sequence[Section], fingerprint: dict[str, Any]) -> str:
    preamble, history = _split_cached_sections(sections)
    for index, section in enumerate(preamble):
        if fingerprint["opening"][index : index + 1] != [section.checksum]:
            return f"“{section.name}” is not what it was for the reply before, which breaks the cache from there on."
    if len(preamble) < len(fingerprint["opening"]):
        return "A section before the history is gone since the reply before, which breaks the cache from there on."
    if _compute_checksum(history[: fingerprint["length"]]) != fingerprint["history"]:
        return "The window moved, or an earlier message changed, so the history is cached anew."
    return ""


def _split_cached_sections(sections: Sequence[Section]) -> tuple[list[Section], list[Section]]:
    """Split the sections up to the last cache breakpoint into the preamble and the history."""
    cached = sections[: max((index + 1 for index, section in enumerate(sections) if section.cache), default=0)]
    preamble = [section for section in cached if section.kind != HISTORY_KIND]
    return preamble, [section for section in cached if section.kind == HISTORY_KIND]


def _compute_checksum(sections: Sequence[Section]) -> int:
    return crc32(str([section.checksum for section in sections]).encode())
