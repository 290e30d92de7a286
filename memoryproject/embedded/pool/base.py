"""Django's Postgres backend, with a pool that survives a database restart and fails fast if it cannot connect."""

import select
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django.conf import settings
from django.core.management import CommandError
from django.db import OperationalError
from django.db.backends.postgresql import base, features


class DatabaseUnavailableError(OperationalError, CommandError):
    """Also a CommandError, so that a command prints one line instead of a traceback."""


class DatabaseFeatures(features.DatabaseFeatures):
    # The project has no such columns. The default queries the server's version, so `check` would need a database.
    supports_virtual_generated_columns = False


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = DatabaseFeatures

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool = self.pool
        if pool is None:
            with _translate_connection_error():
                return super().get_new_connection(conn_params)
        if pool.closed:
            # The pool connects in the background, and would report only a timeout instead of the cause.
            with _translate_connection_error():
                psycopg.connect(**conn_params).close()
        while _is_disconnected(connection := super().get_new_connection(conn_params)):
            connection.close()
            pool.putconn(connection)
        return connection


def _is_disconnected(connection: psycopg.Connection[Any]) -> bool:
    # An idle socket becomes readable only when the server closes it, so this needs no round trip.
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


@contextmanager
def _translate_connection_error() -> Iterator[None]:
    try:
        yield
    except psycopg.OperationalError as error:
        cause = str(error).splitlines()[0]
        if settings.DATABASE_URL:
            message = f"Cannot reach the database that DATABASE_URL names: {cause}"
        elif "FATAL" in cause:
            message = f"The database in {settings.DATA_DIR} rejected the connection: {cause}"
        else:
            message = f"No server is running on {settings.DATA_DIR}. Start it with `serve`, or check DATA_DIR."
        raise DatabaseUnavailableError(message) from None
