"""Fixtures for real Postgres and Valkey. Tests commit, so threads, locks and on_commit behave as in production."""

import shutil

import pytest
from django.conf import settings
from django.db import connection, transaction

from memoryproject.embedded.stores import run_stores

from .cluster import copy_migrated_cluster


@pytest.fixture(scope="session", autouse=True)
def _remove_data_dir():
    yield
    shutil.rmtree(settings.DATA_DIR, ignore_errors=True)


@pytest.fixture(scope="session")
def empty_tables(django_db_blocker):
    """A function that resets every table to its state after the migrations."""
    copy_migrated_cluster(settings.DATA_DIR)
    with run_stores(settings.DATA_DIR):
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            tables = connection.introspection.table_names()
            seeded_tables = [table for table in tables if cursor.execute(f'SELECT FROM "{table}" LIMIT 1').rowcount]
            cursor.execute("CREATE SCHEMA seed")
            for table in seeded_tables:
                cursor.execute(f'CREATE TABLE seed."{table}" AS TABLE "{table}"')
        statements = [
            "SET LOCAL session_replication_role = replica",
            *(f'DELETE FROM "{table}"' for table in tables),
            *(f'INSERT INTO "{table}" TABLE seed."{table}"' for table in seeded_tables),
        ]

        def reset_tables():
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute(";".join(statements))

        yield reset_tables
        connection.close()
        connection.close_pool()


@pytest.fixture(scope="session")
def django_db_setup(empty_tables):
    """Override pytest-django's fixture, so that it creates no test database."""


@pytest.fixture
def db(empty_tables, django_db_blocker):
    with django_db_blocker.unblock():
        yield
        empty_tables()
        shutil.rmtree(settings.MEDIA_ROOT, ignore_errors=True)
