"""Aligns a request's messages with one stored chat, and plans the changes that make the chat match them. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise

from conversations.models import Message

USER, ASSISTANT = Message.Role.USER, Message.Role.ASSISTANT
# A longer run of missing messages between two that are present was cut to fit the context, and not deleted.
MAX_DELETED_RUN_LENGTH = 6
# Above this many slots, very frequent texts no longer seed a match, which keeps the alignment near linear.
EXACT_ALIGNMENT_SLOT_COUNT = 1000


@dataclass(frozen=True)
class ResentMessage:
    """A user or assistant message of a request."""

    role: str
    digest: int
    length: int
    is_bracketed: bool = False  # Clients enclose their own notes in square brackets.


@dataclass
class Slot:
    """One message of a stored chat, as the client last had it."""

    role: str
    selected_digest: int = 0
    digests: list[int] = field(default_factory=list)  # One for each version.
    is_generated: bool = False  # This server wrote one of the versions.
    is_dropped: bool = False  # The client has deleted it, or has switched to a branch without it.
    is_deleted: bool = False  # It was deleted on this server, or never stored.


@dataclass
class StoredChat:
    chat_id: int
    slots: list[Slot] = field(default_factory=list)
    note_digests: set[int] = field(default_factory=set)  # The texts that were found to be injected notes.
    is_recent: bool = False  # The same client used it a short time ago.


@dataclass
class SyncPlan:
    """Each message of the request is in exactly one of `matches`, `edits`, `appended` and `notes`, by its index."""

    chat: StoredChat
    matches: dict[int, int] = field(default_factory=dict)  # To the slot that has the text as a version.
    edits: dict[int, int] = field(default_factory=dict)  # To the slot that gets the text as a new version.
    appended: list[int] = field(default_factory=list)
    notes: list[int] = field(default_factory=list)
    dropped_slots: list[int] = field(default_factory=list)
    reply_slot: int | None = None  # The slot that gets the reply as a new version. None appends the reply.


def plan_sync(chat: StoredChat, messages: Sequence[ResentMessage], is_whole_history: bool = False) -> SyncPlan:
    """Plan the update of `chat` to `messages`, whose last item is the user's.

    With `is_whole_history`, `messages` replaces the chat's messages even if it has no text in common with them.
    """
    plan = SyncPlan(chat, _find_matches(chat.slots, messages))
    anchors = sorted(plan.matches.items())
    if not anchors:
        _plan_tail(plan, messages, 0, 0 if is_whole_history else len(chat.slots))
        return plan
    _plan_head(plan, messages, *anchors[0])
    for (left_index, left_slot), (right_index, right_slot) in pairwise(anchors):
        if right_index - left_index > 1 or right_slot - left_slot > 1:
            _plan_gap(plan, messages, range(left_index + 1, right_index), range(left_slot + 1, right_slot))
    _plan_tail(plan, messages, anchors[-1][0] + 1, anchors[-1][1] + 1)
    return plan


def list_visible_slots(chat: StoredChat, slot_indexes: range) -> list[int]:
    return [index for index in slot_indexes if not chat.slots[index].is_dropped]


def resembles_note(chat: StoredChat, message: ResentMessage) -> bool:
    return message.is_bracketed or message.digest in chat.note_digests


def _find_matches(slots: Sequence[Slot], messages: Sequence[ResentMessage]) -> dict[int, int]:
    """Map message indexes to slot indexes. Dropped slots take part only if more messages match with them."""
    digests = [message.digest for message in messages]
    visible_indexes = [index for index, slot in enumerate(slots) if not slot.is_dropped]
    matches = _align_digests(digests, slots, visible_indexes)
    if len(visible_indexes) < len(slots):
        return max(matches, _align_digests(digests, slots, range(len(slots))), key=len)
    return matches


def _align_digests(digests: list[int], slots: Sequence[Slot], slot_indexes: Sequence[int]) -> dict[int, int]:
    resent_digests = set(digests)
    slot_digests = [
        next((digest for digest in (slot.selected_digest, *slot.digests) if digest in resent_digests), None)
        for slot in map(slots.__getitem__, slot_indexes)
    ]
    # SequenceMatcher prefers contiguous runs, so a repeated text such as "Go on" matches next to its neighbours.
    matcher = SequenceMatcher(None, digests, slot_digests, autojunk=len(slots) > EXACT_ALIGNMENT_SLOT_COUNT)
    return {
        block.a + offset: slot_indexes[block.b + offset]
        for block in matcher.get_matching_blocks()
        for offset in range(block.size)
    }


def _plan_head(plan: SyncPlan, messages: Sequence[ResentMessage], end_index: int, end_slot: int) -> None:
    """Slots before the first match have left the window, unless the request has one message for each of them."""
    indexes = _extract_notes(plan, messages, range(end_index))
    slot_indexes = list_visible_slots(plan.chat, range(end_slot))
    if [messages[index].role for index in indexes] == [plan.chat.slots[index].role for index in slot_indexes]:
        for index, slot_index in zip(indexes, slot_indexes, strict=True):
            _assign_slot(plan, messages, index, slot_index)
    else:
        plan.notes += indexes


def _plan_gap(plan: SyncPlan, messages: Sequence[ResentMessage], index_range: range, slot_range: range) -> None:
    """Between two matches, an unknown message is an edit if it has a slot to itself, and otherwise a note."""
    indexes = _extract_notes(plan, messages, index_range)
    slot_indexes = list_visible_slots(plan.chat, slot_range)
    if len(slot_indexes) - len(indexes) > MAX_DELETED_RUN_LENGTH:
        plan.notes += indexes
        return
    for role in (USER, ASSISTANT):
        role_indexes = [index for index in indexes if messages[index].role == role]
        role_slots = [index for index in slot_indexes if plan.chat.slots[index].role == role]
        if len(role_indexes) > len(role_slots):
            plan.notes += role_indexes
            role_indexes = []
        for index, slot_index in zip(role_indexes, role_slots, strict=False):
            _assign_slot(plan, messages, index, slot_index)
        plan.dropped_slots += role_slots[len(role_indexes) :]


def _plan_tail(plan: SyncPlan, messages: Sequence[ResentMessage], start_index: int, start_slot: int) -> None:
    """After the last match, unknown messages replace the remaining slots while the roles agree, and then append."""
    slots = plan.chat.slots
    indexes = _extract_tail_notes(plan, messages, start_index)
    slot_indexes = list_visible_slots(plan.chat, range(start_slot, len(slots)))
    paired_count = 0
    for index, slot_index in zip(indexes, slot_indexes, strict=False):
        if slots[slot_index].role != messages[index].role or slots[slot_index].is_deleted:
            break
        _assign_slot(plan, messages, index, slot_index)
        paired_count += 1
    plan.appended, slot_indexes = indexes[paired_count:], slot_indexes[paired_count:]
    next_slot = slots[slot_indexes[0]] if slot_indexes and not plan.appended else None
    if next_slot and next_slot.role == ASSISTANT and not next_slot.is_deleted:
        plan.reply_slot = slot_indexes.pop(0)
    plan.dropped_slots += slot_indexes


def _extract_notes(plan: SyncPlan, messages: Sequence[ResentMessage], index_range: range) -> list[int]:
    """Add the messages that resemble notes to `plan.notes`, and return the indexes of the others."""
    plan.notes += [index for index in index_range if resembles_note(plan.chat, messages[index])]
    return [index for index in index_range if not resembles_note(plan.chat, messages[index])]


def _extract_tail_notes(plan: SyncPlan, messages: Sequence[ResentMessage], start_index: int) -> list[int]:
    """Like `_extract_notes`, but keep at least one of the user messages that the reply answers."""
    prompt_start = len(messages)
    while prompt_start and messages[prompt_start - 1].role == USER:
        prompt_start -= 1
    indexes = _extract_notes(plan, messages, range(start_index, prompt_start))
    prompt_range = range(max(prompt_start, start_index), len(messages))
    # A note at a fixed depth moves forward with each turn, so it may have been stored as a message before.
    used_slots = {*plan.matches.values(), *plan.edits.values()}
    moved_digests = {slot.selected_digest for index, slot in enumerate(plan.chat.slots) if index not in used_slots}
    prompt_indexes = [
        index
        for index in prompt_range
        if not resembles_note(plan.chat, messages[index]) and messages[index].digest not in moved_digests
    ]
    if not prompt_indexes and prompt_start >= start_index:
        prompt_indexes = [max(prompt_range, key=lambda index: (not resembles_note(plan.chat, messages[index]), index))]
    plan.notes += sorted(set(prompt_range) - set(prompt_indexes))
    return indexes + prompt_indexes


def _assign_slot(plan: SyncPlan, messages: Sequence[ResentMessage], index: int, slot_index: int) -> None:
    is_known = messages[index].digest in plan.chat.slots[slot_index].digests
    (plan.matches if is_known else plan.edits)[index] = slot_index
