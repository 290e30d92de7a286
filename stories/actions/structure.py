"""Delete, merge, split and move chapters, and reorder the outline."""

from typing import Any

from django.db import transaction
from django.db.models import Case, F, IntegerField, Q, When

from memoryproject.core.errors import ApplicationError, ConflictError

from ..codex.models import CodexDetail
from ..codex.recording import clear_extracted_details, delete_empty_entries
from ..continuity.flags import delete_reversed_flags
from ..continuity.models import ContinuityFlag
from ..ledger.entries import merge_values
from ..ledger.previous import PreviousReading, select_removals
from ..models import Chapter, Feedback, LedgerEntry, Story
from ..prose import split_paragraphs
from ..recall.models import SceneMemory
from ..versions import archive_draft, merge_versions
from . import rebuilds, runs
from .chapters import lock_chapter, publish_user_text

# The rows that follow their quote through a merge or split: (model, foreign key to the chapter, field with the quote).
QUOTING_FIELDS: list[tuple[Any, str, str]] = [
    (CodexDetail, "chapter", "quote"),
    (ContinuityFlag, "chapter", "sentence"),
    (ContinuityFlag, "evidence_chapter", "evidence"),
    (SceneMemory, "chapter", "source_text"),
]


@transaction.atomic
def delete_chapter(chapter: Chapter) -> None:
    """Delete `chapter` and renumber later ones. The last published chapter keeps its outline plan."""
    story = lock_chapter(chapter)
    was_last = not story.chapters.filter_published().filter(number__gt=chapter.number).exists()
    rebuilds.reset_entry(chapter)
    rebuilds.flag_later_chapters(chapter.story, chapter.number)
    # A null `found_in` would mark these descriptions as known from the start of the story.
    adjacent_chapter = story.chapters.filter_published().filter(number=chapter.number + (-1 if was_last else 1)).first()
    chapter.newcomers.update(found_in=adjacent_chapter)
    chapter.delete()
    delete_empty_entries(story, wait_for_rebuilds=False)
    if was_last and chapter.plan:
        plan_fields = ["number", "title", "plan", "point_of_view", "has_generated_plan"]
        Chapter.objects.create(story=story, **{name: getattr(chapter, name) for name in plan_fields})
    else:
        shift_chapter_numbers(story, chapter.number, -1)
    runs.restart_affected_step(story, chapter.number)


@transaction.atomic
def merge_with_next(chapter: Chapter) -> Chapter:
    story = lock_chapter(chapter)
    next_chapter = story.chapters.filter_published().filter(number=chapter.number + 1).first()
    if not next_chapter:
        raise ApplicationError("This is the last chapter, so there is none to merge it with.", code="no_next_chapter")
    _merge_entries(chapter, next_chapter)
    if Feedback.objects.filter(chapter=next_chapter).exists():
        Feedback.objects.filter(chapter=chapter).delete()
        Feedback.objects.filter(chapter=next_chapter).update(chapter=chapter)
    archive_draft(chapter)
    archive_draft(next_chapter)
    merge_versions(chapter, next_chapter)
    chapter.plan = f"{chapter.plan} {next_chapter.plan}".strip()
    next_chapter.newcomers.update(found_in=chapter)
    for model, field, _ in QUOTING_FIELDS:
        model.objects.filter(**{field: next_chapter}).update(**{field: chapter})
    story.autosaves.filter(chapter=next_chapter).update(chapter=chapter)
    next_chapter.delete()
    shift_chapter_numbers(story, next_chapter.number, -1)
    publish_user_text(chapter, f"{chapter.content}\n\n{next_chapter.content}", retain_threads=True)
    rebuilds.schedule_rebuild(story, chapter.number, chapter.number)
    return chapter


def _merge_entries(chapter: Chapter, next_chapter: Chapter) -> None:
    for part in (chapter, next_chapter):
        rebuilds.reset_entry(part, retain_threads=True)
    if next_entry := LedgerEntry.objects.filter(chapter=next_chapter).first():
        entry, _ = LedgerEntry.objects.get_or_create(chapter=chapter)
        previous = PreviousReading.model_validate(entry.previous_reading)
        previous.add_reading(PreviousReading.model_validate(next_entry.previous_reading))
        entry.previous_reading = previous.model_dump()
        entry.corrections = merge_values(entry.corrections, next_entry.corrections)
        entry.previous_checksums |= next_entry.previous_checksums
        entry.save()


@transaction.atomic
def split_chapter(chapter: Chapter, paragraph: int, title: str = "") -> Chapter:
    """Split `chapter` before the 1-based `paragraph`, and return the new chapter.

    What the user recorded about the chapter holds as of its end, so it moves to the second half.
    """
    story = lock_chapter(chapter)
    paragraph_texts = split_paragraphs(chapter.content)
    if not 2 <= paragraph <= len(paragraph_texts):
        raise ApplicationError(
            f"This chapter has {len(paragraph_texts)} paragraphs. Split it at any of them but the first.",
            code="paragraph_out_of_range",
        )
    runs.check_chapter_limit(story.chapter_count + 1)
    shift_chapter_numbers(story, chapter.number, 1)
    new_chapter = Chapter.objects.create(
        story=story, number=chapter.number + 1, title=title, point_of_view=chapter.point_of_view
    )
    first_text, second_text = (
        "\n\n".join(paragraph_texts[: paragraph - 1]),
        "\n\n".join(paragraph_texts[paragraph - 1 :]),
    )
    clear_extracted_details(chapter)
    for model, field, quote_field in QUOTING_FIELDS:
        quotes = model.objects.filter(**{field: chapter}).values_list("pk", quote_field)
        moved_ids = [pk for pk, quote in quotes if not quote or quote not in first_text]
        model.objects.filter(pk__in=moved_ids).update(**{field: new_chapter})
    delete_reversed_flags(story)
    publish_user_text(new_chapter, second_text)
    publish_user_text(chapter, first_text)
    chapter.newcomers.filter(edited=True).update(found_in=new_chapter)
    Feedback.objects.filter(chapter=chapter).update(chapter=new_chapter)
    if entry := LedgerEntry.objects.filter(chapter=chapter).first():
        LedgerEntry.objects.create(
            chapter=new_chapter,
            corrections=entry.corrections,
            previous_reading=entry.previous_reading,
            previous_checksums=entry.previous_checksums,
        )
        entry.corrections = select_removals(entry.corrections)
        entry.save(update_fields=["corrections"])
    rebuilds.schedule_rebuild(story, chapter.number, new_chapter.number)
    return new_chapter


@transaction.atomic
def move_chapter(chapter: Chapter, to: int) -> Chapter:
    """Give `chapter` the number `to`, and rebuild the ledger entry of each chapter whose number changes."""
    story = lock_chapter(chapter)
    written_count = story.chapters.filter_published().count()
    if not 1 <= to <= written_count:
        raise ApplicationError(
            f"This story has {written_count} written chapters. Move it to a place from 1 to {written_count}.",
            code="position_out_of_range",
        )
    if to == chapter.number:
        return chapter
    first_number, last_number = sorted([chapter.number, to])
    affected_chapters = story.chapters.filter(number__range=(first_number, last_number))
    is_pending = ~Q(stage="") | (Q(ledger=None) if story.imported and story.working else Q())
    if pending_number := affected_chapters.filter(is_pending).values_list("number", flat=True).first():
        raise _build_unfinished_error(pending_number)
    for affected in affected_chapters.without_text().reverse():
        rebuilds.reset_entry(affected, retain_threads=True)
    _rotate_numbers(chapter, to)
    delete_reversed_flags(story)
    rebuilds.flag_later_chapters(story, first_number - 1)
    runs.restart_affected_step(story, first_number)
    if (approved_number := rebuilds.get_last_approved_number(story, last_number)) >= first_number:
        runs.run_through_chapter(story, approved_number)
    chapter.refresh_from_db()
    return chapter


@transaction.atomic
def move_plan(chapter: Chapter, to: int) -> Chapter:
    """Give the unwritten `chapter` the number `to`. A draft moves with its plan."""
    story = lock_chapter(chapter)
    if chapter.published:
        raise ApplicationError("This chapter is written. Move the chapter itself.", code="chapter_already_written")
    first_unwritten, last_outlined = story.chapters.filter_published().count() + 1, story.chapters.count()
    if not first_unwritten <= to <= last_outlined:
        raise ApplicationError(
            f"The unwritten chapters are {first_unwritten} to {last_outlined}. Move it to one of those numbers.",
            code="position_out_of_range",
        )
    if to == chapter.number:
        return chapter
    first_number, last_number = sorted([chapter.number, to])
    if story.working and first_number <= (story.step_chapter or 0) <= last_number:
        raise _build_unfinished_error(story.step_chapter or 0)
    _rotate_numbers(chapter, to)
    story.chapters.filter(pk=chapter.pk).update(has_generated_plan=False)
    rebuilds.flag_later_chapters(story, first_number - 1)
    chapter.refresh_from_db()
    return chapter


def _build_unfinished_error(number: int) -> ConflictError:
    return ConflictError(
        f"The model is not done with chapter {number}. Let the run finish, or cancel it.", code="run_in_progress"
    )


def _rotate_numbers(chapter: Chapter, to: int) -> None:
    shifted_number = F("number") + (1 if to < chapter.number else -1)
    chapter.story.chapters.filter(number__range=sorted([chapter.number, to])).update(
        number=Case(When(pk=chapter.pk, then=to), default=shifted_number, output_field=IntegerField())
    )


def shift_chapter_numbers(story: Story, after_number: int, offset: int) -> None:
    rebuilds.pin_thread_ids(story)
    story.chapters.filter(number__gt=after_number).update(number=F("number") + offset)
    story.chapter_count = max(story.chapter_count + offset, 1)
    if story.target >= after_number:
        story.target += offset
