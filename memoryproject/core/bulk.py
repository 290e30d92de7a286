"""Bulk operations that use Postgres features for which the ORM has no equivalent, or a much slower one."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db import connections, models
from django.db.models.expressions import RawSQL
from pgvector.django import HalfVectorField

_PREPARED_FIELD_TYPES = (models.JSONField, models.FileField, HalfVectorField)


def reserve_ids(model: type[models.Model], count: int) -> list[int]:
    """Take `count` ascending ids from the model's sequence, so that unsaved rows can reference each other."""
    with connections["default"].cursor() as cursor:
        cursor.execute(
            "SELECT nextval(name) FROM CAST(pg_get_serial_sequence(%s, %s) AS regclass) name, generate_series(1, %s)",
            [model._meta.db_table, model._meta.pk.column, count],
        )
        return sorted(pk for (pk,) in cursor.fetchall())


def copy_rows(model: type[models.Model], rows: Sequence[Any]) -> int:
    """Insert `rows` with COPY, which is several times faster than `bulk_create`, and return their count.

    Either all rows have a primary key or none does. Generated keys are not set on the instances.
    """
    if not rows:
        return 0
    connection = connections["default"]
    omitted_field = model._meta.auto_field if rows[0].pk is None else None
    fields = [field for field in model._meta.concrete_fields if not field.generated and field is not omitted_field]
    # psycopg adapts all other values directly, whereas Django would prepare each array item separately.
    prepared_fields = [(index, field) for index, field in enumerate(fields) if isinstance(field, _PREPARED_FIELD_TYPES)]
    attribute_names = [field.attname for field in fields]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    with (
        connection.wrap_database_errors,
        connection.cursor() as cursor,
        cursor.copy(f'COPY "{model._meta.db_table}" ({columns}) FROM STDIN') as copy,
    ):
        for row in rows:
            values = [getattr(row, name) for name in attribute_names]
            for index, field in prepared_fields:
                values[index] = field.get_db_prep_save(values[index], connection)
            copy.write_row(values)
            row._state.adding, row._state.db = False, connection.alias
    return len(rows)


def format_array_literal(numbers: Iterable[Any]) -> str:
    """Return `numbers` as a Postgres array literal, which is several times faster to send than a list."""
    return "{" + ",".join(map(str, numbers)) + "}"


def build_id_subquery(ids: Iterable[int]) -> RawSQL:
    """Return a subquery for `pk__in` that sends `ids` as one parameter. The ORM would prepare each id separately."""
    return RawSQL("SELECT unnest(%s::bigint[])", [format_array_literal(ids)])
