"""Store and index histories in this process. Import this module after `django.setup()`."""

from datetime import datetime
from uuid import uuid4

from django.utils import timezone

from conversations.actions.chats import create_conversation
from conversations.actions.history import MessageDraft
from conversations.models import Version
from memoryproject.accounts.models import User
from usermemory.recall.index.worker import process_index_batch
from usermemory.recall.models import SearchIndex

from .sets import History


def store_history(history: History) -> tuple[User, dict[int, str]]:
    """Store `history` in a new account. Return the account and each message's key by its id."""
    owner = User.objects.create(username=f"bench-{uuid4().hex}")
    keys = {}
    for messages in history["conversations"]:
        drafts = [
            MessageDraft(
                message["role"],
                [Version(content=message["content"], name=message.get("name", ""))],
                created_at=datetime.fromisoformat(message["created_at"])
                if message.get("created_at")
                else timezone.now(),
            )
            for message in messages
        ]
        ids = [message.pk for message in create_conversation(owner, drafts=drafts)[1]]
        keys.update(zip(ids, (message["key"] for message in messages), strict=True))
    return owner, keys


def index_account(owner: User) -> None:
    """Process the index jobs of `owner` without a worker."""
    for search_index in SearchIndex.objects.for_user(owner):
        while process_index_batch(search_index.pk, search_index.enqueue_sequence):
            pass
