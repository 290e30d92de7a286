import shutil
from pathlib import Path

import pytest
from django.db import connection

from memoryproject.core.outages import diagnose_outage
from memoryproject.embedded import doctor


@pytest.fixture
def full_database(db):
    """Inserting a conversation raises the SQLSTATE that Postgres gives when it cannot extend a file."""
    with connection.cursor() as cursor:
        cursor.execute("""
            CREATE FUNCTION raise_disk_full() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
            CREATE TRIGGER disk_full BEFORE INSERT ON conversations_conversation EXECUTE FUNCTION raise_disk_full()
        """)
    yield
    with connection.cursor() as cursor:
        cursor.execute("DROP FUNCTION raise_disk_full CASCADE")


def test_full_database_disk_gives_507_on_api_and_pages(api, pages, model, full_database):
    api_response = api.post("/api/conversations", {})
    page_response = pages.post("/chats/send", {"content": "Hello"})

    assert (api_response.status_code, api_response.json()["code"]) == (507, "disk_full")
    assert page_response.status_code == 507
    assert "disk is full" in page_response.text


def test_healthz_reports_full_disk_of_external_database(api, client, full_database, settings):
    api.post("/api/conversations", {})
    assert client.get("/healthz").status_code == 200

    settings.DATABASE_URL = "postgres://database.invalid/memoryproject"

    assert client.get("/healthz").status_code == 507


def test_healthz_and_doctor_report_full_data_directory(db, client, settings):
    assert client.get("/healthz").status_code == 200

    settings.MIN_FREE_DISK_BYTES = shutil.disk_usage(settings.DATA_DIR).total + 1

    response = client.get("/healthz")
    assert (response.status_code, response.json()["code"]) == (507, "disk_full")
    assert f"{settings.DATA_DIR} is full" in next(doctor.run_checks()).text


@pytest.mark.parametrize(("path", "expected_code"), [("/dev/full", "disk_full"), ("/", None)])
def test_only_enospc_is_diagnosed_as_full_disk(path, expected_code):
    with pytest.raises(OSError, match="Errno") as raised:
        Path(path).write_bytes(b"upload")

    assert getattr(diagnose_outage(raised.value), "code", None) == expected_code
