"""Update import records when their rows change. A deleted text's fingerprint would let a guess be verified."""

from collections import defaultdict
from typing import Any

from django.db.models import F, QuerySet
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from characters.models import CardRemainder, Character, Lorebook, Persona, Preset
from memoryproject.accounts.registry import get_label

from ..changes import Change, MessagesChanged
from ..models import Message, Version
from ..signals import version_deleted
from .models import ImportedChatRecord, ImportedRowRecord


def drop_fingerprints_of_text(event: MessagesChanged) -> None:
    if event.change == Change.DELETED:
        _drop_fingerprints(event.owner_id, event.messages)


@receiver(version_deleted)
def mark_line_edited(version: Version, **kwargs: Any) -> None:
    """Mark the line as edited: its versions no longer match the export's, and no branch may restore this one."""
    message = version.message
    records = ImportedChatRecord.objects.filter(conversation=message.conversation_id, messages__contains=[message.pk])
    for record in records:
        line_key = (record.fallback_keys or record.lines)[record.messages.index(message.pk)]
        record.edited = [*{*record.edited, line_key}]
        record.save(update_fields=["edited"])
    _drop_fingerprints(message.owner_id, Message.objects.filter(pk=message.pk))


def _drop_fingerprints(owner_id: int, messages: QuerySet) -> None:
    chat_records = ImportedChatRecord.objects.filter(owner=owner_id, conversation__in=messages.values("conversation"))
    records = list(chat_records.exclude(fallback_keys=[]).defer("version_counts", "selected_indexes", "versions"))
    deleted_ids = {0, *messages.values_list("pk", flat=True)} if records else set()
    remaining_keys: dict[int, set[int]] = defaultdict(set)
    for record in records:
        lines = zip(record.lines, record.messages, strict=False)
        remaining_keys[record.chat] |= {line_key for line_key, pk in lines if pk not in deleted_ids}
    for record in records:
        original_values = dict(vars(record))
        record.drop_text_keys_except(remaining_keys[record.chat])
        if changed_fields := [name for name, value in original_values.items() if getattr(record, name) != value]:
            record.save(update_fields=changed_fields)


@receiver(post_delete, sender=Character)
@receiver(post_delete, sender=Lorebook)
@receiver(post_delete, sender=Persona)
@receiver(post_delete, sender=Preset)
def drop_fingerprint_of_name(instance: Any, **kwargs: Any) -> None:
    _filter_row_records(instance).update(keys=F("fallback_keys"), fallback_keys=[])


@receiver(post_save, sender=CardRemainder)
def exclude_character_from_undo(instance: CardRemainder, created: bool, **kwargs: Any) -> None:
    """Keep a placeholder character on undo once it has a card, which would otherwise be deleted with it."""
    if created:
        _filter_row_records(instance.character).update(is_created=False)


def _filter_row_records(row: Any) -> QuerySet[ImportedRowRecord]:
    records = ImportedRowRecord.objects.filter(job__owner=row.owner_id, source="")
    return records.filter(table=get_label(type(row)), ids=[row.pk])
