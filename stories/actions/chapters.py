"""Edit chapters, and invalidate the data derived from their previous text."""

from django.db import transaction

from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError, ConflictError, NotFoundError

from .. import reviews
from ..codex.recording import relocate_edited_details
from ..continuity.flags import delete_outdated_flags
from ..models import Chapter, QualityReview, Revision, Step, Story, VoiceReview
from ..prose import count_words, normalize_text
from ..queries import list_missing_entries
from ..recall.index import reindex_chapter
from ..recall.scenes import delete_outdated_scenes
from ..versions import archive_current_text, archive_draft, get_last_version_id
from . import rebuilds, runs


def lock_chapter(chapter: Chapter) -> Story:
    story = chapter.story
    runs.lock_story(story)
    refresh_or_raise(chapter, "This chapter was deleted in the meantime.")
    chapter.story = story
    return story


@transaction.atomic
def add_chapter(story: Story, content: str, title: str = "") -> Chapter:
    """Publish `content`, written by the user, as the next chapter."""
    runs.lock_story(story)
    number = story.chapters.filter_published().count() + 1
    runs.check_chapter_limit(number)
    chapter, _ = Chapter.objects.get_or_create(story=story, number=number)
    story.autosaves.filter(chapter=None).update(chapter=chapter)
    chapter.story, chapter.title = story, title or chapter.title
    story.chapter_count = max(story.chapter_count, number)
    publish_user_text(chapter, content)
    rebuilds.schedule_rebuild(story, number, number)
    return chapter


@transaction.atomic
def edit_chapter(
    chapter: Chapter, content: str | None = None, title: str | None = None, needs_look: bool | None = None
) -> Chapter:
    story = lock_chapter(chapter)
    chapter.title = chapter.title if title is None else title
    chapter.needs_look = chapter.needs_look if needs_look is None else needs_look
    if content is None or normalize_text(content) == chapter.content:
        chapter.save(update_fields=["title", "needs_look"])
    else:
        archive_current_text(chapter, normalize_text(content))
        publish_user_text(chapter, content)
        rebuilds.schedule_rebuild(story, chapter.number, chapter.number)
    return chapter


@transaction.atomic
def undo_revision(chapter: Chapter) -> None:
    story = lock_chapter(chapter)
    revision = Revision.objects.filter(chapter=chapter).first()
    if not revision or revision.before == chapter.content:
        raise ConflictError(
            "There is no revision to undo. An edit of your own ends the chance to.", code="nothing_to_undo"
        )
    archive_current_text(chapter, revision.before)
    archive_draft(chapter)
    publish_text(chapter, revision.before)
    VoiceReview.objects.filter(chapter=chapter).update(revision_applied=False)
    rebuilds.schedule_rebuild(story, chapter.number, chapter.number)


@transaction.atomic
def restore_version(chapter: Chapter, version_id: int) -> Chapter:
    lock_chapter(chapter)
    for version in chapter.versions:
        if version["id"] == version_id:
            return edit_chapter(chapter, version["content"])
    raise NotFoundError("This chapter has no such version. Look at its earlier versions again.")


@transaction.atomic
def delete_versions(chapter: Chapter) -> None:
    lock_chapter(chapter)
    chapter.versions, chapter.last_deleted_version = [], get_last_version_id(chapter)
    chapter.save(update_fields=["versions", "last_deleted_version"])


@transaction.atomic
def regenerate_chapter(chapter: Chapter) -> None:
    """Queue a new draft. The current text stays published until it is replaced, and then becomes a version."""
    story = lock_chapter(chapter)
    if chapter.number > story.chapters.filter_published().count() + 1:
        raise ConflictError("Write the chapters before this one first.", code="earlier_chapters_not_written")
    if story.working and chapter.published and chapter.stage == Step.DRAFT:
        return
    rebuilds.check_earlier_chapters_approved(story, chapter.number)
    if chapter.published:
        archive_draft(chapter)
    chapter.stage, chapter.draft, chapter.pending = Step.DRAFT, "", {}
    chapter.save()
    runs.restart_affected_step(story, chapter.number)
    runs.run_through_chapter(story, chapter.number)


@transaction.atomic
def review_chapter(chapter: Chapter) -> None:
    story = lock_chapter(chapter)
    if missing_numbers := list_missing_entries(story, chapter.number):
        raise ConflictError(
            f"A review needs the ledger so far, and chapter {missing_numbers[0]} has no entry. Build it first.",
            code="ledger_entry_missing",
        )
    if not chapter.stage:
        runs.queue_review(chapter)
    runs.run_through_chapter(story, chapter.number)


@transaction.atomic
def rebuild_entry(chapter: Chapter) -> None:
    story = lock_chapter(chapter)
    rebuilds.check_earlier_chapters_approved(story, chapter.number)
    rebuilds.reset_entry(chapter)
    runs.restart_affected_step(story, chapter.number)
    runs.run_through_chapter(story, chapter.number)


def publish_text(chapter: Chapter, text: str, *, retain_threads: bool = False) -> None:
    """Publish `text` as the chapter's content and reset its ledger entry. The caller must hold the story lock."""
    chapter.content, chapter.words, chapter.published = text, count_words(text), True
    chapter.stage, chapter.draft, chapter.pending = "", "", {}
    chapter.needs_look, chapter.ledger_error = False, ""
    chapter.save()
    Revision.objects.filter(chapter=chapter).delete()
    rebuilds.reset_entry(chapter, retain_threads=retain_threads)
    relocate_edited_details(chapter)
    delete_outdated_flags(chapter)
    delete_outdated_scenes(chapter)
    reindex_chapter(chapter)
    rebuilds.flag_later_chapters(chapter.story, chapter.number)


def publish_user_text(chapter: Chapter, content: str, *, retain_threads: bool = False) -> None:
    if not (text := normalize_text(content)):
        raise ApplicationError("A chapter needs some text. To remove it, delete the chapter.", code="chapter_empty")
    archive_draft(chapter, text)
    chapter.written_by = ""
    publish_text(chapter, text, retain_threads=retain_threads)
    # Keep the notes on unchanged lines, so that the user can address them over several edits.
    for review in VoiceReview.objects.filter(chapter=chapter):
        review.data = reviews.drop_stale_notes(review.data, text)
        review.flags_count, review.outdated = reviews.count_flags(review.data), True
        review.save()
    QualityReview.objects.filter(chapter=chapter).delete()
