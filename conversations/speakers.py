"""Pure functions that select the next speakers in a group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import regex

# These scripts put no space around a name, or join particles to it.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_STOPWORDS = {"the", "mr", "mrs", "ms", "miss", "dr", "sir", "old", "your", "my", "der", "die", "das", "el", "la", "le"}


@dataclass(frozen=True)
class SpeakerCandidate:
    id: int
    names: Sequence[str]
    muted: bool = False


def select_speaker_ids(members: Sequence[SpeakerCandidate], order: str, text: str, last_id: int | None) -> list[int]:
    """Return the ids of the members who reply to `text`, given a `Conversation.Order` and the last speaker's id."""
    unmuted_ids = [member.id for member in members if not member.muted]
    if len(members) == 1 or order == "all":
        return unmuted_ids
    if order == "hand":
        return []
    if order == "mention" and (mentioned_ids := [pk for pk in find_mentions(members, text) if pk in unmuted_ids]):
        return mentioned_ids
    ids = [member.id for member in members]
    next_index = ids.index(last_id) + 1 if last_id in ids else 0
    return [pk for pk in ids[next_index:] + ids[:next_index] if pk in unmuted_ids][:1]


def find_mentions(members: Sequence[SpeakerCandidate], text: str) -> list[int]:
    """Return the ids of the members that `text` names in full or by a unique name part, in order of first mention."""
    parts_by_id = {member.id: _split_names(member) for member in members}
    part_counts = Counter(part for parts in parts_by_id.values() for part in parts)
    ids_by_name: dict[str, list[int]] = {}
    for member in members:
        unique_parts = {part for part in parts_by_id[member.id] if part_counts[part] == 1}
        for name in {name.strip().lower() for name in member.names} | unique_parts:
            ids_by_name.setdefault(name, []).append(member.id)
    # Longest first, so that "Ann Marie" is not also a mention of "Ann".
    names = sorted(filter(None, ids_by_name), key=len, reverse=True)
    if not names:
        return []
    pattern = regex.compile("|".join(f"({_build_pattern(name)})" for name in names), regex.V1 | regex.IGNORECASE)
    return list(dict.fromkeys(pk for match in pattern.finditer(text) for pk in ids_by_name[names[match.lastindex - 1]]))


def _split_names(member: SpeakerCandidate) -> set[str]:
    words = [word for name in member.names for word in regex.findall(r"[\p{L}\p{M}ー]{2,}", name)]
    # In a name with capitals, such as "Hypatia of Alexandria", the lowercase words are particles.
    has_capitals = any(word[0].isupper() for word in words)
    return {word.lower() for word in words if not (has_capitals and word[0].islower())} - _STOPWORDS


def _build_pattern(name: str) -> str:
    pattern = regex.escape(name)
    if regex.fullmatch(r"\p{Cyrillic}{4,}", name):
        # Match every case ending.
        pattern = regex.sub("[аяйь]$", "", name) + "(?:[аеийуыьюя]|[ое][йм])?"
    left_boundary = f"(?<!{_LETTER})" if regex.match(_LETTER, name[0], regex.V1) else ""
    right_boundary = f"(?!{_LETTER})" if regex.match(_LETTER, name[-1], regex.V1) else ""
    return left_boundary + pattern + right_boundary
