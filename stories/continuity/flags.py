"""Verify both quotes of a model's continuity flags, and keep the stored flags current."""

from collections.abc import Iterable, Sequence
from functools import cache

from django.db.models import F, Q
from django.urls import reverse

from ..bible import describe_bible
from ..codex.state import format_detail, format_heading
from ..ledger.entries import JsonObject
from ..ledger.recording import clean_text
from ..models import Chapter, Story
from ..prompts.outputs import ContinuityError
from ..quotes import QuoteFinder, get_paragraph_number
from ..recall.context import BookContext
from .models import ContinuityFlag, FlagKind

# In UTF-8 bytes. A single word occurs somewhere in any book, and so proves nothing.
MIN_EVIDENCE_BYTES = 10
QUOTED_FIELDS = ("kind", "sentence", "issue", "evidence")


def verify_flags(
    story: Story, number: int, text: str, errors: Sequence[ContinuityError], context: BookContext
) -> list[JsonObject]:
    """Return those of `errors` whose sentence is in `text`, a text for chapter `number`, and whose evidence exists.

    The evidence must be in an earlier chapter, elsewhere in `text`, or in what the writer put in the codex or bible.
    """
    text_finder = QuoteFinder(text)
    shown_numbers = {passage.chapter for passage in context.passages}
    shown_numbers |= {detail.number for state in context.entries for detail in state.details if detail.number}

    @cache
    def load_finder(source_number: int | None) -> QuoteFinder:
        if source_number is None:
            lines = [format_heading(state) for state in context.entries if state.entry.description]
            lines += [format_detail(row) for state in context.entries for row in state.details if row.edited]
            return QuoteFinder("\n".join([*lines, describe_bible(story, number)]))
        chapters = story.chapters.filter(number=source_number)
        return QuoteFinder(chapters.values_list("content", flat=True).first() or "")

    def find_evidence(error: ContinuityError, sentence_span: tuple[int, int]) -> tuple[int | None, str]:
        for source_number in [error.evidence_chapter, *sorted(shown_numbers)]:
            if 0 < source_number < number and (quote := load_finder(source_number).find_text(error.evidence)):
                return source_number, quote
        span = text_finder.find_span(error.evidence)
        if span and (span[1] <= sentence_span[0] or sentence_span[1] <= span[0]):
            return number, text[slice(*span)]
        return None, load_finder(None).find_text(error.evidence)

    flags: dict[tuple[int, int], JsonObject] = {}
    for error in errors:
        if (span := text_finder.find_span(error.sentence)) and span not in flags:
            source_number, evidence = find_evidence(error, span)
            if len(evidence.encode()) >= MIN_EVIDENCE_BYTES:
                flag = {"kind": error.kind, "sentence": text[slice(*span)], "issue": clean_text(error.issue)}
                flags[span] = flag | {"evidence": evidence, "evidence_chapter": source_number}
    return [flags[span] for span in sorted(flags)]


def save_flags(chapter: Chapter, flags: Iterable[JsonObject]) -> None:
    """Replace the chapter's flags with those of `flags` whose quotes are still current. Hold the story lock."""
    ContinuityFlag.objects.filter(chapter=chapter).delete()
    for flag in flags:
        sources = chapter.story.chapters.filter(number=flag["evidence_chapter"], content__contains=flag["evidence"])
        source_id = sources.values_list("pk", flat=True).first()
        if flag["sentence"] in chapter.content and (source_id or not flag["evidence_chapter"]):
            fields = {name: flag[name] for name in QUOTED_FIELDS}
            ContinuityFlag.objects.create(chapter=chapter, evidence_chapter_id=source_id, **fields)


def delete_outdated_flags(chapter: Chapter) -> None:
    """Delete the flags that quote words which `chapter` no longer has."""
    for flag in ContinuityFlag.objects.filter(Q(chapter=chapter) | Q(evidence_chapter=chapter)):
        quotes = [(flag.chapter_id, flag.sentence), (flag.evidence_chapter_id, flag.evidence)]
        if any(chapter_id == chapter.pk and quote not in chapter.content for chapter_id, quote in quotes):
            flag.delete()


def delete_reversed_flags(story: Story) -> None:
    """Delete the flags whose evidence has moved to after their sentence."""
    ContinuityFlag.objects.filter(chapter__story=story, evidence_chapter__number__gt=F("chapter__number")).delete()


def load_flags(chapter: Chapter) -> list[JsonObject]:
    rows = ContinuityFlag.objects.filter(chapter=chapter.pk or 0).order_by("pk")
    flags = [
        {name: row[name] for name in ("id", *QUOTED_FIELDS)} | {"evidence_chapter": row["evidence_chapter__number"]}
        for row in rows.values("id", *QUOTED_FIELDS, "evidence_chapter__number")
    ]
    return locate_flags(chapter, chapter.content, flags)


def locate_flags(chapter: Chapter, text: str, flags: Sequence[JsonObject]) -> list[JsonObject]:
    """Add to each flag its `paragraph` in `text`, its kind's `label`, and the `evidence_url`."""
    sources = chapter.story.chapters.filter(number__in={flag["evidence_chapter"] or 0 for flag in flags})
    source_texts = dict(sources.values_list("number", "content")) | {chapter.number: text}
    located_flags = []
    for flag in flags:
        url = reverse("story_codex", args=[chapter.story_id])
        if source_text := source_texts.get(flag["evidence_chapter"]):
            fragment = f"p{get_paragraph_number(source_text, source_text.find(flag['evidence']))}"
            url = reverse("story_chapter", args=[chapter.story_id, flag["evidence_chapter"]], fragment=fragment)
        paragraph = get_paragraph_number(text, text.find(flag["sentence"]))
        located_flags.append(
            flag | {"paragraph": paragraph, "label": FlagKind(flag["kind"]).label, "evidence_url": url}
        )
    return located_flags
