"""Book recall: for drafts, for questions, and for the characters made from the cast."""

import pytest

from memoryproject.llm.tokens import estimate_tokens
from stories.codex.models import CodexDetail, CodexEntry
from stories.ledger.entries import ChapterLedger
from stories.models import Chapter, LedgerEntry
from stories.recall.models import BookPassage, SceneMemory
from tests.support.chat import assert_ok

from . import mock_responses
from .mock_responses import build_character_notes, build_detail, build_notes, build_scene

TEXTS = [
    "Ada buried the sextant under the pear tree.",
    "The physician bled his patient and prescribed a tonic for the fever.",
    "The ferry left at noon.",
    "Nothing happened on Sunday.",
    "Bo dug up the sextant and sold it to the Baroness.",
]


@pytest.fixture
def five_chapters(book):
    notes = [build_notes() for _ in TEXTS]
    notes[0]["codex"] = [build_detail("sextant", "location", "buried in the orchard", TEXTS[0])]
    notes[2]["codex"] = [build_detail("ferry", "departure", "midday", TEXTS[2])]
    notes[4]["codex"] = [build_detail("sextant", "location", "with the Baroness", TEXTS[4])]
    book.model.queue_output("LedgerNotes", *notes)
    book.add_chapters(*TEXTS)
    return book


def test_draft_gets_what_its_plan_calls_for_and_nothing_later(five_chapters):
    book = five_chapters
    book.request_data("patch", "outline/4", {"plan": "Ada worries about the sextant."})
    recall_text = book.get("chapters/4/continuity")["recall_text"]

    book.request_data("post", "chapters/4/regenerate")
    book.run_step()

    prompt = book.get_last_request().text
    assert recall_text in prompt and TEXTS[0] in recall_text and "buried in the orchard" in recall_text
    assert not any(text in prompt for text in ["Baroness", "midday", "physician"])


def test_passages_are_found_by_meaning_once_an_embedder_is_ready(five_chapters, settings, embedder_name):
    book, settings.STORY_RECALL_TOKENS = five_chapters, 75
    book.request_data("patch", "outline/5", {"plan": "A doctor treats someone who is ill."})
    assert book.get("chapters/5/continuity")["recall_text"] == ""
    settings.RECALL_EMBEDDER = embedder_name
    BookPassage.objects.update(indexed_at="2020-01-01T00:00Z")

    book.worker.poll_and_run()

    recall_text = book.get("chapters/5/continuity")["recall_text"]
    assert TEXTS[1] in recall_text and recall_text.count("<passage") == 1


def test_edit_replaces_passages_before_the_worker_runs(five_chapters):
    book = five_chapters
    book.request_data("patch", "outline/5", {"plan": "The sextant."})
    assert "pear tree" in book.get("chapters/5/continuity")["recall_text"]

    book.request_data("patch", "chapters/1", {"content": "Ada pawned the sextant."})

    recall_text = book.get("chapters/5/continuity")["recall_text"]
    assert "pawned" in recall_text and "pear tree" not in recall_text and "orchard" not in recall_text


def test_continuity_codex_and_passages_stay_within_6000_tokens_at_chapter_60(book):
    book.request_data("patch", "", {"chapter_count": 60})
    entry = CodexEntry.objects.create(story_id=book.id, name="harbour <light>")
    for number in range(1, 60):
        text = "\n\n".join(f"Day {number}, hour {hour}. {mock_responses.PARAGRAPHS[hour] * 2}" for hour in range(4))
        chapter = Chapter.objects.create(story_id=book.id, number=number, content=text, published=True)
        data = ChapterLedger(summary=text[:300], new_secrets={f"s{number}": {"secret": text[:200]}}).model_dump()
        LedgerEntry.objects.create(chapter=chapter, data=data, complete=True)
        CodexDetail.objects.create(entry=entry, chapter=chapter, attribute=f"mark {number}", value=text[:200])
    book.request_data("post", "outline", {"plan": "Ines counts the boats by the harbour light."})

    data = book.get("chapters/60/continuity")

    assert 5500 < estimate_tokens(data["text"] + data["recall_text"]) <= 6000
    assert "<codex>" in data["recall_text"] and "<passage" in data["recall_text"]


def test_question_is_answered_as_of_chapter_with_verified_citations(five_chapters, pages):
    book = five_chapters
    citations = [{"quote": quote, "chapter": 3} for quote in ["under the pear tree", TEXTS[4], "It was invented."]]
    book.model.queue_output("BookAnswer", lambda request: {"answer": "It is <buried>.", "citations": citations})

    result = book.request_data("post", "ask", {"question": "Where is the sextant?", "chapter": 4})

    assert "Baroness" not in book.get_last_request("BookAnswer").text
    assert result["citations"] == [
        {"chapter": 1, "paragraph": 1, "quote": "under the pear tree", "url": f"{book.page}/chapters/1#p1"}
    ]
    page = pages.post(f"{book.page}/ask", {"question": "Where is the sextant?"}, headers={"HX-Request": "true"}).text
    assert "&lt;buried" in page and "Chapter 5, paragraph 1" in page
    assert book.get("dashboard")["cost"]["steps"][-1]["step"] == "ask"
    assert book.send_request("post", "ask", {"question": "Why?", "chapter": 6}).status_code == 400
    assert book.send_request("post", "ask", {"question": "?" * 4001}).status_code == 413


def test_character_recalls_only_scenes_that_they_witnessed(book):
    first = (
        "Ada and Bo rowed out. “The lantern is cracked,” said Bo. Ada thought of the lantern that she had stolen.\n\n"
        "Alone at night, Ada hid the lantern in the well."
    )
    scenes = [
        build_scene("Ada and Bo rowed out", ["Ada", "Bo"], ["Ada"], "They row out."),
        build_scene("Alone at night, Ada", ["Ada"], ["Ada"]),
    ]
    book.model.queue_output(
        "LedgerNotes",
        build_notes(characters=[build_character_notes("Ada"), build_character_notes("Bo")], scenes=scenes),
        build_notes(scenes=[build_scene("Bo found the lantern", ["Bo"])]),
    )
    book.add_chapters(first, "Bo found the lantern at the fair.")
    book.model.default = "I remember."

    def ask_member(name, number):
        chat = book.request_data("post", f"cast/{book.get_member_id(name)}/talk", {"chapter": number})["conversation"]
        turn = assert_ok(book.api.post(f"/api/conversations/{chat}/messages", {"content": "What of the lantern?"}))
        prompt = book.get_last_request().text
        return turn["replies"][0], {word for word in ["cracked", "stolen", "in the well", "the fair"] if word in prompt}

    assert ask_member("Ada", 2)[1] == {"cracked", "stolen", "in the well"}
    assert ask_member("Bo", 2)[1] == {"cracked", "the fair"}
    reply, recalled_words = ask_member("Bo", 1)
    assert recalled_words == {"cracked"}
    assert "“Saltmere”, chapter 1" in str(assert_ok(book.api.get(f"/api/messages/{reply['id']}/memories")))


def test_scene_copies_are_deleted_with_their_source_text(book):
    paragraphs = ["Bo rowed out.", "“The hull leaks,” said Ada.", "Bo swam home."]
    scenes = [build_scene(text, ["Bo"], ["Ada"] if "Ada" in text else []) for text in paragraphs]
    book.model.queue_output("LedgerNotes", build_notes(characters=[build_character_notes("Bo")], scenes=scenes))
    book.add_chapters("\n\n".join(paragraphs))
    book.request_data("post", f"cast/{book.get_member_id('Bo')}/talk", {"chapter": 1})
    copies = SceneMemory.objects.order_by("pk").values_list("chapter__number", "text")

    book.request_data("post", "chapters/1/split", {"paragraph": 3})
    assert list(copies.all()) == [(1, "Bo rowed out."), (1, "“The hull leaks,”"), (2, "Bo swam home.")]
    book.request_data("patch", "chapters/1", {"content": "At dawn Bo rowed out."})
    book.request_data("delete", "chapters/2")

    assert list(copies.all()) == [(1, "Bo rowed out.")]
