"""Create, update and delete stories, their outlines and reader feedback."""

from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import Q

from memoryproject.accounts.models import User
from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.core.jobs.queue import enqueue_on_commit

from ..manuscripts.files import read_manuscript
from ..models import MAX_NAME_LENGTH, Chapter, Feedback, Story
from ..prose import count_words
from ..recall.index import index_story
from . import runs
from .chapters import lock_chapter
from .structure import shift_chapter_numbers


def create_story(owner: User, **fields: Any) -> Story:
    runs.check_chapter_limit(fields.get("chapter_count", 0))
    return Story.objects.create(owner=owner, **fields)


def import_story(owner: User, file: UploadedFile, encoding: str = "", **fields: Any) -> Story:
    book = read_manuscript(file, encoding)
    runs.check_chapter_limit(len(book.chapters))
    chapters = [
        Chapter(
            number=number, title=parsed.title[:MAX_NAME_LENGTH], content=parsed.text, words=count_words(parsed.text)
        )
        for number, parsed in enumerate(book.chapters, 1)
    ]
    mean_word_count = round(sum(chapter.words for chapter in chapters) / len(chapters), -2)
    fields.setdefault("title", book.title[:MAX_NAME_LENGTH])
    fields.setdefault("chapter_words", min(max(mean_word_count, 500), 5000))
    fields["open_ended"] = fields.get("open_ended") or fields.get("chapter_count", 0) <= len(chapters)
    fields["chapter_count"] = max(fields.get("chapter_count", 0), len(chapters))
    with transaction.atomic():
        story = create_story(owner, imported=True, set_aside=book.set_aside, **fields)
        for chapter in chapters:
            chapter.story, chapter.published = story, True
        Chapter.objects.bulk_create(chapters, batch_size=200)
        enqueue_on_commit(index_story, story.pk)
    return story


@transaction.atomic
def update_story(story: Story, delete_plans: bool = False, **changes: Any) -> Story:
    """Apply `changes`. A lower `chapter_count` deletes edited plans and drafts only with `delete_plans`."""
    runs.lock_story(story)
    for name, value in changes.items():
        setattr(story, name, value)
    if "chapter_count" in changes:
        runs.check_chapter_limit(story.chapter_count)
        if story.chapter_count < (written_count := story.chapters.filter_published().count()):
            raise ApplicationError(
                f"{written_count} chapters are written already. Delete some before you shorten the book.",
                code="chapter_already_written",
            )
        if not delete_plans:
            _check_no_plan_is_lost(story)
        story.target = min(story.target, story.chapter_count)
        if story.chapters.filter(number__gt=story.chapter_count).delete()[0]:
            runs.restart_affected_step(story, story.chapter_count + 1)
    story.save()
    return story


def _check_no_plan_is_lost(story: Story) -> None:
    has_user_work = Q(has_generated_plan=False) | ~Q(draft="") | Q(autosaves__isnull=False)
    excess_chapters = story.chapters.filter(has_user_work, number__gt=story.chapter_count)
    if numbers := list(excess_chapters.values_list("number", flat=True).distinct()):
        chapters = f"chapter{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"
        raise ConflictError(
            f"This would delete the edited plan or the draft of {chapters}. Nothing was changed. "
            "To go on, confirm that plans may be deleted (`delete_plans` in the API).",
            code="plans_would_be_deleted",
        )


@transaction.atomic
def extend_outline(story: Story, chapters: int, **changes: Any) -> None:
    """Outline `chapters` more chapters after the last one, without drafting them."""
    runs.lock_story(story)
    update_story(story, chapter_count=story.chapters.count() + chapters, **changes)
    runs.start_run(story, 0)


@transaction.atomic
def delete_story(story: Story) -> None:
    runs.lock_story(story)
    story.delete()


@transaction.atomic
def add_plan(story: Story, **fields: str) -> Chapter:
    """Append one chapter to the outline."""
    runs.lock_story(story)
    chapter = Chapter.objects.create(story=story, number=story.chapters.count() + 1, **fields)
    runs.check_chapter_limit(chapter.number)
    story.chapter_count = max(story.chapter_count, chapter.number)
    runs.restart_affected_step(story, chapter.number)
    return chapter


@transaction.atomic
def update_plan(chapter: Chapter, **changes: str) -> Chapter:
    lock_chapter(chapter)
    for name, value in changes.items():
        chapter.has_generated_plan &= getattr(chapter, name) == value
        setattr(chapter, name, value)
    chapter.save(update_fields=[*changes, "has_generated_plan"])
    return chapter


@transaction.atomic
def delete_plan(chapter: Chapter) -> None:
    story = lock_chapter(chapter)
    if chapter.published:
        raise ApplicationError("This chapter is written. Delete the chapter itself.", code="chapter_already_written")
    chapter.autosaves.update(chapter=None)
    chapter.delete()
    shift_chapter_numbers(story, chapter.number, -1)
    runs.restart_affected_step(story, chapter.number)


@transaction.atomic
def save_feedback(chapter: Chapter, **fields: Any) -> Feedback:
    lock_chapter(chapter)
    if not any(fields.values()):
        raise ApplicationError("Give at least one rating, or a note.", code="feedback_empty")
    blank_fields = {"pacing": "", "tone": "", "connection": None, "note": ""}
    return Feedback.objects.update_or_create(chapter=chapter, defaults=blank_fields | fields)[0]


def delete_feedback(chapter: Chapter) -> None:
    Feedback.objects.filter(chapter=chapter).delete()
