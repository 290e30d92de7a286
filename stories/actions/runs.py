"""Starting and stopping a run. Each step is derived from the parts that the story is missing."""

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from memoryproject.accounts.models import lock_account
from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.core.jobs.dispatch import enqueue_job

from ..models import Chapter, Status, Step, Story
from ..queries import get_next_batch_size
from ..versions import archive_draft


def lock_story(story: Story) -> None:
    """Lock the account and the story's row against workers and other edits, and reload `story`."""
    lock_account(story.owner_id)
    refresh_or_raise(story, "This story was deleted in the meantime.", Story.objects.select_for_update(no_key=True))


def check_chapter_limit(count: int) -> None:
    if count > settings.STORY_MAX_CHAPTERS:
        raise ApplicationError(
            f"A story can have at most {settings.STORY_MAX_CHAPTERS:,} chapters, and this has {count:,}.",
            code="too_many_chapters",
        )


@transaction.atomic
def start_run(story: Story, chapters: int | None = None) -> None:
    """Start a run for `chapters` more chapters, or the next batch. With 0, only complete bible, outline and ledger."""
    lock_story(story)
    if story.working and story.includes_planning:
        return
    published_count = story.chapters.filter_published().count()
    target = published_count + (get_next_batch_size(story, published_count) if chapters is None else chapters)
    if story.open_ended:
        check_chapter_limit(target)
        story.chapter_count = max(story.chapter_count, target)
    story.target, story.includes_planning = min(target, story.chapter_count), True
    if story.target == published_count:
        for chapter in story.chapters.filter_published().filter(stage="").exclude(review_error=""):
            queue_review(chapter)
    if chapters != 0 and not _find_next_step(story)[0]:
        raise ConflictError(
            f"All {published_count} chapters are written. To go on, raise the story's number of chapters.",
            code="story_complete",
        )
    _ensure_running(story)


@transaction.atomic
def retry_run(story: Story) -> None:
    """Resume a failed run at the step that failed."""
    lock_story(story)
    if story.status == Status.FAILED:
        _ensure_running(story)


@transaction.atomic
def cancel_run(story: Story) -> list[int]:
    """End the run, and return the numbers of the published chapters whose unfinished rewrite became a version.

    The draft of an unpublished chapter stays for the next run.
    """
    lock_story(story)
    archived_numbers = []
    for chapter in story.chapters.filter_published().exclude(stage=""):
        if archive_draft(chapter):
            archived_numbers.append(chapter.number)
        chapter.save(update_fields=["stage", "draft", "pending", "versions"])
    story.target, story.includes_planning = 0, False
    schedule_next_step(story)
    return archived_numbers


def run_through_chapter(story: Story, through: int) -> None:
    """Start or extend a run so that it completes the chapters up to the number `through`."""
    if not story.working:
        story.target, story.includes_planning = 0, False
    story.target = max(story.target, through)
    _ensure_running(story)


def restart_affected_step(story: Story, number: int) -> None:
    """Save `story`, and restart its current step if that step may have read the chapter `number`."""
    if story.working and (story.step_chapter or number) >= number:
        story.attempts = 0
        schedule_next_step(story)
    else:
        story.save()


def schedule_next_step(story: Story) -> None:
    """End the lease, then enqueue the next step or, if there is none, end the run."""
    assign_next_step(story)
    story.status, story.error = Status.WORKING if story.step else Status.IDLE, ""
    story.fencing_token, story.leased_until, story.due_at = None, None, timezone.now()
    story.save()
    if story.step:
        enqueue_job("stories", story.pk)


def assign_next_step(story: Story) -> None:
    story.step, chapter = _find_next_step(story)
    story.step_chapter = chapter.number if chapter else None


def _find_next_step(story: Story) -> tuple[str, Chapter | None]:
    """Return the next step and its chapter. Chapters complete in order, so no draft lacks an earlier ledger entry."""
    unfinished = story.chapters.with_ledger_state().filter(~Q(stage="") | Q(has_ledger=False))
    chapter = unfinished.filter(number__lte=story.target).without_text().first()
    if chapter and chapter.published:
        return chapter.stage or Step.LEDGER, chapter
    if story.includes_planning:
        if not story.has_bible and story.chapters.filter_published().count() < story.chapter_count:
            return Step.BIBLE, None
        if story.chapters.count() < story.chapter_count:
            return Step.OUTLINE, None
    return (chapter.stage or Step.DRAFT, chapter) if chapter else ("", None)


def queue_review(chapter: Chapter) -> None:
    chapter.stage, chapter.draft, chapter.pending = Step.VOICE, chapter.content, {}
    chapter.save(update_fields=["stage", "draft", "pending"])


def _ensure_running(story: Story) -> None:
    if story.working:
        story.save()
    else:
        story.attempts = 0
        schedule_next_step(story)
