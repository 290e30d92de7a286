"""The periodic poll's work: repairs outdated indexes and enqueues those that have runnable jobs."""

from collections.abc import Callable

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from conversations.models import Message
from memoryproject.accounts.models import lock_account
from memoryproject.search import embedder

from ..models import IndexJob, Passage, SearchIndex, Vector
from .jobs import build_runnable_condition, insert_vector_jobs
from .updates import add_messages, enqueue_index

# Per step of one poll. An account may have an index for each of 100,000 end users, and later polls do the rest.
MAX_POLLED_INDEXES = 1_000


def maintain_indexes() -> None:
    if not settings.MEMORY_ENABLED:
        return
    _repair_indexes(SearchIndex.objects.filter(has_gaps=True), _add_missing_messages)
    if embedder.is_ready():
        # Two ranges, because an inequality could not use the database index.
        key = embedder.get_embedder_key()
        _repair_indexes(SearchIndex.objects.filter(Q(embedder__lt=key) | Q(embedder__gt=key)), _switch_embedder)
    if IndexJob.objects.exists():
        runnable_jobs = IndexJob.objects.filter(build_runnable_condition(), search_index=OuterRef("pk"))
        pending_indexes = SearchIndex.objects.filter(Exists(runnable_jobs))
        with transaction.atomic():
            for search_index in pending_indexes.select_for_update(no_key=True, skip_locked=True)[:MAX_POLLED_INDEXES]:
                enqueue_index(search_index)


def _repair_indexes(outdated_indexes: QuerySet[SearchIndex], repair: Callable[[SearchIndex], None]) -> None:
    for pk, owner_id in outdated_indexes.values_list("pk", "owner")[:MAX_POLLED_INDEXES]:
        with transaction.atomic():
            lock_account(owner_id)
            if search_index := outdated_indexes.filter(pk=pk).first():
                repair(search_index)


def _add_missing_messages(search_index: SearchIndex) -> None:
    missing_messages = Message.objects.filter(
        ~Exists(Passage.objects.filter(message=OuterRef("pk"))),
        ~Exists(IndexJob.objects.filter(message=OuterRef("pk"))),
        owner=search_index.owner_id,
        conversation__partition=search_index.partition_id,
    )
    add_messages(search_index, missing_messages, is_live=False)
    search_index.has_gaps = False
    search_index.save(update_fields=["has_gaps"])


def _switch_embedder(search_index: SearchIndex) -> None:
    """Replace the vectors, newest first. The terms stay, so lexical search keeps working meanwhile."""
    search_index.jobs.filter(passage__isnull=False).delete()
    Vector.objects.filter(search_index=search_index).delete()
    insert_vector_jobs(search_index, search_index.passages.order_by("-created_at"), IndexJob.Stage.VECTOR)
    search_index.embedder = embedder.get_embedder_key()
    search_index.save(update_fields=["embedder"])
