"""Story generation on a real Celery worker that is killed halfway through."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

from django.conf import settings

from memoryproject.core.jobs.queue import periodic_poll
from memoryproject.embedded.application import WORKER_ARGUMENTS
from stories.tests import mock_responses
from stories.tests.conftest import StoryClient
from tests.support.server import ROOT, wait_until


@contextmanager
def run_celery_worker(model):
    environment = {"DATA_DIR": str(settings.DATA_DIR), "STORY_LEASE_SECONDS": "3", "CELERY_SKIP_CHECKS": "1"}
    inherited = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    command = [sys.executable, "-m", *WORKER_ARGUMENTS, "--queues", "model", "--pool", "threads", "--concurrency", "2"]
    with subprocess.Popen(command, cwd=ROOT, env=inherited | model.env | environment) as process:
        try:
            yield
        finally:
            process.kill()


def test_story_generation_resumes_after_worker_is_killed(api, worker, model):
    mock_responses.script_story_responses(model, revised=[2, 6, 11])
    book = StoryClient(api, worker, model)
    pause = model.pause_response(schema_name="QualityNotes", prompt_contains="Judge chapter 6 ")

    with run_celery_worker(model):
        book.request_data("post", "generate", {"chapters": 12})
        wait_until(pause.reached.is_set, 120)
    pause.wait_for_disconnect()
    assert (book.get()["status"], len(book.get_texts())) == ("working", 5)

    def is_done():
        periodic_poll.send(None)
        return book.get()["status"] != "working"

    with run_celery_worker(model):
        wait_until(is_done, 120)

    assert (book.get()["status"], book.get()["chapters_in_ledger"], book.get()["warnings"]) == ("idle", 12, [])
    # Only the call that the kill interrupted was repeated.
    assert Counter(book.list_output_types()) == {
        "Bible": 1,
        "Outline": 1,
        "draft": 12,
        "VoiceNotes": 12,
        "Replacements": 3,
        "QualityNotes": 13,
        "LedgerNotes": 12,
    }
    assert [number for number, text in enumerate(book.get_texts(), 1) if "We will come back" in text] == [2, 6, 11]
    assert "on night 1, and has denied it" in book.get_last_request().text
