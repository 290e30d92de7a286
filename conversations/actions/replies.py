"""The stored lifecycle of a reply: a streaming version is created, checkpointed, and ended exactly once."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import prefetch_related_objects
from django.utils import timezone

from characters.models import Character
from memoryproject.accounts.models import lock_account
from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.llm.limits import consume_reply_quota

from ..memory import MemoryOptions, SearchPrefetch
from ..models import Conversation, Message, Version
from ..prompt.chat_context import ChatContext
from ..prompt.request import PromptRequest
from ..prompt.retrieval import start_prefetch
from ..provenance.dependencies import resolve_dependencies
from ..provenance.replies import PromptSources, check_finished_reply, inherit_withdrawals
from .history import (
    MessageDraft,
    append_messages,
    check_message_length,
    get_next_position,
    lock_conversation,
    publish_finalized,
)
from .macros import build_user_version
from .members import choose_speakers
from .messages import lock_message, set_current_version

Status = Version.Status

# The generating process updates `saved_at` every second, even while the model sends nothing.
HEARTBEAT_TIMEOUT = timedelta(seconds=30)
ABANDONED_ERROR = "The server was interrupted while this reply was being written."

# A locked row is being ended or deleted. It is skipped, so that other accounts' replies do not wait for it.
_SAVE_PROGRESS_SQL = """
    WITH unlocked AS MATERIALIZED (
        SELECT id FROM conversations_version WHERE id = ANY(%(ids)s::bigint[]) AND status = 'streaming'
        FOR NO KEY UPDATE SKIP LOCKED
    ), saved AS (
        UPDATE conversations_version old
        SET content = new.content, generation = coalesce(new.generation, old.generation), saved_at = %(now)s
        FROM jsonb_to_recordset(%(rows)s::jsonb) AS new(id bigint, content text, generation jsonb)
        JOIN unlocked USING (id)
        WHERE old.id = new.id
    )
    SELECT id FROM conversations_version WHERE id = ANY(%(ids)s::bigint[]) AND status = 'streaming'
"""


class ReplyProgress(NamedTuple):
    content: str
    generation: dict[str, Any] | None


@dataclass(frozen=True)
class PendingReply:
    """A streaming version that is yet to be generated. For a continuation, its content is the text to continue."""

    version: Version
    chat_context: ChatContext
    options: MemoryOptions
    next_speakers: Sequence[Character | None] = ()  # The group members who reply afterwards.
    prefetch: SearchPrefetch = field(default_factory=SearchPrefetch)

    def build_prompt_request(self) -> PromptRequest:
        version, message = self.version, self.version.message
        return PromptRequest(
            self.chat_context,
            version.speaker,
            message.position,
            self.options,
            version_id=version.pk,
            prefix=version.content,
            is_shared=message.has_multiple_witnesses,
            prefetch=self.prefetch,
        )


@dataclass(frozen=True)
class SendResult:
    message: Message
    reply: PendingReply | None  # None if no speaker was selected, or if `is_duplicate`.
    is_duplicate: bool = False


@transaction.atomic
def send_message(conversation: Conversation, content: str, options: MemoryOptions, key: str = "") -> SendResult:
    check_message_length(content)
    lock_conversation(conversation)
    if duplicate := find_sent_message(conversation.owner_id, key):
        return SendResult(duplicate, None, is_duplicate=True)
    _check_can_reply(conversation)
    last_message = delete_empty_last_reply(conversation)
    chat_context, is_forgotten = ChatContext.load(conversation), not options.is_enabled_for(conversation)
    speakers = choose_speakers(chat_context, content, last_message)
    version, witnesses = build_user_version(chat_context, content), chat_context.witnesses
    drafts = [MessageDraft(Message.Role.USER, [version], witnesses=witnesses, forgotten=is_forgotten, send_key=key)]
    drafts += [_build_reply_draft(chat_context, speaker, is_forgotten) for speaker in speakers[:1]]
    prefetch = SearchPrefetch()
    if speakers and not is_forgotten:
        prefetch = start_prefetch(chat_context, speakers[0], version.content, options.result_limit)
    message, *replies = _append_and_prefetch(conversation, drafts, last_message)
    publish_finalized(message)
    reply = PendingReply(replies[0].current, chat_context, options, speakers[1:], prefetch) if replies else None
    return SendResult(message, reply)


def find_sent_message(owner_id: int, key: str) -> Message | None:
    return Message.objects.filter(owner=owner_id, send_key=key).exclude(send_key="").first() if key else None


@transaction.atomic
def request_reply(
    conversation: Conversation, options: MemoryOptions, speakers: Sequence[Character | None] = ()
) -> PendingReply:
    """Start a reply without a new user message, from `speakers` in order, or else from the next speaker."""
    _check_can_reply(lock_conversation(conversation))
    last_message = delete_empty_last_reply(conversation)
    chat_context, last_text = ChatContext.load(conversation), last_message.current.content if last_message else ""
    if any(speaker and speaker not in chat_context.members for speaker in speakers):
        raise ApplicationError("That character is not in this chat. Add them first.", code="not_a_member")
    if not (speakers := speakers or choose_speakers(chat_context, last_text, last_message, is_requested=True)):
        raise ApplicationError(
            "Everyone in this chat is muted. Unmute someone, or choose who speaks.", code="all_members_muted"
        )
    # A reply to a forgotten message would bring that message's content back into memory.
    is_forgotten = bool(last_message and last_message.is_forgotten) or not options.is_enabled_for(conversation)
    draft = _build_reply_draft(chat_context, speakers[0], is_forgotten)
    [message] = _append_and_prefetch(conversation, [draft], last_message)
    return PendingReply(message.current, chat_context, options, speakers[1:])


@transaction.atomic
def regenerate_reply(message: Message, options: MemoryOptions, is_continuation: bool = False) -> PendingReply:
    """Start a new version of `message`. The old one stays current until the new one has ended with text."""
    old_version, conversation = lock_message(message).current, message.conversation
    if message.role != Message.Role.ASSISTANT:
        raise ApplicationError(
            "Only a reply can be regenerated or continued. Edit this message instead.", code="not_a_reply"
        )
    _check_can_reply(conversation)
    speaker = old_version.speaker
    if speaker is None and not message.is_witnessed_by_assistant:
        raise ApplicationError(
            "The character who wrote this is gone. Edit the message instead.", code="speaker_deleted"
        )
    if is_continuation and old_version.dependencies is None:
        resolve_dependencies(old_version.owner_id, [old_version])
    version = message.versions.create(
        owner_id=message.owner_id,
        content=old_version.content if is_continuation else "",
        status=Status.STREAMING,
        streaming_in=conversation,
        speaker=speaker,
        name=old_version.name,
        forgotten=not options.is_enabled_for(conversation) or (is_continuation and old_version.forgotten),
        dependencies=old_version.dependencies if is_continuation else None,
    )
    if is_continuation:
        inherit_withdrawals(old_version, version)
    if not old_version.content:
        set_current_version(message, version)
        old_version.delete()
        # That change removed no text, so it must not count as a removal while this version streams.
        Version.objects.filter(pk=version.pk).update(withdrawn=False)
    prefetch_related_objects([message], "versions")
    return PendingReply(version, ChatContext.load(conversation), options)


def save_progress(progress_by_id: Mapping[int, ReplyProgress]) -> set[int]:
    """Save the partial text of each version, and return the ids of those that are still streaming."""
    rows = [{"id": pk, **progress._asdict()} for pk, progress in progress_by_id.items()]
    with connection.cursor() as cursor:
        cursor.execute(_SAVE_PROGRESS_SQL, {"rows": json.dumps(rows), "ids": [*progress_by_id], "now": timezone.now()})
        return {pk for (pk,) in cursor}


@transaction.atomic
def end_reply(version: Version, status: str, prompt: PromptSources | None = None, **fields: Any) -> None:
    """Set the final `status` and `fields` of `version`. Do nothing if it is no longer streaming."""
    lock_account(version.message.owner_id)
    streaming = Version.objects.filter(pk=version.pk, status=Status.STREAMING)
    if not streaming.update(status=status, streaming_in=None, saved_at=timezone.now(), **fields):
        return
    versions = Version.objects.select_related("message__current", "message__conversation", "message__owner")
    version = versions.get(pk=version.pk)
    message = version.message
    check_finished_reply(version, prompt)
    if prompt:
        _save_window_start(message, prompt.window_start)
    if message.current == version:
        message.current = version
        publish_finalized(message)
    elif status != Status.COMPLETE and version.content in ("", message.current.content):
        version.delete()
    elif status != Status.FAILED:
        set_current_version(message, version)


def _save_window_start(reply: Message, window_start: int) -> None:
    """Record where the history of the chat's newest reply started, so that the next prompt starts there too."""
    conversation = reply.conversation
    # A new group member's whole history fits, so its `window_start` of 0 must not reset the other members' window.
    has_moved = window_start != conversation.window_start and (window_start or not reply.has_multiple_witnesses)
    if has_moved and reply.position + 1 == get_next_position(conversation):
        conversation.window_start = window_start
        conversation.save(update_fields=["window_start"])


def stop_reply(conversation: Conversation) -> None:
    for version in Version.objects.filter(streaming_in=conversation):
        end_reply(version, Status.STOPPED)


def fail_abandoned_replies(**filters: Any) -> None:
    abandoned = Version.objects.filter(streaming_in__isnull=False, saved_at__lt=timezone.now() - HEARTBEAT_TIMEOUT)
    for version in abandoned.filter(**filters):
        end_reply(version, Status.FAILED, error=ABANDONED_ERROR)


def _check_can_reply(conversation: Conversation) -> None:
    """Raise if a reply is streaming in `conversation`, or if the account has reached a usage limit."""
    streaming = Version.objects.filter(streaming_in=conversation)
    if streaming.exists():
        fail_abandoned_replies(streaming_in=conversation)
        if streaming.exists():
            raise ConflictError(
                "A reply is still being written in this chat. Wait for it, or stop it.", code="reply_in_progress"
            )
    consume_reply_quota(conversation.owner_id)


def delete_empty_last_reply(conversation: Conversation) -> Message | None:
    """Delete the last message if it failed or was stopped with no text. It existed only to show the error.

    Returns the last message that remains, or None if the chat is empty.
    """
    newest_first = conversation.messages.select_related("current").order_by("-position")
    message = newest_first.first()
    is_empty = message and message.current.status in (Status.FAILED, Status.STOPPED) and not message.current.content
    if message and is_empty and message.versions.count() == 1:
        Message.objects.filter(pk=message.pk).delete()
        return newest_first.first()
    return message


def _build_reply_draft(chat_context: ChatContext, speaker: Character | None, is_forgotten: bool) -> MessageDraft:
    name = speaker.name if speaker else ""
    version = Version(status=Status.STREAMING, streaming_in=chat_context.conversation, speaker=speaker, name=name)
    return MessageDraft(Message.Role.ASSISTANT, [version], witnesses=chat_context.witnesses, forgotten=is_forgotten)


def _append_and_prefetch(
    conversation: Conversation, drafts: Sequence[MessageDraft], last_message: Message | None
) -> list[Message]:
    """Append `drafts` after `last_message` and return the messages with their versions prefetched."""
    messages = append_messages(conversation, drafts, last_message)
    prefetch_related_objects(messages, "versions")
    return messages
