"""Runs search queries as prepared statements with binary results, which the ORM does not offer."""

from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from django.db import connection


def fetch_rows(
    statement: str, parameters: Mapping[str, Any] | Sequence[Any], prepare: bool = True
) -> list[tuple[Any, ...]]:
    """With `prepare`, the connection caches the plan. Planning a search takes as long as running it."""
    connection.ensure_connection()
    driver_connection = connection.connection
    old_threshold, driver_connection.prepare_threshold = driver_connection.prepare_threshold, 0
    try:
        with connection.wrap_database_errors, psycopg.Cursor(driver_connection) as cursor:
            return cursor.execute(statement, parameters, prepare=prepare, binary=True).fetchall()
    finally:
        driver_connection.prepare_threshold = old_threshold


def build_partition_condition(partition_id: int | None) -> str:
    """Match the search indexes of the parameter `partition`. IS NOT DISTINCT FROM could not use a database index."""
    return "partition_id IS NULL" if partition_id is None else "partition_id = %(partition)s::bigint"
