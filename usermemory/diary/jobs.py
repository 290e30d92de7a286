"""Scheduling diary jobs, on request from a page or automatically."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from characters.models import Character
from conversations.actions.history import lock_conversation
from conversations.models import Conversation
from memoryproject.accounts.models import lock_account
from memoryproject.core.errors import ApplicationError
from memoryproject.core.jobs.dispatch import enqueue_job
from memoryproject.llm.limits import consume_reply_quota

from . import actions
from .models import DiarySchedule, Entry, Job, Size

# How long a failed job suspends automatic entries for its character and chat.
FAILURE_COOLDOWN = timedelta(hours=1)


@transaction.atomic
def enqueue_member_entries(conversation: Conversation, size: str, whole: bool) -> None:
    """Create a separate job for each character of `conversation`, so that one failure does not affect the others."""
    characters = list(lock_conversation(conversation).characters.all())
    if not characters:
        raise ApplicationError("Only characters keep a diary, and this chat has none.", code="no_characters")
    consume_reply_quota(conversation.owner_id)
    for character in characters:
        _create_job(character, conversation, size=size, whole=whole)


@transaction.atomic
def enqueue_entry_rewrite(entry: Entry) -> None:
    lock_account(entry.owner_id)
    actions.select_rewrite_messages(entry)
    consume_reply_quota(entry.owner_id)
    assert entry.conversation
    _create_job(entry.character, entry.conversation, rewrites=entry, size=entry.size or Size.MEDIUM)


def _filter_schedules(conversation_id: int) -> QuerySet[DiarySchedule]:
    schedules = DiarySchedule.objects.filter(character__conversations=conversation_id)
    return schedules.filter(character__owner__learning_paused=False).select_related("character")


def enqueue_scheduled_entries(conversation: Conversation, before: int) -> None:
    """Create the automatic entries that are due for the messages that precede the position `before`.

    `before` is the position of a new user message, so the preceding reply is unlikely to be swiped any more.
    """
    for schedule in _filter_schedules(conversation.pk):
        jobs = Job.objects.filter(conversation=conversation, character=schedule.character, rewrites=None)
        recent_failures = jobs.filter(status=Job.Status.FAILED, due_at__gt=timezone.now() - FAILURE_COOLDOWN)
        unwritten_count = actions.filter_uncovered_messages(schedule.character, conversation, before).count()
        if unwritten_count >= schedule.every and not recent_failures:
            _create_job(schedule.character, conversation, size=schedule.size, before=before)


def set_diary_schedule(character: Character, every: int | None, size: str) -> None:
    if every:
        DiarySchedule.objects.update_or_create(character=character, defaults={"every": every, "size": size})
    else:
        DiarySchedule.objects.filter(character=character).delete()


def delete_finished_jobs(jobs: QuerySet[Job]) -> None:
    jobs.exclude(status=Job.Status.WRITING).delete()


def _create_job(character: Character, conversation: Conversation, rewrites: Entry | None = None, **fields: Any) -> None:
    job_key = {"character": character, "conversation": conversation, "rewrites": rewrites}
    delete_finished_jobs(Job.objects.filter(**job_key))
    job, is_created = Job.objects.get_or_create(**job_key, defaults=fields)
    if is_created:
        enqueue_job("diary", job.pk)
