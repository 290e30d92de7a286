"""Store, list and discard the unpublished text of editors."""

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memoryproject.core.errors import ConflictError

from ..actions import runs
from ..ledger.entries import compute_id
from ..limits import check_length
from ..models import Chapter
from ..prose import normalize_text
from .models import Autosave


def compute_base_checksum(chapter: Chapter) -> str:
    return compute_id(chapter.content, chapter.title if chapter.published else "")


def list_autosaves(chapter: Chapter) -> QuerySet[Autosave]:
    """Return the autosaves that differ from `chapter`, which is published or the next to write, newest first."""
    return _filter_by_chapter(chapter).exclude(title=chapter.title, content=chapter.content).order_by("-updated_at")


@transaction.atomic
def save_autosave(
    chapter: Chapter, content: str, title: str = "", base_checksum: str = "", autosave: int = 0, revision: int = 0
) -> Autosave:
    """Update the row with the id `autosave` if it is still at `revision`. Otherwise add a row and keep that one."""
    check_length(content, settings.STORY_MAX_EDITOR_CHARACTERS, "The text")
    runs.lock_story(story := chapter.story)
    # If the chapter was deleted or merged in the meantime, the text is offered for the next new chapter.
    chapter_id = story.chapters.filter(pk=chapter.pk).values_list("pk", flat=True).first()
    content, rows = normalize_text(content), _filter_by_chapter(chapter)
    # The same text again repeats a request whose response was lost.
    row = (
        story.autosaves.filter(pk=autosave, revision=revision).first()
        or rows.filter(title=title, content=content).first()
    )
    if not row and rows.count() >= settings.STORY_MAX_AUTOSAVES:
        raise ConflictError(
            f"A chapter can have {settings.STORY_MAX_AUTOSAVES} autosaves. Discard one, or save this text.",
            code="too_many_autosaves",
        )
    row = row or Autosave(story=story)
    row.chapter_id, row.title, row.content = chapter_id, title, content
    row.base_checksum = base_checksum or row.base_checksum or compute_base_checksum(chapter)
    row.revision, row.updated_at = row.revision + 1, timezone.now()
    row.save()
    return row


@transaction.atomic
def discard_autosave(autosave: Autosave, revision: int | None = None) -> None:
    """Delete `autosave`. With `revision`, refuse if another editor has written to it since."""
    runs.lock_story(autosave.story)
    if revision is not None and Autosave.objects.filter(pk=autosave.pk).exclude(revision=revision).exists():
        raise ConflictError(
            "This text was changed in another tab, so it was kept. Reload to see it.", code="stale_autosave"
        )
    Autosave.objects.filter(pk=autosave.pk).delete()


def delete_published_autosaves(chapter: Chapter, autosave: int = 0, revision: int = 0) -> None:
    """Delete the row of the editor that has just saved `chapter`, and any row that equals the chapter."""
    is_published = Q(pk=autosave, revision=revision) | Q(title=chapter.title, content=chapter.content)
    chapter.story.autosaves.filter(is_published).delete()


def _filter_by_chapter(chapter: Chapter) -> QuerySet[Autosave]:
    # Only the next chapter has an editor, so it also offers the text of a plan that has since moved back.
    condition = Q(chapter=chapter) if chapter.published else Q(chapter=None) | Q(chapter__published=False)
    return Autosave.objects.filter(condition, story=chapter.story_id)
