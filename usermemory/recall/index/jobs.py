"""Inserts and selects the rows of the index's job table."""

from typing import Any

from django.conf import settings
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import Q, QuerySet

from memoryproject.search import embedder

from ..models import IndexJob, Passage, SearchIndex

# The ORM has no INSERT ... SELECT, and an import adds too many jobs to load into Python.
_INSERT_JOBS = "INSERT INTO recall_indexjob (search_index_id, stage, attempts, {}) SELECT %s, %s, 0, * FROM ({}) source"


def insert_jobs(search_index: SearchIndex, stage: IndexJob.Stage, rows: QuerySet[Any], **columns: str) -> int:
    """Insert a job for each of `rows` and return the count. `columns` maps job columns to fields of `rows`.

    The jobs run in the order of `rows`, or of their ids if `rows` has no explicit order.
    """
    ordered_rows = rows if rows.query.order_by else rows.order_by("pk")
    try:
        subquery, parameters = ordered_rows.values_list(*columns.values()).query.sql_with_params()
    except EmptyResultSet:
        return 0
    with connection.cursor() as cursor:
        cursor.execute(_INSERT_JOBS.format(", ".join(columns), subquery), [search_index.pk, stage.value, *parameters])
        return cursor.rowcount


def insert_vector_jobs(search_index: SearchIndex, passages: QuerySet[Passage], stage: IndexJob.Stage) -> None:
    if settings.RECALL_EMBEDDER:
        insert_jobs(search_index, stage, passages, passage_id="pk", message_id="message", page_id="page")


def build_runnable_condition() -> Q:
    """Match the jobs that have attempts left. Vector jobs also need the embedder."""
    stages = [*IndexJob.Stage] if embedder.load_embedder() else [IndexJob.Stage.LIVE_TERMS, IndexJob.Stage.TERMS]
    return Q(stage__in=stages, attempts__lt=IndexJob.MAX_ATTEMPTS)


def filter_stuck_jobs() -> QuerySet[IndexJob]:
    return IndexJob.objects.filter(attempts__gte=IndexJob.MAX_ATTEMPTS)


def retry_jobs(jobs: QuerySet[IndexJob]) -> None:
    """Reset the attempts of `jobs`. The next periodic poll enqueues them."""
    jobs.update(attempts=0)
