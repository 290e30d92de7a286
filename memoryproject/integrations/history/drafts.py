"""Prepares the messages that a request adds to a chat, so that text which was removed from memory stays out of it."""

import uuid
from collections.abc import Iterable, Sequence

from conversations.actions.history import MessageDraft
from conversations.models import Conversation, Message, Version
from conversations.witnesses import get_witness_id

from ..models import ClientChat, Fingerprint
from .alignment import ASSISTANT, USER, SyncPlan
from .dialogue import ChatScope, ClientTurn
from .lookup import VersionState, filter_chats, load_version_states
from .matching import MIN_DISTINCTIVE_LENGTH


def build_drafts(turn: ClientTurn, plan: SyncPlan) -> dict[int, MessageDraft | None]:
    """Map each index of `plan.appended` to its draft, or to None if the text must not be stored."""
    history_indexes = plan.appended[:-1]
    # After a known reply, the last message was just typed. Otherwise it may be resent for a swipe.
    follows_known_reply = any(turn.lines[index].role == ASSISTANT for index in plan.matches)
    checked_indexes = history_indexes if follows_known_reply else plan.appended
    states = _find_newest_states(turn, checked_indexes)
    originals = Version.objects.select_related("message__conversation").defer("content")
    versions = originals.in_bulk({state.version_id for state in states.values()} - {None})
    closed_chat_ids = _find_closed_chats(turn.scope, [version.message.conversation for version in versions.values()])
    unstored_indexes = _find_turns_without_memory(turn, history_indexes)
    forgotten_texts = _find_forgotten_texts(turn, [index for index in history_indexes if index not in states])
    drafts: dict[int, MessageDraft | None] = {}
    for index in plan.appended:
        draft, state = _build_draft(turn, index), states.get(index)
        is_history = index != plan.appended[-1]
        if index in unstored_indexes or (state and state.is_deleted and is_history):
            drafts[index] = None
            continue
        if state and (original := versions.get(state.version_id)):
            chat = original.message.conversation
            is_excluded = original.message.forgotten or original.forgotten or original.withdrawn
            is_closed = not chat.remembers or (is_history and chat.pk in closed_chat_ids)
            draft.forgotten = is_excluded or is_closed or state.is_removed_by_owner
            # Across partitions, a link would let a change in one of them remove text from the other.
            is_linkable = is_history and chat.partition_id == turn.scope.partition_id
            if is_linkable and turn.messages[index].length >= MIN_DISTINCTIVE_LENGTH:
                _link_copy(draft.versions[0], original)
        else:
            draft.forgotten = state is not None or turn.lines[index].text in forgotten_texts
        drafts[index] = draft
    return drafts


def _build_draft(turn: ClientTurn, index: int) -> MessageDraft:
    role, text = turn.lines[index]
    speaker = turn.scope.character if role == ASSISTANT else None
    version = Version(content=text, speaker=speaker, name=speaker.name if speaker else "")
    return MessageDraft(role, [version], witnesses=[get_witness_id(turn.scope.character)])


def _find_newest_states(turn: ClientTurn, indexes: Sequence[int]) -> dict[int, VersionState]:
    """Map each of `indexes` whose text the account has had before to the newest state of that text."""
    digests = {turn.messages[index].digest for index in indexes}
    fingerprints = Fingerprint.objects.filter(chat__owner=turn.scope.owner, digest__in=digests, slot__isnull=False)
    newest_fingerprints = fingerprints.order_by("digest", "-pk").distinct("digest").values("pk")
    states = {
        state.digest: state
        for state in load_version_states(Fingerprint.objects.filter(pk__in=newest_fingerprints))
        # A greeting comes from the card, and opens every chat with it.
        if state.slot or state.role == USER or state.is_generated
    }
    return {index: state for index in indexes if (state := states.get(turn.messages[index].digest))}


def _find_closed_chats(scope: ChatScope, chats: Iterable[Conversation]) -> set[int | None]:
    """Return the ids of the `chats` that began in `scope`, and that the owner has since isolated or moved out of it."""
    is_isolated_scope = scope.speaker_key == ClientChat.UNNAMED_CHARACTER
    chat_ids = {
        chat.pk
        for chat in chats
        if chat.partition_id != scope.partition_id or (chat.isolated and not is_isolated_scope)
    }
    return set(filter_chats(scope).filter(conversation__in=chat_ids).values_list("conversation", flat=True))


def _find_turns_without_memory(turn: ClientTurn, indexes: Sequence[int]) -> set[int]:
    """Return the indexes of the prompts and replies that were first sent with memory off."""
    turn_digests = {
        index: turn.scope.compute_turn_digest(turn.lines[index - 1].text, turn.lines[index].text)
        for index in indexes
        if index and turn.lines[index].role == ASSISTANT
    }
    fingerprints = Fingerprint.objects.filter(chat__owner=turn.scope.owner, digest__in=turn_digests.values())
    known_digests = set(fingerprints.values_list("digest", flat=True))
    return {index - offset for index, digest in turn_digests.items() if digest in known_digests for offset in (0, 1)}


def _find_forgotten_texts(turn: ClientTurn, indexes: Sequence[int]) -> set[str]:
    """Search the forgotten messages that have no fingerprint, such as those of a chat that was imported as a file."""
    if not any(turn.lines[index].role == USER for index in indexes):
        return set()
    messages = Message.objects.filter(owner=turn.scope.owner, forgotten=True)
    if turn.scope.project and turn.scope.project.end_user:
        messages = messages.filter(conversation__project=turn.scope.project)
    else:
        messages = messages.filter(conversation__has_end_user=False)
    texts = {turn.lines[index].text for index in indexes}
    return set(messages.filter(current__content__in=texts).values_list("current__content", flat=True))


def _link_copy(copy: Version, original: Version) -> None:
    """Give `copy` the provenance of `original`, as a fork does, so that forgetting reaches both."""
    if original.origin is None:
        original.origin = uuid.uuid4()
        original.save(update_fields=["origin"])
    copy.origin, copy.generation, copy.dependencies = original.origin, original.generation, original.dependencies
