"""The fuzz targets. An imported file is stored in Postgres, used in a prompt and exported again."""

import io
import json
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction

from characters.actions.cards import export_card, import_card
from characters.actions.lorebooks import export_lorebook, import_lorebook
from characters.actions.presets import export_preset, import_preset
from characters.models import Character
from characters.prompting import ChatLine, PromptContext, build_layout, expand_macros, load_lore_index, render_greetings
from characters.prompting.keys import KeyMatcher
from conversations.generation.reply_text import build_reply_text
from conversations.imports import job
from conversations.imports.actions.uploads import start_import
from conversations.imports.formats.dates import parse_date
from conversations.imports.tasks import import_runner
from memoryproject.core.errors import ApplicationError
from memoryproject.core.markdown import render_markdown
from memoryproject.core.text import sanitize_text
from memoryproject.llm.providers.think_tags import ThinkTagParser
from memoryproject.search.text import cues, passages, secrets, terms, traits
from memoryproject.search.text.dates import parse_period
from memoryproject.search.text.small_talk import is_small_talk
from stories import prose
from stories.manuscripts.files import read_manuscript
from usermemory.facts.relative_days import find_relative_day
from usermemory.facts.requests import parse_forget_request, parse_remember_request
from usermemory.learning import quotes
from usermemory.recall.page_extraction import read_pages

ZONE = ZoneInfo("Pacific/Auckland")
NOW = datetime(2024, 2, 29, 23, 30, tzinfo=ZONE)
LINES = [ChatLine("User", "The lamp by the sea is lit."), ChatLine("Keeper", "钟楼 and the old tower.")]
KEEPER = Character(name="Keeper", description="{{char}} tends {{scenario}}", scenario="a lamp, {{description}}")


def fuzz_card(owner, data):
    character, _ = import_card(owner, data, "card")
    for kind in ("json", "png", "charx"):
        export_card(character, kind, memories=kind != "png")
    scene = PromptContext(speaker=character, lines=LINES)
    render_greetings(scene)
    build_layout(scene, load_lore_index(owner.pk, character)).render_blocks({})


def fuzz_lorebook(owner, data):
    book = import_lorebook(owner, data, "world.json")
    export_lorebook(book)
    build_layout(PromptContext(speaker=KEEPER, lines=LINES), load_lore_index(owner.pk, None, [book.pk])).render_blocks(
        {}
    )


def fuzz_preset(owner, data):
    imported, _ = import_preset(owner, data, "preset.json")
    export_preset(imported)
    build_layout(
        PromptContext(speaker=KEEPER, other_member_names=["Mara"], preset=imported, lines=LINES), None, ["memories"]
    ).render_blocks({})


def fuzz_chat_import(owner, data):
    # Bypasses `run_next_job`, which turns every exception into a report.
    start_import(owner, SimpleUploadedFile("chat", data), in_worker=False)
    lease = import_runner.claim_job(owner.pk)
    try:
        job.import_file(lease, io.BytesIO(data))
    finally:
        lease.release(status="done")


def fuzz_manuscript(data):
    for chapter in read_manuscript(SimpleUploadedFile("book.txt", data)).chapters:
        (chapter.title + chapter.text).encode()
        assert "\0" not in chapter.title + chapter.text


def fuzz_document(data):
    extension = "docx" if data.startswith(b"PK") else "pdf" if data.startswith(b"%PDF") else "txt"
    for page in read_pages(f"notes.{extension}", data):
        passages.split_passages(page)


def fuzz_macros(text):
    KeyMatcher().matches(text, LINES[0].text, LINES[0].text.lower(), False, True)
    expanded, variables = expand_macros(PromptContext(speaker=KEEPER, lines=LINES, now=NOW), text)
    json.dumps([expanded, variables], ensure_ascii=False).encode()


def fuzz_dates(text):
    with suppress(ApplicationError):
        if timestamp := parse_date(text, ZONE):
            timestamp.astimezone(UTC)
    parse_period(text, NOW)
    find_relative_day(text, NOW.date())


def fuzz_message(text):
    """Call every function that parses user or model text."""
    for parse in (
        is_small_talk,
        cues.find_final_request,
        cues.is_follow_up,
        passages.split_passages,
        passages.split_sentences,
    ):
        parse(text)
    for parse in (
        parse_remember_request,
        quotes.extract_self_statements,
        quotes.is_uninformative,
        secrets.find_secrets,
        render_markdown,
    ):
        parse(text)
    for parse in (
        prose.normalize_text,
        prose.finalize_draft,
        prose.contains_prompt_markup,
        prose.trim_partial_word,
        prose.render_html,
    ):
        parse(text)
    render_markdown(text, typesetting_seconds=1)
    parse_forget_request(text, in_character=False)
    quotes.find_quote(text[5:40], text)
    for parse in (cues.refers_to_past, terms.extract_words, traits.detect_traits):
        parse(text)
    prose.append_continuation(text[:40], text[20:])
    for delta in ThinkTagParser().feed_delta(text):
        build_reply_text("", delta.text, "Keeper")


DATABASE_TARGETS = {
    **dict.fromkeys(["png", "charx", "card"], fuzz_card),
    "lorebook": fuzz_lorebook,
    "preset": fuzz_preset,
    **dict.fromkeys(["chats", "folder", "account"], fuzz_chat_import),
}
FILE_TARGETS = {"manuscript": fuzz_manuscript, "document": fuzz_document}
TEXT_TARGETS = {"macros": fuzz_macros, "dates": fuzz_dates, "message": fuzz_message}
TARGETS = [*DATABASE_TARGETS, *FILE_TARGETS, *TEXT_TARGETS]


def run_input(name, owner, data):
    if name in TEXT_TARGETS:
        TEXT_TARGETS[name](sanitize_text(data.decode(errors="ignore")))
    elif name in FILE_TARGETS:
        FILE_TARGETS[name](data)
    else:
        with transaction.atomic():
            DATABASE_TARGETS[name](owner, data)
            transaction.set_rollback(True)
