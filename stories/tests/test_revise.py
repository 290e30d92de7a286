import pytest
from hypothesis import given
from hypothesis import strategies as st

from stories.models import VoiceReview
from stories.prompts.outputs import Replacement
from stories.revisions import apply_replacements, diff_words

from . import mock_responses

DRAFT = mock_responses.build_chapter_text(1)


@pytest.mark.parametrize(
    ("mode", "score", "natural_fit", "revised"),
    [("gate", 0.79, False, True), ("gate", 0.8, False, False), ("gate", 1, True, True), ("advisory", 0.1, True, False)],
)
def test_revision_depends_on_mode_score_and_callbacks(book, mode, score, natural_fit, revised):
    book.request_data("patch", "", {"voice_review": mode})
    book.model.queue_output("VoiceNotes", mock_responses.build_voice_notes(1, score, natural_fit))

    book.generate_chapters(1)

    assert book.list_output_types().count("Replacements") == revised
    assert (book.get_texts() != [DRAFT]) == book.get("chapters/1/review")["revision_applied"] == revised


def test_review_mode_off_skips_voice_review(book):
    book.request_data("patch", "", {"voice_review": "off"})

    assert book.generate_chapters(1).list_output_types()[2:] == ["draft", "QualityNotes", "LedgerNotes"]


def test_ledger_uses_revised_text_and_undo_restores_draft(book):
    mock_responses.script_story_responses(book.model, revised=[1])
    book.generate_chapters(1)
    assert "We will come back" in book.get_last_request("LedgerNotes").text
    assert book.get_last_request("Replacements").model == book.get_last_request().model
    [flag] = book.get("chapters/1/review")["voice_checks"][0]["flags"]
    assert flag["paragraph"] == 2

    book.request_data("delete", "chapters/1/revision")
    book.worker.run()

    assert book.get_texts() == [DRAFT]
    assert "We will come back" not in book.get_last_request("LedgerNotes").text
    assert book.get("chapters/1/review")["revision_applied"] is False


def test_user_text_is_never_revised(book):
    mock_responses.script_story_responses(book.model, revised=[1])
    book.request_data("post", "chapters", {"content": DRAFT})
    book.request_data("post", "chapters/1/review")
    book.worker.run()

    assert book.get("chapters/1/review")["voice_checks"][0]["authenticity_score"] == 0.7
    assert book.get_texts() == [DRAFT]


def test_edit_drops_notes_on_removed_lines(book):
    assert "Never mind" in str(book.generate_chapters(1).get("chapters/1/review"))

    book.request_data("patch", "chapters/1", {"content": "Day 1 began badly, and got worse."})

    review = book.get("chapters/1/review")
    assert "Never mind" not in str(VoiceReview.objects.get().data) and review["flags_count"] == 0
    assert [note["paragraph"] for note in review["voice_checks"][1]["missed_callbacks"]] == [1]


def build_replacement(find, replace):
    return Replacement(find=find, replace=replace, reason="")


def test_only_unique_matches_are_replaced():
    edits = [
        build_replacement("one", "1"),
        build_replacement("two", "2"),
        build_replacement("One two", "x"),
        build_replacement("three", "3"),
        build_replacement("", "y"),
        build_replacement("aa", ""),
    ]

    text, outcomes = apply_replacements("One two \r\n one,  three three aaa", edits)

    assert text == "One 2 \r\n 1,  three three aaa"
    assert [replacement["outcome"] for replacement in outcomes] == [
        *["applied", "applied", "overlaps another", "found more than once", "not found", "found more than once"]
    ]


@given(st.text("abc \n", max_size=40), st.lists(st.text("abc \n", max_size=5), max_size=5))
def test_replacements_leave_other_text_unchanged(text, finds):
    revised, outcomes = apply_replacements(text, [build_replacement(find, f"[{find}]") for find in finds])

    assert revised.replace("[", "").replace("]", "") == text
    assert revised.count("[") == sum(replacement["outcome"] == "applied" for replacement in outcomes)


@given(st.text("ab ", max_size=20), st.text("ab ", max_size=20))
def test_diff_reconstructs_both_texts(old, new):
    runs = list(diff_words(old, new))

    assert "".join(text for kind, text in runs if kind != "ins") == old
    assert "".join(text for kind, text in runs if kind != "del") == new
