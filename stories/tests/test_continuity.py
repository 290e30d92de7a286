import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.continuity import score
from memoryproject.llm.routing import resolve_model
from stories.models import Story
from stories.quotes import QuoteFinder

from . import mock_responses
from .mock_responses import build_character_notes, build_continuity_error, build_detail, build_notes

EVIDENCE, SECRET = "Ada's watch sank in the river.", "Only Ada knew where the deed was."
ERROR, LEAK = "Ada wound her watch.", "Bo thought about the hidden deed."
ERRORS = [build_continuity_error(ERROR, EVIDENCE, 1), build_continuity_error(LEAK, SECRET, 1, "knows_too_much")]


@pytest.fixture
def flawed_story(book):
    notes = build_notes(
        characters=[build_character_notes("Ada")],
        codex=[build_detail("watch", "location", "lost", EVIDENCE)],
        new_secrets=[{"secret": "The deed is in the clock", "known_by": ["Ada"], "quote": SECRET}],
    )
    book.model.queue_output("LedgerNotes", notes, lambda request: build_notes())
    book.add_chapters(f"It rained.\n\n{EVIDENCE}\n\n{SECRET}", f"Morning came.\n\n{ERROR}\n\n{LEAK}", "Bo has a yacht.")
    book.model.queue_output("ContinuityNotes", lambda request: {"continuity_errors": ERRORS})
    return book


def list_flags(book):
    return [(flag["chapter"], flag["sentence"], flag["evidence_chapter"]) for flag in book.get("flags")]


def test_check_keeps_only_flags_with_both_quotes_in_the_book(flawed_story, pages):
    book = flawed_story
    unverifiable = [
        build_continuity_error("Ada flew home.", EVIDENCE, 1),
        build_continuity_error("Morning came.", "The sun never rises here.", 1),
        build_continuity_error("Morning came.", "Bo has a yacht.", 3),
        build_continuity_error("Morning came.", "Morning came.", 2),
    ]
    misattributed = ERRORS[0] | {"evidence_chapter": 7}
    book.model.queue_output("ContinuityNotes", {"continuity_errors": [*unverifiable, misattributed, *ERRORS]})

    flags = book.request_data("post", "chapters/2/check")["results"]

    assert [(flag["kind"], flag["paragraph"], flag["evidence"]) for flag in flags] == [
        ("contradiction", 2, EVIDENCE),
        ("knows_too_much", 3, SECRET),
    ]
    assert flags[0]["evidence_url"] == f"{book.page}/chapters/1#p2" and flags == book.get("chapters/2/check")
    prompt = book.get_last_request("ContinuityNotes").text
    assert f"lost (ch. 1: “{EVIDENCE}”)" in prompt and "known only to Ada" in prompt and "yacht" not in prompt
    assert "Only Ada knew" in pages.get(f"{book.page}/chapters/2").text
    pages.post(f"{book.page}/flags/{flags[1]['id']}/delete")
    assert list_flags(book) == [(2, ERROR, 1)]


def test_flags_follow_their_quotes_and_go_with_them(flawed_story):
    book = flawed_story
    book.request_data("post", "chapters/2/check")

    book.request_data("post", "chapters/1/split", {"paragraph": 3})
    assert list_flags(book) == [(3, ERROR, 1), (3, LEAK, 2)]
    book.request_data("post", "chapters/2/merge")
    assert list_flags(book) == [(2, ERROR, 1), (2, LEAK, 2)]
    book.request_data("patch", "chapters/1", {"content": "Ada's watch was safe."})
    assert list_flags(book) == [(2, LEAK, 2)]


def test_unsaved_text_is_checked_against_writers_note_without_storing_flags(flawed_story):
    book = flawed_story
    book.request_data(
        "post", "codex", {"name": "Magic", "kind": "rule", "description": "Nobody in this world can fly."}
    )
    error = build_continuity_error("Ada flew home.", "Nobody in this world can fly.", 0)
    book.model.queue_output("ContinuityNotes", {"continuity_errors": [error]})

    [flag] = book.request_data("post", "chapters/4/check", {"content": "Ada flew home."})["results"]

    assert (flag["evidence_chapter"], list_flags(book)) == (None, [])
    assert book.send_request("post", "chapters/5/check", {"content": "Later."}).status_code == 404


def test_voice_review_flags_errors_and_has_the_draft_revised(flawed_story):
    book = flawed_story
    book.model.queue_reply(f"{ERROR}\n\n{LEAK}")
    book.model.queue_output("VoiceNotes", mock_responses.build_voice_notes(4) | {"continuity_errors": ERRORS})
    book.model.queue_output("Replacements", {"replacements": [{"find": ERROR, "replace": "Ada woke.", "reason": ""}]})

    book.generate_chapters(1)

    assert (
        EVIDENCE in book.get_last_request("VoiceNotes").text and EVIDENCE in book.get_last_request("Replacements").text
    )
    assert [flag["sentence"] for flag in book.get("chapters/4/review")["continuity_flags"]] == [LEAK]


def test_long_chapter_is_checked_to_its_end(flawed_story):
    content = "\n\n".join([*[mock_responses.PARAGRAPHS[0]] * 200, ERROR])

    flags = flawed_story.request_data("post", "chapters/4/check", {"content": content})["results"]

    assert [flag["paragraph"] for flag in flags] == [201]
    segments = [request.text.partition("<new_chapter>")[2] for request in flawed_story.model.requests[-2:]]
    assert [ERROR in segment for segment in segments] == [False, True]


@given(st.lists(st.sampled_from(["Ada", "ran,", "“no”", "*far*", "港", "İz", "\n\n"]), max_size=20), st.data())
def test_found_quote_is_a_slice_with_the_same_words(words, data):
    text = " ".join(words)
    start = data.draw(st.integers(0, len(words)))
    quote = " ".join(words[start : start + 4]).strip()

    match = QuoteFinder(text).find_text(quote.replace("“", '"').replace("*", ""))

    assert match in text and QuoteFinder(text).find_text(f"{quote} never") == ""
    assert match or len(quote.replace("*", "")) < 4


def test_benchmark_scores_flags_and_sends_no_labels(book, capsys):
    passages = score.load_passages()
    evidence = "Twenty-three houses stood along the Sava brook"
    planted, clean = (
        [passage for passage in passages if bool(passage.error) == has_error] for has_error in (True, False)
    )
    sentences = [*(passage.error for passage in planted[:30]), *(passage.text for passage in clean[:2])]
    errors = [build_continuity_error(sentence, evidence, 1) for sentence in sentences]
    book.model.queue_output("ContinuityNotes", lambda request: {"continuity_errors": errors})
    story = Story.objects.get()

    score.read_opening(story, resolve_model("fast"))
    score.print_report(score.score_story(story, resolve_model("review"), concurrency=2), show_errors=False)

    report = " ".join(capsys.readouterr().out.split())
    assert "Errors found 30 of 40" in report and "Clean passages flagged 2 of 40" in report
    assert len(book.model.requests) == 11
    assert not any(passage.reason in request.text for passage in planted for request in book.model.requests)
