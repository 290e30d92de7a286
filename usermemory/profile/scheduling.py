"""Selecting and scheduling messages for profile analysis, and handling changes to them."""

from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from characters.models import Character
from conversations.changes import SurvivingCopy
from conversations.models import Conversation, Message
from conversations.witnesses import ASSISTANT_WITNESS
from memoryproject.core.bulk import build_id_subquery
from usermemory.learning.models import Job
from usermemory.learning.scheduling import enqueue_history_jobs, schedule_conversation_job

from .audit import BLANKED_FIELDS, ProfileUpdate
from .models import Change, Item, MessageAnalysisState, Profile


def filter_eligible(owner_id: int, messages: QuerySet[Message]) -> QuerySet[Message]:
    """Return the user's messages to the assistant, or one to one to a character with `knows_user`."""
    trusted_characters = Character.objects.filter(owner=owner_id, knows_user=True).values("pk")
    return messages.filter_rememberable().filter(  # type: ignore[attr-defined]
        Q(witnesses__0=ASSISTANT_WITNESS) | Q(witnesses__0__in=trusted_characters),
        role=Message.Role.USER,
        witnesses__len=1,
        conversation__isolated=False,
        conversation__partition=None,
    )


def filter_unanalysed(chat: Conversation) -> QuerySet[Message]:
    messages = Message.objects.filter(analysis_state__conversation=chat, analysis_state__analysed=False)
    return filter_eligible(chat.owner_id, messages)


def filter_unlearned(owner_id: int, messages: QuerySet[Message]) -> QuerySet[Message]:
    unqueued = filter_eligible(owner_id, messages).filter(analysis_state=None)
    if cleared_at := Profile.objects.filter(pk=owner_id).values_list("cleared_at", flat=True).first():
        return unqueued.filter(current__saved_at__gt=cleared_at)
    return unqueued


def queue_message_for_analysis(message: Message) -> None:
    """Record a new user `message`. The job is scheduled when the reply ends, so it does not delay the first token."""
    if message.role != Message.Role.USER:
        schedule_analysis(message.conversation)
    elif message.owner.learning_paused or message.has_multiple_witnesses:
        return
    elif filter_eligible(message.owner_id, Message.objects.filter(pk=message.pk)).exists():
        MessageAnalysisState.objects.create(message=message, conversation_id=message.conversation_id)


def queue_history_for_analysis(owner_id: int, messages: QuerySet[Message]) -> None:
    rows = list(filter_unlearned(owner_id, messages).values_list("pk", "conversation"))
    states = [MessageAnalysisState(message_id=pk, conversation_id=chat_id) for pk, chat_id in rows]
    MessageAnalysisState.objects.bulk_create(states, batch_size=5000)
    chats = Conversation.objects.filter(pk__in={chat_id for _, chat_id in rows}).order_by("updated_at")
    enqueue_history_jobs(owner_id, Job.Kind.PROFILE, chats.values_list("pk", flat=True))


def schedule_analysis(chat: Conversation, requested: bool = False) -> None:
    batch_size, min_count = settings.PROFILE_EVERY_MESSAGES, settings.PROFILE_MIN_MESSAGES
    timestamps = list(filter_unanalysed(chat).order_by("-position").values_list("created_at", flat=True)[:batch_size])
    if not timestamps:
        return
    chat_states = MessageAnalysisState.objects.filter(conversation=chat)
    if requested or len(timestamps) >= min_count or chat_states[:min_count].count() >= min_count:
        idle_at = timestamps[0] + timedelta(minutes=settings.PROFILE_IDLE_MINUTES)
        schedule_conversation_job(Job.Kind.PROFILE, chat, None if len(timestamps) >= batch_size else idle_at, requested)


def invalidate_items(owner_id: int, messages: QuerySet[Message], changed: bool) -> None:
    """Erase the items learned from `messages`, and requeue their other sources and, if `changed`, the new text."""
    changed_states = MessageAnalysisState.objects.filter(message__in=messages)
    requeued_ids = list(changed_states.values_list("message", flat=True)) if changed else []
    update = ProfileUpdate(owner_id, Change.Trigger.SYSTEM)
    for item in Item.objects.filter(owner=owner_id).filter_made_from(messages):
        if item.written:
            # The user edited it, so only the learned states in its history are blanked.
            item.changes.filter(Q(before__written=False) | Q(after__written=False)).update(**BLANKED_FIELDS)
            item.sources.clear()
            item.context_sources.clear()
        else:
            requeued_ids += item.sources.values_list("message", flat=True)
            update.erase_item(item, " whose message was changed, forgotten or deleted")
    if not requeued_ids:
        return
    states = MessageAnalysisState.objects.filter(message__in=requeued_ids, message__forgotten=False, analysed=True)
    if chats := list(Conversation.objects.filter(pk__in=states.values("conversation"))):
        states.update(analysed=False)
    for chat in chats:
        # Reanalyse at once if an item was erased, and otherwise when the chat is idle.
        delay = timedelta(minutes=0 if update.number else settings.PROFILE_IDLE_MINUTES)
        schedule_conversation_job(Job.Kind.PROFILE, chat, timezone.now() + delay)


def transfer_sources(owner_id: int, copies: Sequence[SurvivingCopy]) -> None:
    """Move what was learned from messages that are being deleted to their fork copies."""
    if not copies:
        return
    copy_version_ids = {copy.version_id: copy.copy_version_id for copy in copies}
    deleted_messages = Message.objects.filter(pk__in=build_id_subquery(copy.message_id for copy in copies))
    for item in Item.objects.filter(owner=owner_id).filter_made_from(deleted_messages):
        for sources in (item.sources, item.context_sources):
            sources.set({copy_version_ids.get(pk, pk) for pk in sources.values_list("pk", flat=True)})
    copy_message_ids = {copy.message_id: copy.copy_message_id for copy in copies}
    unanalysed = MessageAnalysisState.objects.filter(message__in=build_id_subquery(copy_message_ids), analysed=False)
    unanalysed_ids = unanalysed.values_list("pk", flat=True)
    copy_states = MessageAnalysisState.objects.filter(
        message__in=build_id_subquery(copy_message_ids[pk] for pk in unanalysed_ids)
    )
    copy_states.update(analysed=False)
    for chat in Conversation.objects.filter(pk__in=copy_states.values("conversation")):
        schedule_analysis(chat)


def copy_to_fork(
    original: Conversation, fork: Conversation, pairs: Sequence[tuple[Message, Message]], **kwargs: object
) -> None:
    """Mark the copies in `fork` as analysed, since the originals are or will be. Editing a copy requeues it."""
    queued_ids = set(MessageAnalysisState.objects.filter(conversation=original).values_list("message", flat=True))
    copies = [message_copy for message, message_copy in pairs if message.pk in queued_ids]
    states = [MessageAnalysisState(message=message, conversation=fork, analysed=True) for message in copies]
    MessageAnalysisState.objects.bulk_create(states)
