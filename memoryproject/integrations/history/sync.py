"""Applies a request's history to its conversation, and stores the reply. All writes go through the chat actions."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from django.db import transaction
from django.db.models import Max, Q

from conversations.actions import chats, history, messages, replies, titles
from conversations.actions.replies import PendingReply
from conversations.memory import MemoryOptions, SearchPrefetch
from conversations.models import Conversation, Message, Version
from conversations.prompt.chat_context import ChatContext
from conversations.prompt.retrieval import start_prefetch
from conversations.provenance.replies import MAX_HISTORY_COUNT, PromptSources, check_finished_reply
from memoryproject.accounts.models import lock_account
from memoryproject.llm.catalog import Model

from ..models import ClientChat, Fingerprint
from .alignment import ASSISTANT
from .dialogue import ChatScope, ClientTurn
from .drafts import build_drafts
from .lookup import ChatMatch, VersionState, find_chat_match

_SHARED_CHOICE_FIELDS = ["message_id", "owner_id", "speaker_id", "name", "forgotten", "withdrawn"]


@dataclass(frozen=True)
class StartedReply:
    turn: ClientTurn
    chat: ClientChat
    pending: PendingReply
    window_start: int  # The position of the request's first stored message.
    history_texts: Mapping[int, str]  # By version id. Text that has no version has a negative key.


@transaction.atomic
def start_reply(turn: ClientTurn, model: Model, is_bound_to_project: bool) -> StartedReply:
    """Update or create the conversation of `turn`, and start a streaming version in it."""
    lock_account(turn.scope.owner.pk)
    match = find_chat_match(turn, is_bound_to_project)
    if match.chat and _stop_earlier_reply(turn.scope, match.chat):
        match = find_chat_match(turn, is_bound_to_project)
    chat = _save_chat(turn, match.chat)
    assert chat.conversation
    prefetch = _start_search(turn, match, chat.conversation, model)
    synchronizer = _Synchronizer(turn, match, chat, chat.conversation)
    synchronizer.apply_plan()
    return synchronizer.start_reply(prefetch)


def _start_search(turn: ClientTurn, match: ChatMatch, conversation: Conversation, model: Model) -> SearchPrefetch:
    """Search in another thread while the turn is stored, unless storing it changes what may be found."""
    plan, options = match.plan, MemoryOptions()
    if plan.edits or plan.dropped_slots or not plan.matches or not options.is_enabled_for(conversation):
        return SearchPrefetch()
    predicted_chat = copy.copy(conversation)
    predicted_chat.window_start = match.states_by_slot[min(plan.matches.values())][0].position or 0
    predicted_chat.model, predicted_chat.connection_id = model.name, None
    character = turn.scope.character
    chat_context = ChatContext(predicted_chat, [character] if character else [], set(), None, None)
    return start_prefetch(chat_context, character, turn.lines[-1].text, options.result_limit)


def _stop_earlier_reply(scope: ChatScope, chat: ClientChat) -> bool:
    """Stop the reply of a request that the client retries before closing it. Return whether there was one."""
    if not (chat.conversation and chat.is_streaming):
        return False
    version = Version.objects.get(streaming_in=chat.conversation)
    replies.stop_reply(chat.conversation)
    _save_reply_fingerprints(scope, chat, _list_if_current(version))
    return True


def _save_chat(turn: ClientTurn, chat: ClientChat | None) -> ClientChat:
    scope = turn.scope
    chat = chat or ClientChat(owner=scope.owner, project=scope.project, speaker_key=scope.speaker_key)
    if chat.conversation and chat.key_digest == turn.key_digest:
        return chat
    if not chat.conversation:
        chat.conversation, _ = chats.create_conversation(
            scope.owner,
            [scope.character] if scope.character else [],
            drafts=[],
            project=scope.project,
            persona_id=None,
            client=turn.client_name,
            # With no character to attribute it to, role-play must reach neither the profile nor another chat.
            isolated=scope.speaker_key == ClientChat.UNNAMED_CHARACTER,
        )
    chat.key_digest = turn.key_digest
    chat.save()
    return chat


@dataclass
class _Synchronizer:
    """Applies only what the client changed since its last request, so changes made on this server are kept."""

    turn: ClientTurn
    match: ChatMatch
    chat: ClientChat
    conversation: Conversation
    new_fingerprints: list[Fingerprint] = field(default_factory=list)
    retained_texts: dict[int, str] = field(default_factory=dict)  # By version id.
    removed_texts: dict[int, str] = field(default_factory=dict)  # In the request, but removed on this server.
    positions: list[int] = field(default_factory=list)
    is_prompt_removed: bool = False

    def apply_plan(self) -> None:
        plan = self.match.plan
        for slot_index in plan.dropped_slots:
            self._set_dropped(slot_index, True)
        for index, slot_index in sorted((plan.matches | plan.edits).items()):
            if plan.chat.slots[slot_index].is_dropped:
                self._set_dropped(slot_index, False)
            if index in plan.edits:
                self._apply_edit(index, slot_index)
            else:
                self._apply_match(index, slot_index)
        self._append_messages()
        notes = {self.turn.messages[index].digest: index for index in plan.notes}
        for digest in notes.keys() - plan.chat.note_digests:
            self._add_fingerprint(notes[digest], None, None)
        Fingerprint.objects.bulk_create(self.new_fingerprints)

    def start_reply(self, prefetch: SearchPrefetch) -> StartedReply:
        slot_index, character = self.match.plan.reply_slot, self.turn.scope.character
        if slot_index is not None and (message := self._load_message(slot_index)):
            pending = replies.regenerate_reply(message, MemoryOptions())
        else:
            pending = replies.request_reply(self.conversation, MemoryOptions(), [character])
        if self.removed_texts or self.is_prompt_removed:
            # On a streaming version, `withdrawn` makes `end_reply` check the reply against the removed history.
            pending.version.withdrawn = True
            pending.version.forgotten |= self.is_prompt_removed
            pending.version.save(update_fields=["withdrawn", "forgotten"])
        history_texts = self.retained_texts | dict(list(self.removed_texts.items())[-MAX_HISTORY_COUNT:])
        window_start = min(self.positions, default=pending.version.message.position)
        return StartedReply(self.turn, self.chat, replace(pending, prefetch=prefetch), window_start, history_texts)

    def _apply_match(self, index: int, slot_index: int) -> None:
        states = self.match.states_by_slot[slot_index]
        digest = self.turn.messages[index].digest
        state = max((state for state in states if state.digest == digest), key=lambda state: state.is_selected)
        if not state.is_selected:
            _select_fingerprint(self.chat, slot_index, state.pk)
            if not state.is_deleted and (message := self._load_message(slot_index)):
                version_ids = list(message.versions.values_list("pk", flat=True))
                messages.select_version(message, version_ids.index(state.version_id or 0))
        if state.position is not None and not state.is_deleted:
            self.positions.append(state.position)
        self._record_text(index, state.version_id, state.is_removed_by_owner, bool(state.is_forgotten))

    def _apply_edit(self, index: int, slot_index: int) -> None:
        version_id = None
        if message := self._load_message(slot_index):
            version_id = messages.edit_message(message, self.turn.lines[index].text).current_id
            self.positions.append(message.position)
        _select_fingerprint(self.chat, slot_index, None)
        self._add_fingerprint(index, slot_index, version_id)
        self._record_text(index, version_id, not message or message.hidden, bool(message and message.forgotten))

    def _append_messages(self) -> None:
        """Store the last message as a live one, and those before it as history, which feeds only recall."""
        if not (drafts := build_drafts(self.turn, self.match.plan)):
            return
        stored_drafts = [draft for draft in drafts.values() if draft]
        for draft in stored_drafts:
            draft.forgotten |= not MemoryOptions().is_enabled_for(self.conversation)
        if self.match.plan.chat.slots and self.match.plan.chat.slots[-1].role != ASSISTANT:
            replies.delete_empty_last_reply(self.conversation)
        if stored_drafts[:-1]:
            self.positions.append(history.store_messages(self.conversation, stored_drafts[:-1])[0].position)
        for message in history.append_messages(self.conversation, stored_drafts[-1:]):
            history.publish_finalized(message)
            self.positions.append(message.position)
        for slot_index, (index, optional_draft) in enumerate(drafts.items(), len(self.match.plan.chat.slots)):
            version_id = optional_draft.versions[0].pk if optional_draft else None
            self._add_fingerprint(index, slot_index, version_id)
            self._record_text(index, version_id, is_removed=optional_draft is None)

    def _set_dropped(self, slot_index: int, is_dropped: bool) -> None:
        """Hide or show the slot's message. Hiding is reversible, as the client's change may be."""
        message = self._load_message(slot_index)
        if message and message.hidden and is_dropped:
            return  # Its owner hid it, so the client must not show it again.
        if message:
            messages.hide_message(message, is_dropped)
        self.chat.fingerprints.filter(slot=slot_index).update(is_dropped=is_dropped)

    def _load_message(self, slot_index: int) -> Message | None:
        states: Sequence[VersionState] = self.match.states_by_slot[slot_index]
        message_ids = {state.message_id for state in states if state.message_id}
        return self.conversation.messages.filter(pk__in=message_ids).first()

    def _add_fingerprint(self, index: int, slot_index: int | None, version_id: int | None) -> None:
        message = self.turn.messages[index]
        self.new_fingerprints.append(
            Fingerprint(
                chat=self.chat, digest=message.digest, role=message.role, slot=slot_index, version_id=version_id
            )
        )

    def _record_text(self, index: int, version_id: int | None, is_removed: bool, is_forgotten: bool = False) -> None:
        """Call this in the order of the request, so that the last call describes the message that is answered."""
        texts = self.removed_texts if is_removed else self.retained_texts
        texts[version_id or -1 - index] = self.turn.lines[index].text
        self.is_prompt_removed = is_removed or is_forgotten


def _select_fingerprint(chat: ClientChat, slot_index: int, fingerprint_id: int | None) -> None:
    chat.fingerprints.filter(slot=slot_index).update(is_selected=Q(pk=fingerprint_id) if fingerprint_id else False)


@transaction.atomic
def finish_reply(
    reply: StartedReply, status: str, sources: PromptSources, alternative_texts: Sequence[str], **fields: Any
) -> None:
    """End the reply with `status` and `fields`. `alternative_texts`, the other choices, become further versions."""
    lock_account(reply.chat.owner_id)
    streaming_version = Version.objects.filter(pk=reply.pending.version.pk).exclude(streaming_in=None).first()
    if not streaming_version:
        return
    replies.end_reply(reply.pending.version, status, sources, **fields)
    if status == Version.Status.COMPLETE:
        titles.request_title(reply.pending.version.message.conversation)
    versions = _list_if_current(streaming_version)
    for text in alternative_texts if versions else ():
        # Like the first choice, it starts with the flags of the streaming version and is checked against the prompt.
        version = Version.objects.create(
            **{name: getattr(streaming_version, name) for name in _SHARED_CHOICE_FIELDS},
            content=text,
            generation=fields["generation"],
        )
        check_finished_reply(version, sources)
        versions.append(version)
    _save_reply_fingerprints(reply.turn.scope, reply.chat, versions)


def _list_if_current(ended_version: Version) -> list[Version]:
    """Return the reloaded version in a list, which is empty if it has no text or did not become current."""
    return list(Version.objects.filter(pk=ended_version.pk).exclude(content="").exclude(current_of=None))


def _save_reply_fingerprints(scope: ChatScope, chat: ClientChat, versions: Sequence[Version]) -> None:
    """Add `versions` of one message to its slot, or to a new slot, and select the first."""
    if not versions:
        return
    message_versions = Version.objects.filter(message=versions[0].message_id)
    slots = chat.fingerprints.aggregate(own=Max("slot", filter=Q(version__in=message_versions)), last=Max("slot"))
    slot_index = slots["last"] + 1 if slots["own"] is None else slots["own"]
    if slots["own"] is not None:
        _select_fingerprint(chat, slot_index, None)
    Fingerprint.objects.bulk_create(
        Fingerprint(
            chat=chat,
            digest=scope.compute_digest(ASSISTANT, version.content),
            slot=slot_index,
            role=ASSISTANT,
            version=version,
            is_generated=True,
            is_selected=version is versions[0],
        )
        for version in versions
    )


@transaction.atomic
def record_turn_without_memory(scope: ChatScope, prompt_text: str, reply_texts: Sequence[str]) -> None:
    """Record the hash of a turn that was sent with memory off, so that it is not stored when it is resent."""
    lock_account(scope.owner.pk)
    chat, _ = ClientChat.objects.get_or_create(
        owner=scope.owner,
        project=scope.project,
        speaker_key=scope.speaker_key,
        key_digest=ClientChat.WITHOUT_MEMORY_KEY,
    )
    digests = {scope.compute_turn_digest(prompt_text, text) for text in reply_texts}
    Fingerprint.objects.bulk_create(Fingerprint(chat=chat, digest=digest, role=ASSISTANT) for digest in digests)
