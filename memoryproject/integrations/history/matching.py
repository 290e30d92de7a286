"""Decides which stored chat, if any, a request continues. Pure.

Two chats can share any text that a person typed or a card supplied. Only a reply that this server generated identifies
a chat, so without one a request may change nothing but the chat's last reply.
"""

from collections import Counter
from collections.abc import Sequence

from .alignment import (
    ASSISTANT,
    USER,
    ResentMessage,
    StoredChat,
    SyncPlan,
    list_visible_slots,
    plan_sync,
    resembles_note,
)

# A shorter reply, such as "You're welcome!", identifies a chat only together with a message of the user.
MIN_DISTINCTIVE_LENGTH = 20
# Without a generated reply, a window that has slid needs this many messages in common with the chat.
MIN_WINDOW_MATCH_COUNT = 3


def match_unnamed_chat(candidates: Sequence[StoredChat], messages: Sequence[ResentMessage]) -> SyncPlan | None:
    """Return the plan for the candidate that `messages` continues, or None for a new chat. List the newest first."""
    chat_counts = Counter(
        digest for chat in candidates for digest in {digest for slot in chat.slots for digest in slot.digests}
    )
    plans = [
        plan
        for plan in (plan_sync(chat, messages) for chat in candidates)
        if _is_identified_by_reply(plan, messages, chat_counts) or _changes_only_last_reply(plan, messages)
    ]
    plans.sort(key=lambda plan: _compute_cost(plan, messages))
    if not plans:
        return None
    is_tied = len(plans) > 1 and _compute_cost(plans[0], messages) == _compute_cost(plans[1], messages)
    return None if is_tied and _list_changed_slots(plans[0], messages) else plans[0]


def match_named_chat(chat: StoredChat, messages: Sequence[ResentMessage], is_whole_history: bool) -> SyncPlan:
    """Return the plan for the chat whose id the request gives.

    An app may send only its newest message. Unless `is_whole_history`, such a request changes only the last reply.
    """
    plan = plan_sync(chat, messages, is_whole_history)
    if is_whole_history or not plan.dropped_slots or any(message.role == ASSISTANT for message in messages):
        return plan
    empty_plan = plan_sync(StoredChat(chat.chat_id, note_digests=chat.note_digests), messages)
    return SyncPlan(chat, appended=empty_plan.appended, notes=empty_plan.notes)


def _is_identified_by_reply(plan: SyncPlan, messages: Sequence[ResentMessage], chat_counts: Counter[int]) -> bool:
    mismatch_count = len(plan.edits) + _count_unexplained_notes(plan, messages)
    if plan.edits or plan.dropped_slots:
        mismatch_count += max(len(plan.appended) - 1, 0)
    if mismatch_count > max(len(plan.matches) - 1, 1):
        return False
    has_user_match = any(messages[index].role == USER for index in plan.matches)
    for index, slot_index in plan.matches.items():
        message, slot = messages[index], plan.chat.slots[slot_index]
        # Any other version, or a text that was generated twice, may be the reply in a chat that opened alike.
        is_unambiguous = message.digest == slot.selected_digest and slot.digests.count(message.digest) == 1
        is_distinctive = message.length >= MIN_DISTINCTIVE_LENGTH and chat_counts[message.digest] == 1
        if slot.is_generated and is_unambiguous and (has_user_match or is_distinctive):
            return True
    return False


def _changes_only_last_reply(plan: SyncPlan, messages: Sequence[ResentMessage]) -> bool:
    chat, matched_slots = plan.chat, set(plan.matches.values())
    visible_slots = list_visible_slots(chat, range(len(chat.slots)))
    if not visible_slots or plan.dropped_slots or _count_unexplained_notes(plan, messages):
        return False
    if not any(messages[index].role == USER for index in plan.matches):
        return False
    if visible_slots[0] not in matched_slots and len(matched_slots) < MIN_WINDOW_MATCH_COUNT:
        return False
    last_slot = chat.slots[visible_slots[-1]]
    last_reply_slots = {visible_slots[-1]} if last_slot.role == ASSISTANT else set()
    if not _list_changed_slots(plan, messages) <= last_reply_slots:
        return False
    return chat.is_recent or bool(last_reply_slots & matched_slots)


def _list_changed_slots(plan: SyncPlan, messages: Sequence[ResentMessage]) -> set[int]:
    slots = plan.chat.slots
    changed_slots = {*plan.edits.values(), *plan.dropped_slots} | {
        slot_index
        for index, slot_index in plan.matches.items()
        if slots[slot_index].is_dropped or slots[slot_index].selected_digest != messages[index].digest
    }
    return changed_slots if plan.reply_slot is None else changed_slots | {plan.reply_slot}


def _count_unexplained_notes(plan: SyncPlan, messages: Sequence[ResentMessage]) -> int:
    return sum(not resembles_note(plan.chat, messages[index]) for index in plan.notes)


def _compute_cost(plan: SyncPlan, messages: Sequence[ResentMessage]) -> int:
    """Count the differences between the request and the chat. Appending one message is free."""
    # Returning to an early message is one action, however many messages follow it.
    change_count = len(_list_changed_slots(plan, messages)) - max(len(plan.dropped_slots) - 1, 0)
    return change_count + _count_unexplained_notes(plan, messages) + max(len(plan.appended) - 1, 0)
