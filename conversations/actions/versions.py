"""Deleting one version of a message."""

from django.db import transaction

from memoryproject.core.errors import ApplicationError, NotFoundError

from ..models import Message, Version
from ..provenance import messages as provenance
from ..signals import version_deleted
from .messages import delete_message, lock_finished_message, set_current_version


@transaction.atomic
def delete_version(message: Message, version: Version, keep_diary: bool = False, include_copies: bool = False) -> None:
    """Delete `version`, and its fork copies if `include_copies`. The next version, or else the last, replaces it."""
    versions = list(lock_finished_message(message).versions.all())
    if version not in versions:
        raise NotFoundError("This version has been deleted.")
    if len(versions) == 1:
        raise ApplicationError("This is the message's only version. Delete the message instead.", code="last_version")
    index = versions.index(version)
    version = versions.pop(index)  # The refreshed row: a fork may have set its `origin` before the lock was taken.
    if version == message.current:
        set_current_version(message, versions[min(index, len(versions) - 1)])
    target = Version.objects.filter(pk=version.pk)
    if include_copies:
        for copy in provenance.filter_copies(message.owner_id, target).exclude(pk=version.pk):
            if copy.message.versions.count() == 1:
                delete_message(copy.message, keep_diary)
            else:
                delete_version(copy.message, copy, keep_diary)
    provenance.detach_dependents(message.owner_id, target, keep_diary)
    version_deleted.send(Version, version=version, keep_diary=keep_diary)
    version.delete()
