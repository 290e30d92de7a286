"""Updating diary entries when their source messages change."""

from typing import Any

from django.db.models import QuerySet
from django.dispatch import receiver

from characters.models import Character
from characters.signals import character_deletion_planned
from conversations.changes import Change, MessagesChanged
from conversations.models import Message, Version
from conversations.provenance.removals import Removal
from conversations.signals import deletion_planned, version_deleted, versions_deleting

from . import actions, jobs
from .models import Source


def handle_messages_changed(event: MessagesChanged) -> None:
    message = event.finalized_message
    if message and message.role == Message.Role.USER and not message.is_witnessed_by_assistant:
        jobs.enqueue_scheduled_entries(message.conversation, message.position)
    elif event.change.removes_text and (sources := Source.objects.filter(message__in=event.messages)).exists():
        if event.change == Change.DELETED:
            actions.remove_sources(sources, event.keep_diary)
        else:
            actions.refresh_outdated_flags(actions.filter_entries_by_sources(sources))


@receiver(versions_deleting)
def build_entry_removals(versions: QuerySet[Version], **kwargs: Any) -> list[Removal]:
    entries = actions.filter_entries_by_sources(Source.objects.filter(version__in=versions))
    return [actions.build_entry_removal(entry) for entry in entries]


@receiver(version_deleted)
def handle_version_deleted(version: Version, keep_diary: bool, **kwargs: Any) -> None:
    actions.remove_sources(Source.objects.filter(version=version), keep_diary)


@receiver(deletion_planned)
def describe_deleted_entries(messages: QuerySet[Message], version: Version | None = None, **kwargs: Any) -> str:
    sources = Source.objects.filter(version=version) if version else Source.objects.filter(message__in=messages)
    entry_count = actions.filter_entries_by_sources(sources).count()
    return f"{entry_count} diary {'entry' if entry_count == 1 else 'entries'}" if entry_count else ""


@receiver(character_deletion_planned)
def describe_character_entries(character: Character, **kwargs: Any) -> str:
    entry_count = character.diary.count()
    return f"{entry_count:,} diary {'entry' if entry_count == 1 else 'entries'}" if entry_count else ""
