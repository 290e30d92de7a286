"""The editor's page, and the requests that its script makes."""

from contextlib import suppress
from typing import Any

from django import forms
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError, NotFoundError
from memoryproject.core.revisions import attach_revision
from memoryproject.llm.routing import resolve_model

from .. import queries, reviews
from ..actions import chapters
from ..codex.state import load_codex
from ..continuity.checking import check_chapter
from ..continuity.flags import load_flags
from ..forms.story import ChapterForm
from ..ledger.names import contains_phrase, fold_text
from ..models import MAX_NAME_LENGTH, Chapter, Story
from ..views.shortcuts import find_posted_chapter, get_story, parse_number, render_story_page, submit_form
from . import autosaves
from .models import Autosave

MAX_LISTED_ENTRIES = 300


class AutosaveForm(forms.Form):
    title = forms.CharField(max_length=MAX_NAME_LENGTH, required=False)
    content = forms.CharField(required=False)
    base_checksum = forms.CharField(max_length=64, required=False)


def _get_chapter(request: PageRequest, story: Story, number: int) -> Chapter:
    return queries.get_editable_chapter(story, (find_posted_chapter(request, story) or Chapter(number=number)).number)


def _parse_autosave_key(request: PageRequest) -> dict[str, Any]:
    return {
        "autosave": parse_number(request.POST, "autosave") or 0,
        "revision": parse_number(request.POST, "autosave_revision") or 0,
    }


@lock_account_on_post
def edit_chapter(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    story = get_story(request, story_id)
    chapter, autosave_key = _get_chapter(request, story, number), _parse_autosave_key(request)
    initial = {"title": chapter.title, "content": chapter.content or chapter.draft}
    form = ChapterForm(request.POST or None, initial=initial)
    revision = attach_revision(form, chapter)

    def save_chapter(**fields: str) -> None:
        saved = chapters.edit_chapter(chapter, **fields) if chapter.published else chapters.add_chapter(story, **fields)  # type: ignore[arg-type]
        autosaves.delete_published_autosaves(saved, **autosave_key)

    if submit_form(form, save_chapter):
        return redirect(chapter)
    rows = list(autosaves.list_autosaves(chapter))
    if resumed := None if form.is_bound else _choose_autosave(request, chapter, rows):
        form = ChapterForm(initial={"title": resumed.title, "content": resumed.content})
        form.revision = revision  # type: ignore[attr-defined]
        autosave_key = {"autosave": resumed.pk, "revision": resumed.revision}
    review = queries.get_voice_review_data(chapter) if chapter.published else None
    return render_story_page(
        request,
        "editor",
        story,
        chapter=chapter,
        form=form,
        resumed=resumed,
        autosave_key=autosave_key,
        base_checksum=autosaves.compute_base_checksum(chapter),
        other_autosaves=[row for row in rows if row.pk != autosave_key["autosave"]],
        notes=list(reviews.iter_notes(review)) if review else [],
        flags=load_flags(chapter),
        writer=resolve_model("writer"),
        **_build_codex_context(chapter, form["content"].value() or ""),
    )


def _choose_autosave(request: PageRequest, chapter: Chapter, rows: list[Autosave]) -> Autosave | None:
    """Return the requested autosave, or else the newest that started from the chapter's current text."""
    if (autosave_id := parse_number(request.GET, "autosave")) is not None:
        return next((row for row in rows if row.pk == autosave_id), None)
    base_checksum = autosaves.compute_base_checksum(chapter)
    own_rows = [row for row in rows if row.chapter_id in (None, chapter.pk)]
    return next((row for row in own_rows if row.base_checksum == base_checksum), None)


def _build_codex_context(chapter: Chapter, text: str) -> dict[str, Any]:
    """List the codex as of `chapter`, starting with the entries that its text or plan names."""
    folded_text, states = fold_text(f"{chapter.brief}\n{text}"), load_codex(chapter.story, chapter.number)
    states.sort(key=lambda state: not any(contains_phrase(folded_text, name) for name in [state.name, *state.aliases]))
    return {"entries": states[:MAX_LISTED_ENTRIES]}


@require_POST
def autosave_chapter(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    story, form = get_story(request, story_id), AutosaveForm(request.POST)
    if not form.is_valid():
        raise ApplicationError(f"The text was not autosaved. {form.errors.as_text()}", code="validation_failed")
    # The text of a chapter that another tab has deleted or merged is kept for the next new chapter.
    chapter = Chapter(story=story, number=story.chapters.filter_published().count() + 1)
    with suppress(NotFoundError):
        chapter = _get_chapter(request, story, number)
    row = autosaves.save_autosave(chapter, **form.cleaned_data, **_parse_autosave_key(request))
    return JsonResponse({"id": row.pk, "revision": row.revision, "number": chapter.number})


@require_POST
def discard_autosave(request: PageRequest, story_id: int, autosave_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    row = get_object_or_404(story.autosaves, pk=autosave_id)
    autosaves.discard_autosave(row, parse_number(request.POST, "autosave_revision"))
    next_number = story.chapters.filter_published().count() + 1
    number = min(row.chapter.number, next_number) if row.chapter else next_number
    return redirect("story_edit_chapter", story_id, number)


@require_POST
def get_current_number(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    """Return the number that the editor's chapter has now. Another tab may have renumbered it."""
    return JsonResponse({"number": _get_chapter(request, get_story(request, story_id), number).number})


@require_POST
def check_editor_text(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = _get_chapter(request, get_story(request, story_id), number)
    flags = check_chapter(chapter, request.POST.get("content", ""))
    return render(request, "stories/editor.html#flags", {"flags": flags, "is_checked": True})
