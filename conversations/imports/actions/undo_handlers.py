"""Delete imported rows, except those that the user's own data depends on. The caller holds the account's lock."""

from django.db.models import Exists, OuterRef, QuerySet

from characters.actions.characters import delete_character
from memoryproject.accounts.models import User

from ...actions.messages import delete_messages, set_current_version
from ...models import Member, Message, Version


def delete_imported_messages(owner: User, messages: QuerySet) -> None:
    # Clear `origin` first, or the deletion would forget the copies in branches from other imports.
    Version.objects.filter(message__in=messages, origin__isnull=False).update(origin=None)
    delete_messages(owner.pk, messages)


def delete_imported_versions(owner: User, versions: QuerySet) -> None:
    versions = versions.filter(message__owner=owner)
    for message in Message.objects.filter(current__in=versions):
        if older := message.versions.exclude(pk__in=versions).last():
            set_current_version(message, older)
    versions.filter(current_of=None).delete()


def delete_empty_chats(owner: User, chats: QuerySet) -> None:
    chats.filter(~Exists(Message.objects.filter(conversation=OuterRef("pk"))), owner=owner).delete()


def delete_unused_characters(owner: User, characters: QuerySet) -> None:
    for character in characters.filter(~Exists(Member.objects.filter(character=OuterRef("pk")))):
        delete_character(character)
