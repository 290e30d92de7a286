"""Revision tokens that detect stale story forms. They identify chapters by id, because numbers can change."""

from functools import cached_property
from typing import Any

from django.db.models.functions import MD5

from memoryproject.accounts.http import PageRequest
from memoryproject.core.revisions import STALE_PAGE_MESSAGE, check_revision, compute_revision

from ..models import Chapter, Feedback, Story


class ChapterRevisions:
    """Computes revision tokens for all chapter forms on a page, with one lazy query."""

    def __init__(self, story: Story) -> None:
        self.story = story

    @cached_property
    def _states(self) -> dict[int, tuple[Any, ...]]:
        rows = self.story.chapters.values_list("pk", "published", "title", "plan", MD5("content"))
        return {row[0]: row for row in rows}

    def compute_token(self, chapter: Chapter, action: str) -> str:
        """Return the token for `action`. A merge also covers the next chapter, and a move covers the chapter order."""
        published_ids = [pk for pk, published, *_ in self._states.values() if published]
        context: Any = None
        if action == "move":
            context = published_ids
        elif action == "move-plan":
            context = chapter.number
        elif action == "merge" and chapter.pk in published_ids[:-1]:
            context = self._states[published_ids[published_ids.index(chapter.pk) + 1]]
        return compute_revision(chapter, self._states.get(chapter.pk), context)


def check_chapter_revision(request: PageRequest, chapter: Chapter, action: str) -> None:
    check_revision(request.POST, ChapterRevisions(chapter.story).compute_token(chapter, action), STALE_PAGE_MESSAGE)


def compute_story_revision(story: Story) -> str:
    """Return the token for the forms that write or outline the next chapters."""
    return compute_revision(story, story.premise, list(story.chapters.values_list("pk", "published")))


def compute_checkpoint_revision(chapter: Chapter) -> str:
    feedback = Feedback.objects.filter(chapter=chapter).values_list("pacing", "tone", "connection", "note").first()
    return compute_revision(chapter, feedback, chapter.number, chapter.story.chapters.filter_published().count())
