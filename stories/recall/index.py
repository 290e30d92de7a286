"""Index the published chapters in the background. Indexing calls no language model."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from celery import shared_task
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from memoryproject.accounts.models import lock_account
from memoryproject.core.errors import ApplicationError
from memoryproject.core.jobs.queue import enqueue_on_commit
from memoryproject.search import embedder
from memoryproject.search.text.passages import split_passages

from ..models import Chapter
from .models import BookPassage
from .ranking import encode_terms, encode_vector

# Each task is short, so that a long book cannot delay the indexing of messages.
CHAPTER_BATCH_SIZE, PASSAGE_BATCH_SIZE = 10, 16
# The poll leaves a story alone for this long after its last batch, because that batch has enqueued the next.
POLL_DELAY = timedelta(minutes=1)


@shared_task
def index_story(story_id: int) -> None:
    # The account's lock fails if it times out or the account is erased. The poll retries the former.
    with suppress(ApplicationError):
        if index_next_batch(story_id):
            enqueue_on_commit(index_story, story_id)


def index_next_batch(story_id: int) -> bool:
    """Index some chapters by their words or, once all are, embed some passages. Return False if nothing was left."""
    return _store_next_passages(story_id) or _embed_next_passages(story_id)


def reindex_chapter(chapter: Chapter) -> None:
    """Drop the passages of the chapter's old text, and index the new text once the transaction commits."""
    BookPassage.objects.filter(chapter=chapter).delete()
    enqueue_on_commit(index_story, chapter.story_id)


def enqueue_unindexed_stories(**_: Any) -> None:
    """Enqueue what no task covers: lost tasks, restored or upgraded stories, and a change of the embedder."""
    story_ids = set(filter_unindexed(Chapter.objects.all()).order_by().values_list("story", flat=True).distinct())
    if embedder.is_ready():
        story_ids.update(_filter_unembedded().values_list("chapter__story", flat=True).distinct())
    recent = BookPassage.objects.filter(chapter__story__in=story_ids, indexed_at__gt=timezone.now() - POLL_DELAY)
    for story_id in story_ids.difference(recent.values_list("chapter__story", flat=True).distinct()):
        enqueue_on_commit(index_story, story_id)


def filter_unindexed(chapters: QuerySet[Chapter]) -> QuerySet[Chapter]:
    return chapters.filter(~Exists(BookPassage.objects.filter(chapter=OuterRef("pk"))), published=True)


def build_passages(chapter_id: int, text: str) -> list[BookPassage]:
    return [
        BookPassage(chapter_id=chapter_id, start=start, end=end, terms=encode_terms(text[start:end]))
        for start, end in split_passages(text)
    ]


def _filter_unembedded() -> QuerySet[BookPassage]:
    key = embedder.get_embedder_key()
    # Two ranges, because an index cannot serve `<>`.
    return BookPassage.objects.filter(Q(embedder_key__lt=key) | Q(embedder_key__gt=key))


def _store_next_passages(story_id: int) -> bool:
    chapters = filter_unindexed(Chapter.objects.filter(story=story_id))
    rows = list(chapters.values_list("pk", "content", "story__owner")[:CHAPTER_BATCH_SIZE])
    for chapter_id, text, owner_id in rows:
        passages = build_passages(chapter_id, text)
        with transaction.atomic():
            lock_account(owner_id)
            if chapters.filter(pk=chapter_id, content=text).exists():
                BookPassage.objects.bulk_create(passages)
    return bool(rows)


def _embed_next_passages(story_id: int) -> bool:
    pending = _filter_unembedded().filter(chapter__story=story_id).order_by("pk")
    passages = list(pending.only("chapter", "start", "end")[:PASSAGE_BATCH_SIZE])
    if not (passages and (model := embedder.load_embedder())):
        return False
    # If a chapter changes from here on, its rows are deleted and the update below matches none of them.
    chapters = Chapter.objects.filter(pk__in={passage.chapter_id for passage in passages})
    texts = dict(chapters.values_list("pk", "content"))
    vectors = model.embed_all([texts.get(row.chapter_id, "")[row.start : row.end] for row in passages])
    for passage, vector in zip(passages, vectors, strict=True):
        fields = {"vector": encode_vector(vector), "embedder_key": embedder.get_embedder_key()}
        BookPassage.objects.filter(pk=passage.pk).update(indexed_at=timezone.now(), **fields)
    return True
