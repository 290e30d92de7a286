"""Changing, forgetting and deleting messages."""

from collections.abc import Collection, Iterable
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from memoryproject.accounts.models import lock_account
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError, ConflictError

from ..changes import Change, MessagesChanged, publish_change
from ..memory import MemoryOptions
from ..models import Message, Version, Withdrawal
from ..provenance import messages as provenance
from ..provenance.dependencies import resolve_dependencies
from ..provenance.replies import inherit_withdrawals
from .history import check_message_length
from .purge import delete_message_rows


def lock_message(message: Message) -> Message:
    """Take the account's lock, then refresh `message` in place and return it."""
    lock_account(message.owner_id)
    return refresh_or_raise(
        message, "This message has been deleted.", Message.objects.select_related("current", "conversation")
    )


@transaction.atomic
def edit_message(message: Message, content: str) -> Message:
    check_message_length(content)
    old_version = lock_finished_message(message).current
    if content != old_version.content or old_version.status != Version.Status.COMPLETE:
        if old_version.dependencies is None and old_version.memories:
            resolve_dependencies(old_version.owner_id, [old_version])
        new_version = message.versions.create(
            owner_id=message.owner_id,
            content=content,
            speaker=old_version.speaker,
            name=old_version.name,
            edited=True,
            dependencies=old_version.dependencies,
            # An edit made while memory is off is excluded from memory, like a new message.
            forgotten=old_version.forgotten or not MemoryOptions().is_enabled_for(message.conversation),
        )
        inherit_withdrawals(old_version, new_version)
        set_current_version(message, new_version)
    return message


@transaction.atomic
def select_version(message: Message, index: int) -> Message:
    versions = list(lock_finished_message(message).versions.all())
    if not 0 <= index < len(versions):
        raise ApplicationError(f"This message has versions 0 to {len(versions) - 1}.", code="version_out_of_range")
    if versions[index] != message.current:
        set_current_version(message, versions[index])
    return message


@transaction.atomic
def hide_message(message: Message, hidden: bool = True) -> Message:
    if lock_message(message).hidden != hidden:
        message.hidden = hidden
        message.save(update_fields=["hidden"])
        _apply_change(message.owner_id, Change.CHANGED, [message.pk])
    return message


def set_current_version(message: Message, version: Version) -> None:
    message.current = version
    message.save(update_fields=["current"])
    _apply_change(message.owner_id, Change.CHANGED, [message.pk])


@transaction.atomic
def forget_messages(owner_id: int, messages: QuerySet[Message], keep_adopted: bool = False) -> None:
    """Remove `messages`, their fork copies and their dependents from memory. The messages stay readable.

    With `keep_adopted`, the facts that the owner pinned or edited stay.
    """
    lock_account(owner_id)
    _apply_change(owner_id, Change.FORGOTTEN, mark_forgotten(owner_id, messages), keep_adopted=keep_adopted)


def mark_forgotten(owner_id: int, messages: QuerySet[Message]) -> list[int]:
    """Set `forgotten` on `messages` and their fork copies, and return all their ids. The caller publishes them."""
    message_ids = list(messages.filter(owner=owner_id).values_list("pk", flat=True))
    copies = provenance.filter_copies(owner_id, Version.objects.filter(message__in=_filter_by_ids(message_ids)))
    if copies.exclude(message__in=_filter_by_ids(message_ids)).update(forgotten=True):
        message_ids = [*{*message_ids, *copies.filter(current_of__isnull=False).values_list("message", flat=True)}]
    _filter_by_ids(message_ids).filter(forgotten=False).update(forgotten=True)
    return message_ids


@transaction.atomic
def remember_message(message: Message) -> Message:
    """Restore a forgotten or withdrawn `message` and its fork copies to memory, and the replies withdrawn for them."""
    if not lock_finished_message(message).is_excluded_from_memory:
        return message
    current = Version.objects.filter(pk=message.current_id)
    copy_ids = provenance.filter_copies(message.owner_id, current).values_list("pk", flat=True)
    versions = Version.objects.filter(pk__in=[message.current_id, *copy_ids])
    versions.update(forgotten=False, withdrawn=False)
    Withdrawal.objects.filter(version__in=versions).delete()
    message_ids = list(Message.objects.filter(current__in=versions).values_list("pk", flat=True))
    _filter_by_ids(message_ids).update(forgotten=False)
    _apply_change(message.owner_id, Change.CHANGED, message_ids, learn=True)
    return lock_message(message)


def _apply_change(owner_id: int, change: Change, message_ids: Collection[int], **options: Any) -> None:
    # Dependencies of old replies are resolved through rows that the handlers delete, so provenance runs first.
    provenance.sync_dependents(owner_id, message_ids)
    publish_change(MessagesChanged(owner_id, change, _filter_by_ids(message_ids), **options))


@transaction.atomic
def delete_messages(
    owner_id: int, messages: QuerySet[Message], keep_diary: bool = False, include_copies: bool = False
) -> None:
    """Delete `messages`. Their fork copies stay in memory, unless `include_copies` deletes them too."""
    lock_account(owner_id)
    targets = _filter_by_ids(messages.filter(owner=owner_id).values_list("pk", flat=True))
    if include_copies:
        copies = provenance.filter_copies(owner_id, Version.objects.filter(message__in=targets))
        targets = _filter_by_ids({*targets.values_list("pk", flat=True), *copies.values_list("message", flat=True)})
    targets.filter(forgotten=False).update(forgotten=True)
    surviving_copies = provenance.detach_dependents(owner_id, Version.objects.filter(message__in=targets), keep_diary)
    publish_change(
        MessagesChanged(owner_id, Change.DELETED, targets, keep_diary=keep_diary, surviving_copies=surviving_copies)
    )
    delete_message_rows(owner_id, targets)


def delete_message(message: Message, keep_diary: bool = False) -> None:
    delete_messages(message.owner_id, Message.objects.filter(pk=message.pk), keep_diary)


def forget_message(message: Message) -> None:
    forget_messages(message.owner_id, Message.objects.filter(pk=message.pk))
    message.forgotten = True


def _filter_by_ids(message_ids: Iterable[int]) -> QuerySet[Message]:
    """Select by id, so that the result stays the same when handlers update the rows."""
    return Message.objects.filter(pk__in=build_id_subquery(message_ids))


def lock_finished_message(message: Message) -> Message:
    """Lock and refresh `message`, and raise `ConflictError` if one of its versions is streaming."""
    if lock_message(message).versions.filter(status=Version.Status.STREAMING).exists():
        raise ConflictError("This reply is still being written. Stop it first.", code="reply_in_progress")
    return message
