"""Counting the memories that a Forget or Delete button would remove, for its confirmation dialog."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import transaction

from conversations.memory import get_memory_resolvers
from conversations.models import Message
from conversations.projects.models import PartitionedQuerySet, Project
from memoryproject.accounts.models import User, lock_account
from usermemory.diary.models import Entry
from usermemory.facts.models import Fact
from usermemory.profile.models import Item
from usermemory.service import OwnerMemoryService
from usermemory.summary.models import SummaryPart
from usermemory.timeline.models import Digest

type RowFilter = Callable[[Any, User], Any]


def describe_losses(owner: User, kind: str, row_id: int) -> str:
    """Run the removal in a transaction that is rolled back, and return a sentence that counts the removed memories."""
    remove = _get_removal(owner, kind, row_id)
    # The rows of end users may be many, so they are counted only if the removal is not among the owner's own.
    losses = _list_losses(owner, remove, PartitionedQuerySet.exclude_end_users)
    if not losses and Project.objects.for_user(owner).exclude(end_user="").exists():
        losses = _list_losses(owner, remove, PartitionedQuerySet.for_user)
    return f"In all, this takes out of memory: {', '.join(losses)}." if losses else ""


def _list_losses(owner: User, remove: Callable[[], None], filter_rows: RowFilter) -> list[str]:
    with transaction.atomic():
        lock_account(owner.pk)
        before = _count_memories(owner, filter_rows)
        remove()
        after = _count_memories(owner, filter_rows)
        transaction.set_rollback(True)
    return [
        f"{count:,} {singular if count == 1 else plural}"
        for (singular, plural), old_count in before.items()
        if (count := old_count - after[singular, plural]) > 0
    ]


def _get_removal(owner: User, kind: str, row_id: int) -> Callable[[], None]:
    """`kind` is a kind of row, or `ref-` and the name of a memory source, in which case `row_id` is its ref."""
    for source in get_memory_resolvers():
        if kind == f"ref-{source.name}":
            return partial(source.forget_ref, owner, row_id)
    return partial(OwnerMemoryService(owner).forget_memory, kind, row_id)


def _count_memories(owner: User, filter_rows: RowFilter) -> dict[tuple[str, str], int]:
    messages = filter_rows(Message.objects.all(), owner).filter_rememberable()
    facts = filter_rows(Fact.objects.all(), owner).values("origin").distinct()
    return {
        ("message of yours", "messages of yours"): messages.filter(role=Message.Role.USER).count(),
        ("reply", "replies"): messages.filter(role=Message.Role.ASSISTANT).count(),
        ("fact", "facts"): facts.filter(pinned=False).count(),
        ("pinned fact", "pinned facts"): facts.filter(pinned=True).count(),
        ("profile item", "profile items"): Item.objects.for_user(owner).filter_current().count(),
        ("part of a summary", "parts of summaries"): filter_rows(SummaryPart.objects.all(), owner)
        .exclude(text="")
        .count(),
        ("digest of a chat", "digests of chats"): filter_rows(Digest.objects.all(), owner).exclude(text="").count(),
        ("diary entry", "diary entries"): filter_rows(Entry.objects.all(), owner).filter(outdated=False).count(),
    }
