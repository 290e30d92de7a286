"""Schedules text for indexing, and removes it from the index. Callers hold the account's lock."""

from django.conf import settings
from django.db.models import Count, QuerySet

from conversations.models import Message
from memoryproject.core.jobs.queue import enqueue_on_commit
from memoryproject.search import embedder

from ..models import IndexJob, Page, Passage, SearchIndex
from ..tasks import process_index_jobs
from .jobs import insert_jobs
from .visibility_groups import resize_groups


def get_or_create_index(owner_id: int, kind: SearchIndex.Kind, partition_id: int | None) -> SearchIndex:
    return SearchIndex.objects.get_or_create(
        owner_id=owner_id, kind=kind, partition_id=partition_id, defaults={"embedder": embedder.get_embedder_key()}
    )[0]


def add_unanswered_message(search_index: SearchIndex, message: Message) -> None:
    """Insert the job but enqueue no task, which would slow the reply. The reply's end, or the poll, enqueues one."""
    messages = Message.objects.filter(pk=message.pk).filter_rememberable()
    insert_jobs(search_index, IndexJob.Stage.LIVE_TERMS, messages, message_id="pk")


def add_messages(search_index: SearchIndex, messages: QuerySet[Message], is_live: bool) -> None:
    """With `is_live`, `messages` belong to an ongoing chat and are indexed before imported history."""
    if not settings.MEMORY_ENABLED:
        SearchIndex.objects.filter(pk=search_index.pk, has_gaps=False).update(has_gaps=True)
        return
    # An import would otherwise enqueue a task for each of its chats, and delay other accounts.
    is_enqueued = not is_live and search_index.jobs.filter(stage=IndexJob.Stage.TERMS, attempts=0).exists()
    stage = IndexJob.Stage.LIVE_TERMS if is_live else IndexJob.Stage.TERMS
    job_count = insert_jobs(search_index, stage, messages.filter_rememberable(), message_id="pk")  # type: ignore[attr-defined]
    if job_count and not is_enqueued:
        enqueue_index(search_index)


def add_pages(owner_id: int, pages: QuerySet[Page]) -> None:
    for partition_id, partition_pages in pages.split_by_partition():  # type: ignore[attr-defined]
        search_index = get_or_create_index(owner_id, SearchIndex.Kind.DOCUMENTS, partition_id)
        insert_jobs(search_index, IndexJob.Stage.TERMS, partition_pages.exclude(text=""), page_id="pk")
        enqueue_index(search_index)


def remove_messages(search_index: SearchIndex, messages: QuerySet[Message]) -> None:
    IndexJob.objects.filter(message__in=messages.values("pk")).delete()
    remove_passages(search_index, Passage.objects.filter(message__in=messages.values("pk")))


def remove_passages(search_index: SearchIndex, passages: QuerySet[Passage]) -> None:
    if counts := dict(passages.values_list("group_number").annotate(Count("pk"))):
        passages.delete()
        resize_groups(search_index, {number: -count for number, count in counts.items()})


def enqueue_index(search_index: SearchIndex) -> None:
    sequence = search_index.enqueue_sequence + 1
    SearchIndex.objects.filter(pk=search_index.pk).update(enqueue_sequence=sequence)
    enqueue_on_commit(process_index_jobs, search_index.pk, sequence)
