"""The event for a change to messages. `settings.MESSAGE_CHANGE_HANDLERS` lists its handlers in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet
from django.utils.module_loading import import_string

from memoryproject.search.disclosure import RemovedText

from .models import Message


class Change(StrEnum):
    IMPORTED = "imported"  # History from an import, the API or a fork. It feeds recall only.
    FINALIZED = "finalized"  # A new message in a live chat, once its text is final.
    CHANGED = "changed"  # Another version is current, or the message was hidden, shown or restored to memory.
    FORGOTTEN = "forgotten"
    WITHDRAWN = "withdrawn"  # They reveal removed text. A fact or profile item that does not reveal it may stay.
    DELETED = "deleted"  # Published just before the rows are deleted. They are already marked as forgotten.

    @property
    def removes_text(self) -> bool:
        return self not in (Change.IMPORTED, Change.FINALIZED)


class SurvivingCopy(NamedTuple):
    """A version that is being deleted, and a fork's copy of it that stays in memory."""

    message_id: int
    version_id: int
    copy_message_id: int
    copy_version_id: int


@dataclass(frozen=True)
class MessagesChanged:
    """A handler removes what it derived from the messages' earlier text, and enqueues work for their present text.

    Handlers run in the changing transaction, under the account's lock, and never publish another change.
    """

    owner_id: int
    change: Change
    # It may span a whole account, so use it as a subquery.
    messages: QuerySet[Message]
    # FINALIZED: the one message, already loaded, because a reply is waiting.
    finalized_message: Message | None = None
    # CHANGED: the owner chose Remember again, so learn from the messages even if they never fed learning.
    # IMPORTED: the request asked for learning as well as recall.
    learn: bool = False
    # FORGOTTEN: spare the facts that the owner pinned or edited.
    keep_adopted: bool = False
    # WITHDRAWN: the texts that the messages reveal.
    removed: Sequence[RemovedText] = ()
    # DELETED: keep the diary entries written from the messages.
    keep_diary: bool = False
    surviving_copies: Sequence[SurvivingCopy] = ()


def publish_change(event: MessagesChanged) -> None:
    for handler_path in settings.MESSAGE_CHANGE_HANDLERS:
        import_string(handler_path)(event)
