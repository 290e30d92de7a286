"""Moves passages to the index of another partition. Callers hold the account's lock."""

from itertools import batched
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet

from conversations.models import Message
from conversations.projects.changes import PartitionChanged
from memoryproject.core.bulk import build_id_subquery, copy_rows, reserve_ids

from ..models import Document, IndexJob, Page, Passage, SearchIndex, Vector
from . import updates
from .jobs import insert_vector_jobs
from .visibility_groups import get_group_key
from .worker import save_passages, split_message, split_page

BATCH_SIZE = 500


def move_passages(event: PartitionChanged) -> None:
    """Take the moved text out of the old index, and make it searchable in the new one.

    Up to MAX_SYNCHRONOUS_MOVE_PASSAGES keep their ids, which replies cite, and their vectors. The rest are enqueued.
    """
    pages = Page.objects.filter(document__in=event.filter_moved(Document))
    if event.messages.exists():
        new_index = _transfer_passages(event, SearchIndex.Kind.MESSAGES, "message", event.messages)
        is_indexed = Exists(Passage.objects.filter(message=OuterRef("pk")))
        updates.add_messages(new_index, event.messages.filter(~is_indexed), is_live=False)
        updates.enqueue_index(new_index)
    if pages.exists():
        new_index = _transfer_passages(event, SearchIndex.Kind.DOCUMENTS, "page", pages)
        updates.add_pages(event.owner_id, pages.filter(~Exists(Passage.objects.filter(page=OuterRef("pk")))))
        updates.enqueue_index(new_index)
    if event.old_partition_id is not None:
        SearchIndex.objects.filter(partition=event.old_partition_id, size=0, jobs=None, has_gaps=False).delete()


def _transfer_passages(
    event: PartitionChanged, kind: SearchIndex.Kind, source_field: str, sources: QuerySet[Any]
) -> SearchIndex:
    old_index = updates.get_or_create_index(event.owner_id, kind, event.old_partition_id)
    new_index = updates.get_or_create_index(event.owner_id, kind, event.new_partition_id)
    of_sources = {f"{source_field}__in": sources.values("pk")}
    # A worker that is busy with one of these jobs then discards its result, which was for the old index.
    IndexJob.objects.filter(**of_sources).delete()
    passages = Passage.objects.filter(search_index=old_index, **of_sources)
    newest = passages.order_by("-created_at").values_list(source_field, flat=True)
    source_ids = set(newest[: settings.MAX_SYNCHRONOUS_MOVE_PASSAGES])
    for batch in batched(sorted(source_ids), BATCH_SIZE, strict=False):
        batch_passages = Passage.objects.filter(**{f"{source_field}__in": build_id_subquery(batch)})
        batch_sources = sources.model.objects.filter(pk__in=build_id_subquery(batch))
        _rewrite_passages(old_index, new_index, batch_passages, batch_sources)
    updates.remove_passages(old_index, passages)
    return new_index


def _rewrite_passages(
    old_index: SearchIndex, new_index: SearchIndex, passages: QuerySet[Passage], sources: QuerySet[Any]
) -> None:
    """Split `sources` again, because terms are hashed per index, and store the result under the ids of `passages`."""
    ids: dict[tuple[int | None, int], int] = {
        (message_id or page_id, start): pk
        for pk, message_id, page_id, start in passages.values_list("pk", "message", "page", "start")
    }
    rows = [
        (passage, get_group_key(source))
        for source in sources.select_related("current" if sources.model is Message else "document")
        for passage in (split_message if isinstance(source, Message) else split_page)(new_index, source)
    ]
    missing_keys = [
        key for passage, _ in rows if (key := (passage.message_id or passage.page_id, passage.start)) not in ids
    ]
    vectors = list(Vector.objects.filter(passage__in=build_id_subquery(ids.values()), embedder=new_index.embedder))
    # A text that an older release split differently has passages without an id.
    ids |= zip(missing_keys, reserve_ids(Passage, len(missing_keys)), strict=True)
    for passage, _ in rows:
        passage.pk = ids[passage.message_id or passage.page_id, passage.start]
    updates.remove_passages(old_index, passages)
    save_passages(new_index, rows)
    group_numbers = {passage.pk: passage.group_number for passage, _ in rows}
    vectors = [vector for vector in vectors if vector.passage_id in group_numbers]
    for vector in vectors:
        vector.search_index, vector.group_number = new_index, group_numbers[vector.passage_id]
    copy_rows(Vector, vectors)
    insert_vector_jobs(new_index, passages.filter(vector=None), IndexJob.Stage.VECTOR)
