"""Pages for a story's contents, search, run controls and dashboard."""

from collections import Counter
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.revisions import STALE_PAGE_MESSAGE, check_revision
from memoryproject.llm.routing import resolve_model

from .. import costs, metrics, prose, queries
from ..actions import runs, stories
from ..continuity.models import ContinuityFlag
from ..forms.story import ExtendOutlineForm, FeedbackForm
from ..models import Feedback, Story
from ..search import search_story
from .form_revisions import ChapterRevisions, compute_checkpoint_revision, compute_story_revision
from .shortcuts import get_chapter, get_story, parse_number, render_story_page, submit_form


def contents_page(request: PageRequest, story_id: int, **bound_forms: forms.BaseForm) -> HttpResponse:
    story = get_story(request, story_id)
    context = _build_contents_context(story)
    written_count = context["written_count"]
    feedback = Feedback.objects.filter(chapter__story=story, chapter__number=written_count).first()
    batch_size = queries.get_next_batch_size(story, written_count)
    extend_form = ExtendOutlineForm(initial={"premise": story.premise, "chapters": batch_size}, prefix="next")
    return render_story_page(
        request,
        "contents",
        story,
        **context,
        batch_size=batch_size,
        latest_chapters=context["chapters"][:written_count][-settings.STORY_BATCH_CHAPTERS :],
        upcoming_chapters=context["chapters"][written_count : written_count + batch_size],
        show_ratings=feedback
        or any(chapter.written_by or chapter.score is not None for chapter in context["chapters"]),
        batch_last_number=written_count + batch_size,
        estimate=costs.estimate_ledger_cost(story),
        story_revision=compute_story_revision(story),
        checkpoint_revision=written_count and compute_checkpoint_revision(context["chapters"][written_count - 1]),
        writer=resolve_model("writer"),
        **{"form": FeedbackForm(instance=feedback), "extend_form": extend_form} | bound_forms,
    )


def _build_contents_context(story: Story) -> dict[str, Any]:
    queryset = story.chapters.with_ledger_state().without_text()
    chapters = list(queryset.annotate(score=F("quality_review__score"), flags=F("voice_review__flags_count")))
    flag_counts = Counter(ContinuityFlag.objects.filter(chapter__story=story).values_list("chapter", flat=True))
    for chapter in chapters:
        chapter.flags = (chapter.flags or 0) + flag_counts[chapter.pk]  # type: ignore[attr-defined]
    return {
        "chapters": chapters,
        "written_count": sum(chapter.published for chapter in chapters),
        "outlined_count": len(chapters),
        "finished_count": sum(chapter.has_ledger and not chapter.stage for chapter in chapters[: story.target]),
    }


def search_page(request: PageRequest, story_id: int) -> HttpResponse:
    story, query = get_story(request, story_id), request.GET.get("q", "").strip()
    page = Paginator(search_story(story, query), 50).get_page(request.GET.get("page"))
    return render_story_page(request, "search", story, query=query, page=page)


def progress_fragment(request: PageRequest, story_id: int) -> HttpResponse:
    """Render the run's progress for polling. With the `chapter` parameter, render it for that chapter's page."""
    story, number = get_story(request, story_id), parse_number(request.GET, "chapter")
    chapter = story.chapters.filter(number=number).first() if number else None
    # Reload the whole page when the run ends or the displayed draft is published.
    if not story.working or (chapter and "draft" in request.GET and chapter.published and not chapter.stage):
        return HttpResponseClientRefresh()
    if chapter:
        draft = prose.render_html(chapter.draft)
        context = {"story": story, "chapter": chapter, "draft": draft, "chapter_revisions": ChapterRevisions(story)}
        return render(request, "stories/chapter.html#live", context)
    return render(request, "stories/contents.html#live", {"story": story, **_build_contents_context(story)})


@require_POST
@lock_account_on_post
def start_run(request: PageRequest, story_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    check_revision(request.POST, compute_story_revision(story), STALE_PAGE_MESSAGE)
    runs.start_run(story, parse_number(request.POST, "chapters"))
    return redirect(story)


@require_POST
@lock_account_on_post
def extend_outline(request: PageRequest, story_id: int) -> HttpResponse:
    story, form = get_story(request, story_id), ExtendOutlineForm(request.POST, prefix="next")
    check_revision(request.POST, compute_story_revision(story), STALE_PAGE_MESSAGE)

    def apply_form(ends: bool, **fields: Any) -> None:
        stories.extend_outline(story, open_ended=not ends, **fields)

    return redirect(story) if submit_form(form, apply_form) else contents_page(request, story_id, extend_form=form)


@require_POST
@lock_account_on_post
def save_checkpoint(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter, form = get_chapter(request, story_id, number, published=True), FeedbackForm(request.POST)
    check_revision(request.POST, compute_checkpoint_revision(chapter), STALE_PAGE_MESSAGE)
    if not form.is_valid():
        return contents_page(request, story_id, form=form)
    if any(form.cleaned_data.values()):
        stories.save_feedback(chapter, **form.cleaned_data)
    else:
        stories.delete_feedback(chapter)
    if chapter_count := parse_number(request.POST, "write"):
        runs.start_run(chapter.story, chapter_count)
    elif chapter_count := parse_number(request.POST, "outline"):
        stories.extend_outline(chapter.story, chapter_count)
    else:
        messages.success(request, "Your ratings are saved.")
    return redirect(chapter.story)


@require_POST
def retry_run(request: PageRequest, story_id: int) -> HttpResponse:
    runs.retry_run(story := get_story(request, story_id))
    return redirect(story)


@require_POST
def cancel_run(request: PageRequest, story_id: int) -> HttpResponse:
    for number in runs.cancel_run(story := get_story(request, story_id)):
        messages.success(request, f"The unfinished rewrite of chapter {number} is kept under its Earlier versions.")
    return redirect(story)


def dashboard_page(request: PageRequest, story_id: int) -> HttpResponse:
    story, all_stories = get_story(request, story_id), "all" in request.GET
    if request.method == "POST":
        stories.update_story(story, use_continuity="use_continuity" in request.POST)
        messages.success(request, f"New chapters are written with{'' if story.use_continuity else 'out'} the block.")
        return redirect(request.get_full_path())
    queryset = Story.objects.for_user(request.user) if all_stories else Story.objects.filter(pk=story.pk)
    return render_story_page(
        request, "dashboard", story, all_stories=all_stories, **metrics.compute_dashboard(queryset)
    )
