"""Loads the stored chats that a request may continue, through the index of fingerprints."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Count, Exists, Max, OuterRef, QuerySet
from django.utils import timezone

from conversations.models import Version

from ..models import ClientChat, Fingerprint
from .alignment import Slot, StoredChat, SyncPlan, plan_sync
from .dialogue import ChatScope, ClientTurn
from .matching import match_named_chat, match_unnamed_chat

PROBE_MESSAGE_COUNT = 12
MAX_CANDIDATE_COUNT = 8
# A chat that has this many fewer of the probed messages than the best candidate is not loaded.
MAX_PROBE_DEFICIT = 4
# Later than this, a request that only repeats a chat's first message starts a new chat, and is not a swipe.
RECENT_CHAT_AGE = timedelta(hours=1)


class VersionState(NamedTuple):
    """A fingerprint with the present state of its version. The last six fields are None if that is deleted."""

    pk: int
    digest: int
    slot: int | None
    role: str
    is_generated: bool
    is_selected: bool
    is_dropped: bool
    version_id: int | None
    message_id: int | None
    current_version_id: int | None
    position: int | None
    is_hidden: bool | None
    is_forgotten: bool | None
    is_purging: bool | None

    @property
    def is_deleted(self) -> bool:
        return self.message_id is None or bool(self.is_purging)

    @property
    def is_removed_by_owner(self) -> bool:
        """Whether the text was deleted, replaced or hidden on this server, and not by the client."""
        is_replaced = self.is_selected and self.version_id != self.current_version_id
        return self.is_deleted or is_replaced or (bool(self.is_hidden) and not self.is_dropped)


class ChatMatch(NamedTuple):
    chat: ClientChat | None  # None for a new chat.
    plan: SyncPlan
    states_by_slot: dict[int, list[VersionState]]


def load_version_states(fingerprints: QuerySet[Fingerprint]) -> list[VersionState]:
    message_fields = ["id", "current", "position", "hidden", "forgotten", "deleted"]
    rows = fingerprints.values_list(
        *["pk", "digest", "slot", "role", "is_generated", "is_selected", "is_dropped", "version"],
        *[f"version__message__{name}" for name in message_fields],
    )
    return list(map(VersionState._make, rows))


def filter_chats(scope: ChatScope) -> QuerySet[ClientChat]:
    return ClientChat.objects.filter(owner=scope.owner, project=scope.project_id, speaker_key=scope.speaker_key)


def find_chat_match(turn: ClientTurn, is_bound_to_project: bool) -> ChatMatch:
    """Return the chat that `turn` continues, with the plan of its update. The caller holds the account's lock."""
    streaming_versions = Version.objects.filter(streaming_in=OuterRef("conversation"))
    chats = (
        filter_chats(turn.scope).select_related("conversation__owner").annotate(is_streaming=Exists(streaming_versions))  # type: ignore[no-redef]
    )
    named_chat = chats.filter(key_digest=turn.key_digest).order_by("pk").last() if turn.chat_key else None
    candidates = [named_chat] if named_chat else _find_candidates(turn, chats)
    loaded_chats = {
        chat.pk: (chat, *_load_stored_chat(chat, turn))
        for chat in candidates
        if _can_continue(chat, turn.scope, is_bound_to_project)
    }
    stored_chats = [stored_chat for _, stored_chat, _ in loaded_chats.values()]
    if named_chat and stored_chats:
        plan: SyncPlan | None = match_named_chat(stored_chats[0], turn.messages, turn.is_whole_history)
    else:
        plan = match_unnamed_chat(stored_chats, turn.messages)
    if plan is None:
        return ChatMatch(None, plan_sync(StoredChat(0), turn.messages), {})
    chat, _, states_by_slot = loaded_chats[plan.chat.chat_id]
    return ChatMatch(chat, plan, states_by_slot)


def _find_candidates(turn: ClientTurn, chats: QuerySet[ClientChat]) -> list[ClientChat]:
    """Return the chats without a client's id that have most of the request's last messages, the newest first."""
    digests = {message.digest for message in turn.messages[-PROBE_MESSAGE_COUNT:]}
    hits = Fingerprint.objects.filter(digest__in=digests, slot__isnull=False, chat__in=chats.filter(key_digest=None))
    counts = hits.values_list("chat").annotate(hit_count=Count("digest", distinct=True), newest_id=Max("pk"))
    rows = list(counts.order_by("-hit_count", "-newest_id")[:MAX_CANDIDATE_COUNT])
    newest_ids = {pk: newest_id for pk, hit_count, newest_id in rows if hit_count > rows[0][1] - MAX_PROBE_DEFICIT}
    return sorted(chats.filter(pk__in=newest_ids), key=lambda chat: -newest_ids[chat.pk])


def _can_continue(chat: ClientChat, scope: ChatScope, is_bound_to_project: bool) -> bool:
    """Return False if the conversation's members or project were changed so that the request may not use it."""
    if not (conversation := chat.conversation):
        return True
    is_end_user = bool(scope.project and scope.project.end_user)
    if (is_bound_to_project or is_end_user) and conversation.project_id != scope.project_id:
        return False
    return conversation.character_ids == ([scope.character.pk] if scope.character else [])


def _load_stored_chat(chat: ClientChat, turn: ClientTurn) -> tuple[StoredChat, dict[int, list[VersionState]]]:
    stored_chat, states_by_slot = StoredChat(chat.pk), defaultdict(list)
    for state in load_version_states(chat.fingerprints.order_by("slot", "pk")):
        if state.slot is None:
            stored_chat.note_digests.add(state.digest)
        else:
            states_by_slot[state.slot].append(state)
    stored_chat.slots = [_build_slot(states) for states in states_by_slot.values()]
    if conversation := chat.conversation:
        # A request with an id, or one during a reply, is more likely a parallel chat than a swipe.
        stored_chat.is_recent = (
            not turn.chat_key
            and conversation.client == turn.client_name
            and conversation.updated_at > timezone.now() - RECENT_CHAT_AGE
            and not chat.is_streaming
        )
    return stored_chat, states_by_slot


def _build_slot(states: Sequence[VersionState]) -> Slot:
    slot = Slot(states[0].role, is_dropped=states[0].is_dropped, is_deleted=True)
    for state in states:
        slot.digests.append(state.digest)
        slot.selected_digest = state.digest if state.is_selected else slot.selected_digest
        slot.is_generated |= state.is_generated
        slot.is_deleted &= state.is_deleted
    return slot
