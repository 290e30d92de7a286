"""Processes one batch of one index's jobs. Text is analysed outside any transaction, and written under the lock."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

from django.db import OperationalError, transaction
from django.db.models import F, QuerySet

from conversations.models import Message
from memoryproject.accounts.models import lock_account
from memoryproject.core.bulk import build_id_subquery, copy_rows
from memoryproject.search import embedder
from memoryproject.search.text.passages import Span, split_passages
from memoryproject.search.text.terms import build_speaker_term, extract_terms, extract_words, hash_term
from memoryproject.search.text.traits import Trait, detect_traits
from memoryproject.search.vectors import format_signs, scale_vector

from ..models import IndexJob, Page, Passage, SearchIndex, Vector
from .jobs import build_runnable_condition, insert_vector_jobs
from .texts import PassageText, load_passage_texts
from .visibility_groups import GroupKey, assign_groups, get_group_key

logger = logging.getLogger(__name__)

# These keep a batch to about a second, which is how long another account's new message may wait behind it.
MAX_BATCH_TEXTS, MAX_BATCH_VECTORS, MAX_BATCH_CHARACTERS = 1000, 96, 300_000
# The embedder's time grows with the text, and 96 full passages of one long message would take five seconds.
MAX_BATCH_VECTOR_BYTES, VECTOR_CHUNK_SIZE = 10_000, 16
# One account's long import must not block the worker, which all accounts share.
LOCK_TIMEOUT_SECONDS = 0.5


def process_index_batch(index_id: int, enqueue_sequence: int) -> bool:
    """Run one batch, and return whether the caller should enqueue another behind those of other indexes."""
    if not (search_index := SearchIndex.objects.filter(pk=index_id).first()):
        return False
    runnable_jobs = search_index.jobs.filter(build_runnable_condition()).order_by("stage", "id")
    if first_job := runnable_jobs.first():
        process, batch_size = (
            (_index_vectors, MAX_BATCH_VECTORS) if first_job.passage_id else (_index_terms, MAX_BATCH_TEXTS)
        )
        # After a failure, jobs run one at a time, so that a bad one does not fail the others.
        jobs = list(runnable_jobs.filter(stage=first_job.stage)[: 1 if first_job.attempts else batch_size])
        try:
            process(search_index, jobs)
        except OperationalError:
            logger.info("Index %d was skipped: its account is locked or the database is unavailable", index_id)
        except Exception:
            logger.exception("Could not process %d index jobs, starting at job %d", len(jobs), first_job.pk)
            IndexJob.objects.filter(pk__in=[job.pk for job in jobs]).update(attempts=F("attempts") + 1)
    return runnable_jobs.filter(search_index__enqueue_sequence=enqueue_sequence).exists()


def _index_terms(search_index: SearchIndex, jobs: Sequence[IndexJob]) -> None:
    sources: QuerySet[Any]
    if search_index.kind == SearchIndex.Kind.MESSAGES:
        source_field, sources = "message", Message.objects.filter_rememberable().select_related("current")
    else:
        source_field, sources = "page", Page.objects.select_related("document")
    job_id_by_source = {job.message_id or job.page_id or 0: job.pk for job in jobs}
    rows_by_job: dict[int, list[tuple[Passage, GroupKey]]] = {job.pk: [] for job in jobs}
    character_count = 0
    for source in sources.filter(pk__in=job_id_by_source).order_by("pk").iterator(chunk_size=100):
        if character_count > MAX_BATCH_CHARACTERS:
            rows_by_job = {job_id: rows_by_job[job_id] for pk, job_id in job_id_by_source.items() if pk < source.pk}
            break
        passages = (
            split_message(search_index, source) if isinstance(source, Message) else split_page(search_index, source)
        )
        rows_by_job[job_id_by_source[source.pk]] = [(passage, get_group_key(source)) for passage in passages]
        character_count += sum(passage.stop - passage.start for passage in passages)
    with _lock_index_owner(search_index):
        current_job_ids = _delete_jobs(rows_by_job)
        save_passages(search_index, [row for job_id in sorted(current_job_ids) for row in rows_by_job[job_id]])
        source_ids = [pk for pk, job_id in job_id_by_source.items() if job_id in current_job_ids]
        stage = IndexJob.Stage.LIVE_VECTOR if jobs[0].stage == IndexJob.Stage.LIVE_TERMS else IndexJob.Stage.VECTOR
        insert_vector_jobs(search_index, Passage.objects.filter(**{f"{source_field}__in": source_ids}), stage)


def save_passages(search_index: SearchIndex, rows: Sequence[tuple[Passage, GroupKey]]) -> None:
    numbers = assign_groups(search_index, [key for _, key in rows])
    for (passage, _), number in zip(rows, numbers, strict=True):
        passage.group_number = number
    copy_rows(Passage, [passage for passage, _ in rows])


def split_message(search_index: SearchIndex, message: Message) -> list[Passage]:
    text = message.current.content
    # The speaker's name is indexed with each message: "Anna's job" is mostly answered by Anna.
    name_terms = {term for word in extract_words(message.current.name) for term in (*word, build_speaker_term(word))}
    role_trait = Trait.BY_USER if message.role == Message.Role.USER else Trait(0)
    spans = split_passages(text)
    fields = {
        "conversation_id": message.conversation_id,
        "message_id": message.pk,
        "version_id": message.current_id,
        "created_at": message.created_at,
        "position": message.position,
        "passage_count": len(spans),
    }
    return [_build_passage(search_index, text, span, name_terms, role_trait, **fields) for span in spans]


def split_page(search_index: SearchIndex, page: Page) -> list[Passage]:
    document, name_terms = page.document, extract_terms(page.document.name)
    fields = {"conversation_id": document.conversation_id, "page_id": page.pk, "created_at": document.created_at}
    return [
        _build_passage(
            search_index, page.text, span, name_terms, Trait(0), position=position, passage_count=1, **fields
        )
        for position, span in enumerate(split_passages(page.text))
        if span[0] not in page.forgotten
    ]


def _build_passage(
    search_index: SearchIndex, text: str, span: Span, extra_terms: set[str], extra_traits: Trait, **fields: Any
) -> Passage:
    start, stop = span
    return Passage(
        search_index_id=search_index.pk,
        owner_id=search_index.owner_id,
        start=start,
        stop=stop,
        traits=int(detect_traits(text[start:stop]) | extra_traits),
        terms=sorted({hash_term(search_index.pk, term) for term in extract_terms(text[start:stop]) | extra_terms}),
        **fields,
    )


def _index_vectors(search_index: SearchIndex, jobs: Sequence[IndexJob]) -> None:
    model = embedder.load_embedder()
    assert model, "vector jobs are runnable only while the embedder is loaded"
    passages, job_id_by_passage = _load_vector_batch(search_index, jobs)
    rows = Passage.objects.filter(pk__in=job_id_by_passage).values("pk", *Vector.SCOPE_FIELDS)
    scope_fields = {row.pop("pk"): row for row in rows}
    passages = [passage for passage in passages if passage.passage_id in scope_fields]
    texts = [
        f"{passage.name}: {passage.text}" if passage.message_id and passage.name else passage.text
        for passage in passages
    ]
    vector_by_job = {
        job_id_by_passage[passage.passage_id]: Vector(
            passage_id=passage.passage_id,
            search_index_id=search_index.pk,
            embedder=embedder.get_embedder_key(),
            signs=format_signs(vector),
            values=scale_vector(vector),
            tokens=model.extract_content_tokens(passage.text).tobytes(),
            **scope_fields[passage.passage_id],
        )
        for passage, vector in zip(passages, model.embed_all(texts), strict=True)
    }
    with _lock_index_owner(search_index):
        current_job_ids = _delete_jobs(job_id_by_passage.values())
        copy_rows(Vector, [vector for job_id, vector in vector_by_job.items() if job_id in current_job_ids])


def _load_vector_batch(search_index: SearchIndex, jobs: Sequence[IndexJob]) -> tuple[list[PassageText], dict[int, int]]:
    """Return the passages of the first `jobs` that fill MAX_BATCH_VECTOR_BYTES, and those jobs' ids by passage id."""
    passages: list[PassageText] = []
    job_id_by_passage: dict[int, int] = {}
    for chunk in batched(jobs, VECTOR_CHUNK_SIZE, strict=False):
        job_ids = {job.passage_id: job.pk for job in chunk if job.passage_id}
        passages += load_passage_texts(search_index.kind, [*job_ids])
        job_id_by_passage |= job_ids
        if sum(len(passage.text.encode()) for passage in passages) >= MAX_BATCH_VECTOR_BYTES:
            break
    return passages, job_id_by_passage


@contextmanager
def _lock_index_owner(search_index: SearchIndex) -> Iterator[None]:
    with transaction.atomic():
        lock_account(search_index.owner_id, LOCK_TIMEOUT_SECONDS)
        yield


def _delete_jobs(job_ids: Collection[int]) -> set[int]:
    """Delete the jobs and return the ids of those that still existed. The others' text was changed or deleted."""
    jobs = IndexJob.objects.filter(pk__in=build_id_subquery(job_ids))
    existing_ids = set(jobs.select_for_update().values_list("pk", flat=True))
    jobs.delete()
    return existing_ids
