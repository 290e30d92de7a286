import psycopg
import pytest
from django.conf import settings
from django.db import Error, connection


def test_pool_discards_terminated_connections(db):
    connection.ensure_connection()
    connection.pool.putconn(connection.pool.getconn())
    connection.close()
    with psycopg.connect(**connection.get_connection_params()) as other:
        dropped = other.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )
        assert dropped.rowcount >= 2

    with connection.cursor() as cursor:
        assert cursor.execute("SELECT 'ÉЖ' ILIKE 'éж'").fetchone() == (True,)


def test_postgres_logs_no_statements_or_values(db):
    with connection.cursor() as cursor:
        with pytest.raises(Error, match="my secret"):
            cursor.execute("SELECT %s::integer", ["my secret"])
        cursor.execute("DO $$ BEGIN RAISE LOG 'the log works'; END $$ -- my secret")

    log = (settings.DATA_DIR / "logs" / "postgres.log").read_text()
    assert "the log works" in log
    assert "my secret" not in log
