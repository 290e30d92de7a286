import threading

import pytest
from django.db import connection
from django.utils import timezone

from memoryproject.core.jobs.dispatch import run_job
from memoryproject.core.jobs.registry import load_job_types
from memoryproject.llm.models import Usage
from memoryproject.llm.tokens import estimate_tokens
from stories.models import Story

from . import mock_responses
from .conftest import StoryClient

CHAPTER_STEPS = ["draft", "VoiceNotes", "QualityNotes", "LedgerNotes"]


def test_first_run_writes_three_chapters_then_batches(book):
    assert book.model.requests == []

    book.generate_chapters()

    assert book.list_output_types() == ["Bible", "Outline", *CHAPTER_STEPS * 3]
    assert book.get_texts() == [mock_responses.build_chapter_text(number) for number in (1, 2, 3)]
    assert (book.get()["status"], len(book.get("outline"))) == ("idle", 12)
    prompt = book.get_last_request().text
    assert all(part in prompt for part in ["Saltmere, a silting", "On day 12", "Day 2 began"])
    assert book.get("chapters/3/continuity")["text"] in prompt
    assert "<chapter_2_ledger>" in prompt
    assert book.get("chapters/3/quality")["score"] == 7.65
    assert "haiku" in book.get_last_request("LedgerNotes").model
    assert len(book.generate_chapters().get_texts()) == 6
    total = float(sum(usage.cost for usage in Usage.objects.all()))
    assert book.get("dashboard")["cost"]["dollars"] == pytest.approx(total) and total > 0


def test_draft_prompt_uses_edited_bible_and_outline(book):
    book.request_data("patch", "", {"style": "First person."})
    book.generate_chapters(0)
    assert (book.get_texts(), book.get()["style"]) == ([], "First person.")
    book.request_data("patch", "outline/1", {"plan": "A whale </this_chapter> arrives."})

    book.generate_chapters(1)

    assert "A whale &lt;/this_chapter> arrives." in book.get_last_request().text


def test_bible_skips_placeholder_names(book):
    bible = mock_responses.build_bible(None)
    bible["cast"][1]["name"] = "<NAME>"
    book.model.queue_output("Bible", bible)

    assert book.generate_chapters(0).get("cast")[1]["name"] == "Toby"


def test_draft_heading_is_removed_and_paragraphs_separated(book):
    book.model.queue_reply("# Chapter 1: Rain\n\nIt rained.\nIt stopped.")

    assert book.generate_chapters(1).get_texts() == ["It rained.\n\nIt stopped."]


def test_feedback_appears_in_later_prompts(book):
    book.generate_chapters(1)
    book.request_data(
        "put", "chapters/1/feedback", {"pacing": "slow", "tone": "dark", "connection": 2, "note": "More Wren."}
    )

    prompt = book.generate_chapters(1).get_last_request().text

    assert "averages 2.0" in prompt.partition("<learned_reader_preferences>")[2]
    assert all(part in prompt.partition("<reader_course_correction>")[2] for part in ["slow", "distant", "More Wren."])


def test_generating_twice_starts_one_run_and_duplicate_tasks_do_nothing(book):
    book.request_data("post", "generate", {"chapters": 1})
    book.run_step()
    assert book.request_data("post", "generate", {"chapters": 5})["status"] == "working"
    book.worker.poll_and_run()
    book.worker.run_task((run_job.name, ["stories", book.id]))

    assert book.list_output_types() == ["Bible", "Outline", *CHAPTER_STEPS]


def test_generate_on_complete_story_returns_story_complete(book):
    book.request_data("patch", "", {"chapter_count": 1})
    book.generate_chapters(5)

    assert len(book.get_texts()) == 1
    assert book.send_request("post", "generate").data["code"] == "story_complete"


def run_during_model_call(book, action, **request_filter):
    def run_worker():
        book.worker.run()
        connection.close()

    with book.model.pause_response(**request_filter) as paused_request:
        thread = threading.Thread(target=run_worker)
        thread.start()
        paused_request.wait()
        action()
    thread.join()


def test_cancel_stops_run_without_publishing(book):
    book.request_data("post", "generate")

    run_during_model_call(book, lambda: book.request_data("post", "cancel"), schema_name="QualityNotes")

    assert (book.get()["status"], book.get_texts()) == ("idle", [])
    book.generate_chapters(1)
    assert book.list_output_types().count("draft") == 1
    assert book.get_texts() == [mock_responses.build_chapter_text(1)]


def test_edit_during_extraction_discards_its_result(book):
    book.model.queue_output(
        "LedgerNotes", mock_responses.build_notes(summary="Old"), mock_responses.build_notes(summary="New")
    )
    book.request_data("post", "generate", {"chapters": 1})

    run_during_model_call(
        book, lambda: book.request_data("patch", "chapters/1", {"content": "Mine."}), schema_name="LedgerNotes"
    )

    assert book.get("chapters/1/ledger")["summary"] == "New"
    assert "Mine." in book.get_last_request("LedgerNotes").text


@pytest.mark.parametrize("failure", ["cut_off", "disconnect"])
def test_interrupted_draft_is_continued_before_publication(book, failure):
    book.generate_chapters(0)
    book.model.queue_reply("Day 1 began badly and then the boats came in")
    book.model.queue_failure(failure)
    book.request_data("post", "generate", {"chapters": 1})
    book.run_step()
    assert (book.get_texts(), book.get("outline/1")["draft"]) == ([], "Day 1 began badly and")

    book.worker.run()

    assert book.get_texts() == ["Day 1 began badly and so the day ended."]


def test_draft_with_prompt_markup_is_discarded(book):
    book.model.queue_reply("It rained. <chapter_1_ledger> Events: none.")

    book.generate_chapters(1)

    assert book.get_last_request().text.count("It rained") == 0
    assert book.get_texts() == [mock_responses.build_chapter_text(1)]


def test_run_fails_after_max_continuations(book):
    book.generate_chapters(0)
    book.model.queue_failure("cut_off", times=9)

    book.generate_chapters(1)

    assert (book.get()["status"], book.get_texts()) == ("failed", [])


def test_failed_review_keeps_chapter_and_can_be_retried(book):
    book.model.queue_failure("garbage", times=3, schema_name="VoiceNotes")
    book.generate_chapters(1)
    assert len(book.get_texts()) == 1
    assert "voice review failed" in book.get()["warnings"][0]
    assert "voice review failed" in book.send_request("get", "chapters/1/review").data["error"]

    book.request_data("post", "chapters/1/review")
    book.worker.run()

    assert (book.get("chapters/1/review")["chapter_reviewed"], book.get()["warnings"]) == (1, [])
    assert book.list_output_types().count("LedgerNotes") == 1


def test_failed_ledger_step_blocks_next_chapter(book):
    book.model.queue_failure("overloaded", times=3, schema_name="LedgerNotes")
    book.generate_chapters(2)
    assert (book.get()["status"], len(book.get_texts())) == ("failed", 1)
    assert "ledger step of chapter 1 failed" in book.get()["error"]

    book.request_data("post", "retry")
    book.worker.run()

    assert (book.get()["status"], book.get()["chapters_in_ledger"], book.list_output_types().count("draft")) == (
        "idle",
        2,
        2,
    )


def test_step_fails_after_lease_of_last_attempt_expires(book):
    book.request_data("post", "generate")
    Story.objects.update(attempts=3, leased_until=timezone.now())

    book.worker.poll_and_run()

    assert "worker stopped" in book.get()["error"]
    assert book.model.requests == []
    job_type = load_job_types()["stories"]
    job_type.retry(job_type.get_stuck())
    book.worker.run()
    assert (len(book.get_texts()), job_type.get_stuck().count()) == (3, 0)


def test_dashboard_compares_chapters_with_and_without_block(book):
    book.generate_chapters(2)
    book.request_data("put", "chapters/2/feedback", {"pacing": "right", "tone": "right", "connection": 5})
    book.request_data("patch", "", {"use_continuity": False})
    lower_scores = dict.fromkeys(["characters", "plot", "prose", "dialogue", "pacing"], 6) | {"assessment": ""}
    book.model.queue_output("QualityNotes", lambda request: lower_scores)
    book.model.queue_output("VoiceNotes", mock_responses.build_voice_notes(3, 0.5))

    book.generate_chapters(3)
    book.request_data("put", "chapters/5/feedback", {"pacing": "right", "tone": "right", "connection": 3})

    assert "<character_continuity>" not in book.get_last_request().text
    assert {name: metric.get("value") for name, metric in book.get("dashboard").items()} == {
        "quality_gain": 1.65,
        "callbacks_a_chapter": 1,
        "voice_pass_rate": 80,
        "connection_gain": 2,
        "revision_rate": 20,
        "cost": None,
    }


def test_prompts_fit_starter_and_long_chapter_is_segmented(api, worker, starter):
    mock_responses.script_story_responses(starter)
    starter.queue_output(
        "LedgerNotes",
        lambda request: mock_responses.build_notes(summary="The tale goes on.", power_balance="Dragons rule"),
    )
    book = StoryClient(api, worker, starter, premise="A long premise. " * 1000)
    book.request_data(
        "post", "chapters", {"content": "\n\n".join(f"Line {n} of the tale goes on." for n in range(900))}
    )

    book.generate_chapters(1)

    assert (book.get()["status"], book.get()["chapters_in_ledger"]) == ("idle", 2)
    assert all(estimate_tokens(request.text) + request.body["max_tokens"] <= 4096 for request in starter.requests)
    parts = [request.text for request in starter.requests if 'number="1"' in request.text]
    entry = book.get("chapters/1/ledger")
    assert entry["summary"].count("The tale goes on.") == len(parts) > 2
    assert entry["group_dynamics"]["power_balance"] == ""
    assert all(sum(f"Line {n} of" in part for part in parts) == 1 for n in range(900))


def test_bible_requests_cast_when_user_started_outline(book):
    book.request_data("post", "outline", {"plan": "A whale arrives."})

    prompt = book.generate_chapters(0).get_last_request("Bible").text

    assert "A whale arrives." in prompt and "three to six main characters" in prompt


@pytest.mark.parametrize("heading", ["Chapter 1 — Rain", "**Chapter One - Rain**", "Chapter Twenty-One"])
def test_draft_heading_variants_are_removed(book, heading):
    book.model.queue_reply(f"{heading}\n\nIt rained.")

    assert book.generate_chapters(1).get_texts() == ["It rained."]
