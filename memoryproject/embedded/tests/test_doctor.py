"""Failing checks. test_serve.py tests that all checks pass on a running server."""

import pytest
from celery import current_app
from django.core.files.storage import default_storage
from django.db.migrations.recorder import MigrationRecorder

from characters.actions.characters import create_character, store_files
from conversations.models import Conversation, TitleJob
from memoryproject.core.jobs.queue import periodic_poll
from memoryproject.embedded import doctor, tasks
from memoryproject.embedded.tests.support import reserve_closed_port


def run_check(subject):
    [check] = [check for check in doctor.CHECKS if check.subject == subject]
    result = check.run()
    return f"{result.status}: {result.text}"


def test_doctor_reports_world_readable_secret_key(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    (tmp_path / "secret_key").touch(0o644)
    assert run_check("Data folder").startswith("ok")

    tmp_path.chmod(0o755)

    assert "chmod go-rwx" in run_check("Data folder")


def test_doctor_reports_debug_mode(settings):
    settings.DEBUG = True

    assert run_check("Settings").startswith("WRONG: DEBUG is on")


def test_doctor_reports_unapplied_migration(db):
    assert run_check("Tables").startswith("ok")

    MigrationRecorder.Migration.objects.filter(app="staff").delete()

    assert run_check("Tables").startswith("WRONG: staff.0001_initial is not applied")


def test_doctor_reports_stopped_periodic_poll(worker):
    periodic_poll.send(None)
    assert run_check("Sweep").startswith("ok")

    with current_app.connection_for_read() as broker:
        broker.default_channel.client.delete(tasks.HEARTBEAT_KEY)

    assert "Start beat" in run_check("Sweep")


def test_doctor_reports_queue_without_worker(db):
    assert "No worker of the queue `index`" in run_check("Workers")


@pytest.mark.parametrize("protocol", ["claude", "openai"])
def test_doctor_reports_invalid_api_key_without_showing_it(db, model, settings, protocol):
    model.set_protocol(protocol)
    assert run_check("Models").startswith("ok")

    settings.ANTHROPIC_API_KEY = settings.OPENAI_API_KEY = "sk-mistyped"

    assert "did not accept the API key" in run_check("Models")
    assert "sk-mistyped" not in run_check("Models")
    assert not model.requests


def test_doctor_reports_unreachable_model_server(db, model, settings):
    with reserve_closed_port() as address:
        settings.ANTHROPIC_BASE_URL = f"http://{address}"

        assert run_check("Models").startswith(f"WRONG: The connection to {address} failed")


def test_doctor_reports_missing_embedder(settings, tmp_path):
    settings.CACHE_DIR = tmp_path

    assert "fetch_embedder" in run_check("Embedder")


def test_doctor_reports_stuck_jobs(user):
    assert run_check("Background").startswith("ok")

    TitleJob.objects.create(conversation=Conversation.objects.create(owner=user), due_at="2020-01-01T00:00Z")

    assert "Chat titles: 1" in run_check("Background")


def test_doctor_reports_missing_upload(user):
    character = create_character(user, "Ilse")
    store_files(character, image=b"a picture")
    character.save()
    assert run_check("Uploads").startswith("ok")

    default_storage.delete(character.image.name)

    assert "Copy them from a backup" in run_check("Uploads")
