"""Check a chapter's continuity on request."""

from django.conf import settings
from django.db import transaction

from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.llm.catalog import Model
from memoryproject.llm.errors import PromptTooLongError
from memoryproject.llm.limits import consume_reply_quota
from memoryproject.llm.routing import resolve_model

from ..actions.chapters import lock_chapter
from ..bible import MAX_CAST_TOKENS, describe_cast
from ..ledger.entries import JsonObject
from ..limits import check_length
from ..models import Chapter, ChargeKind, Story
from ..prompts.fitting import render_check_rules, truncate_text
from ..prompts.outputs import ContinuityNotes
from ..prompts.requests import request_output
from ..prose import normalize_text
from ..queries import compute_evidence_budget, list_missing_entries
from ..recall.context import load_evidence
from .flags import load_flags, locate_flags, save_flags, verify_flags
from .models import ContinuityFlag

MAX_SEGMENT_TOKENS = 8000


def check_chapter(chapter: Chapter, content: str | None = None) -> list[JsonObject]:
    """Return the flags of `content`, by default the published text. Only those of the published text are stored."""
    story, text = chapter.story, chapter.content if content is None else normalize_text(content)
    if not text:
        raise ApplicationError("There is no text to check yet.", code="chapter_empty")
    check_length(text, settings.STORY_MAX_CHECK_CHARACTERS, "The text to check")
    if missing_numbers := list_missing_entries(story, chapter.number):
        raise ConflictError(
            f"A check needs the ledger so far, and chapter {missing_numbers[0]} has no entry. Build it first.",
            code="ledger_entry_missing",
        )
    consume_reply_quota(story.owner_id)
    flags = check_text(story, chapter.number, text, resolve_model("review"))
    if text != chapter.content:
        return locate_flags(chapter, text, flags)
    with transaction.atomic():
        lock_chapter(chapter)
        save_flags(chapter, flags)
    return load_flags(chapter)


def check_text(story: Story, number: int, text: str, model: Model) -> list[JsonObject]:
    """Return the verified flags of `text` as chapter `number`. A text that exceeds the context takes several calls."""
    flags: list[JsonObject] = []
    remaining_text = text
    cast = truncate_text(describe_cast(story, number), MAX_CAST_TOKENS)
    while remaining_text.strip():
        segment = truncate_text(remaining_text, MAX_SEGMENT_TOKENS)
        evidence = load_evidence(story, number, segment, compute_evidence_budget(story, model))
        fixed_context = {"book": evidence.text, "number": number, "rules": render_check_rules()}
        notes, sent_texts = request_output(
            story, ChargeKind.CHECK, model, ContinuityNotes, 4000, {"cast": cast, "chapter": segment}, **fixed_context
        )
        if not sent_texts["chapter"]:
            raise PromptTooLongError(f"{model.name} has too small a context to check continuity.")
        segment_flags = verify_flags(story, number, text, notes.continuity_errors, evidence)
        flags += [flag for flag in segment_flags if flag not in flags]
        remaining_text = remaining_text[len(sent_texts["chapter"]) :]
    return flags


@transaction.atomic
def dismiss_flag(flag: ContinuityFlag) -> None:
    lock_chapter(flag.chapter)
    flag.delete()
