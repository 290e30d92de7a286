"""Models that ignore the prompt's instructions, and languages that need more tokens."""

import pytest

from memoryproject.llm.tokens import estimate_tokens
from stories.ledger.grounding import drop_ungrounded_notes
from stories.prompts import outputs

from . import mock_responses
from .conftest import StoryClient

OUTPUT_TYPES = ["Bible", "Outline", "VoiceNotes", "Replacements", "QualityNotes", "LedgerNotes"]


def fill_schema(schema, word, item_count, defs):
    if "$ref" in schema:
        return fill_schema(defs[schema["$ref"].rpartition("/")[2]], word, item_count, defs)
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: fill_schema(inner, word, item_count, defs) for name, inner in schema["properties"].items()}
    if schema["type"] == "array":
        return [fill_schema(schema["items"], word, item_count, defs)] * max(item_count, schema.get("minItems", 0))
    return {"string": word, "number": 0.5, "integer": 1, "boolean": True}[schema["type"]]


@pytest.mark.parametrize(
    ("dialect", "word", "items"),
    [("claude", "Mara", 2), ("openai", "A plausible sentence. " * 12, 1), ("openai", "", 0), ("claude", "a\0b", 1)],
    ids=["a name", "sentences", "nothing", "NUL"],
)
def test_run_completes_with_model_that_only_fills_schema(api, worker, model, dialect, word, items):
    model.set_protocol(dialect)
    model.default = lambda request: f"The rain came. Nobody spoke{word[:3]}."
    for name in OUTPUT_TYPES:
        schema = getattr(outputs, name).model_json_schema()
        model.queue_output(name, lambda request, s=schema: fill_schema(s, word, items, s.get("$defs")))

    book = StoryClient(api, worker, model, chapter_count=3).generate_chapters(3)

    assert (book.get()["status"], book.get()["warnings"], len(book.get_texts())) == ("idle", [], 3)
    assert len(book.get("chapters/3/ledger")["characters"]) == bool(items)
    assert len(book.get("chapters/3/review")["voice_checks"]) == items
    assert book.get("chapters/3/continuity")["text"].startswith("<character_continuity>")
    assert ("<chapter_2_ledger>" in book.get("chapters/3/continuity")["text"]) == bool(items)


def test_non_english_prompts_reserve_double_tokens_for_starter(api, worker, starter):
    sentence = "Über Nacht verschwand jedes Boot aus unserem kleinen Hafen. "
    mock_responses.script_story_responses(starter)
    starter.default = lambda request: sentence * 50
    secrets = [{"secret": f"{n} {sentence}", "known_by": []} for n in range(40)]
    starter.queue_output(
        "LedgerNotes", lambda request: mock_responses.build_notes(summary=sentence, new_secrets=secrets)
    )
    book = StoryClient(api, worker, starter, premise=sentence * 100, chapter_count=2)

    book.generate_chapters(2)

    assert (book.get()["error"], book.get()["chapters_in_ledger"]) == ("", 2)
    for request in starter.requests:
        foreign = request.text.count(sentence.strip()) * estimate_tokens(sentence)
        assert estimate_tokens(request.text) + foreign + request.body["max_tokens"] <= 4096, request.schema_name
    assert sentence.strip() in book.get_last_request().text.partition("<previous_chapter>")[2]
    assert book.get("chapters/2/continuity")["text"] in book.get_last_request().text


@pytest.mark.parametrize(
    ("chapter", "supported", "invented"),
    [
        ("Overnight every boat left the harbour.", "The harbour lost every boat", "The king rides north"),
        ("夜里，港口的船全都不见了，小林把灯吹灭了。", "小林吹灭了港口的灯", "国王骑马去了北方"),
        ("夜のうちに港の船がすべて消えた。", "港の船は夜に消えた", "王様は北へ向かう"),
        ("เรือทุกลำหายไปจากท่าเรือในตอนกลางคืน", "กลางคืนเรือหายไป", "พระราชาขี่ม้าขึ้นเหนือ"),
        ("밤사이 항구의 배가 모두 사라졌다.", "항구에서 배가 사라짐", "왕이 북쪽으로 떠남"),
    ],
    ids=["English", "Chinese", "Japanese", "Thai", "Korean"],
)
def test_drop_ungrounded_notes_keeps_only_supported_fields(chapter, supported, invented):
    result = drop_ungrounded_notes(
        outputs.LedgerNotes(**mock_responses.build_notes(summary=supported, power_balance=invented)), chapter
    )

    assert (result.summary, result.power_balance) == (supported, "")
