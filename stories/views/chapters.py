"""Pages for reading and editing a chapter."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.dateparse import parse_datetime
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest

from .. import prose, queries, reviews
from ..actions import chapters, structure
from ..continuity.flags import load_flags
from ..editor.autosaves import list_autosaves
from ..models import Chapter, Revision
from ..recall.preview import get_continuity_data
from ..revisions import APPLIED, diff_words
from .form_revisions import check_chapter_revision
from .shortcuts import get_chapter, get_story, parse_number, render_story_page

CHAPTER_ACTIONS: dict[str, Callable[[Chapter], object]] = {
    "regenerate": chapters.regenerate_chapter,
    "review": chapters.review_chapter,
    "undo": chapters.undo_revision,
    "rebuild": chapters.rebuild_entry,
    "looked": lambda chapter: chapters.edit_chapter(chapter, needs_look=False),
    "delete-versions": chapters.delete_versions,
    "merge": structure.merge_with_next,
    "delete": structure.delete_chapter,
}


def chapter_page(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number)
    story, review = chapter.story, queries.get_voice_review_data(chapter)
    notes: dict[int | None, list[Any]] = defaultdict(list)
    for note in reviews.iter_notes(review) if review else []:
        notes[note["paragraph"]].append(note)
    flags = load_flags(chapter)
    for flag in flags:
        notes[flag["paragraph"]].append(flag)
    paragraphs = prose.split_paragraphs(chapter.content)
    revision = Revision.objects.filter(chapter=chapter).first()
    replacements = revision.replacements if revision else []
    return render_story_page(
        request,
        "chapter",
        story,
        chapter=chapter,
        paragraphs=[(prose.render_html(text), notes[index]) for index, text in enumerate(paragraphs, 1)],
        unlocated_notes=notes[None],
        draft=prose.render_html(chapter.draft),
        review=review,
        flags=flags,
        has_autosave=chapter.published and list_autosaves(chapter).exists(),
        quality=queries.get_quality_review_data(chapter),
        revision=revision,
        applied_count=sum(replacement["outcome"] == APPLIED for replacement in replacements),
        next_chapter=story.chapters.without_text().filter(number=number + 1).first(),
        written_count=story.chapters.filter_published().count(),
        dynamics=review["relationship_dynamics"].items() if review else [],
    )


@lock_account_on_post
def split_chapter(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number, published=True)
    if request.method == "POST":
        check_chapter_revision(request, chapter, "split")
        structure.split_chapter(chapter, parse_number(request.POST, "paragraph") or 0)
        number = chapter.number
        messages.success(request, f"Chapter {number} is now chapters {number} and {number + 1}.")
        return redirect(chapter.story)
    paragraphs = [prose.render_html(text) for text in prose.split_paragraphs(chapter.content)]
    return render_story_page(request, "split", chapter.story, chapter=chapter, paragraphs=paragraphs)


@lock_account_on_post
def move_chapter(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number, published=True)
    if request.method == "POST":
        check_chapter_revision(request, chapter, "move")
        structure.move_chapter(chapter, parse_number(request.POST, "to") or 0)
        messages.success(request, f"Chapter {number} is now chapter {chapter.number}.")
        return redirect(chapter.story)
    published_chapters = chapter.story.chapters.filter_published().only("story", "number", "title")
    return render_story_page(request, "move", chapter.story, chapter=chapter, chapters=published_chapters)


def revision_page(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number)
    revision = get_object_or_404(Revision, chapter=chapter)
    changes = [
        change | {"diff": list(diff_words(change["find"], change["replace"]))} for change in revision.replacements
    ]
    changed = revision.before != chapter.content
    return render_story_page(request, "revision", chapter.story, chapter=chapter, changes=changes, changed=changed)


@lock_account_on_post
def versions_page(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number, published=True)
    if request.method == "POST":
        check_chapter_revision(request, chapter, "restore")
        chapters.restore_version(chapter, parse_number(request.POST, "version") or 0)
        messages.success(request, "That version is back. The text it replaced is among the earlier versions.")
        return redirect(chapter)
    versions = [
        version | {"replaced_at": parse_datetime(version["replaced_at"]), "html": prose.render_html(version["content"])}
        for version in chapter.versions
    ]
    return render_story_page(request, "versions", chapter.story, chapter=chapter, versions=versions)


def continuity_page(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    story = get_story(request, story_id)
    if not (block := get_continuity_data(story, number)):
        raise Http404
    return render_story_page(request, "continuity", story, number=number, **block)


@require_POST
@lock_account_on_post
def run_chapter_action(request: PageRequest, story_id: int, number: int, button: str) -> HttpResponse:
    if button not in CHAPTER_ACTIONS:
        raise Http404
    chapter = get_chapter(request, story_id, number, **({} if button == "regenerate" else {"published": True}))
    check_chapter_revision(request, chapter, button)
    CHAPTER_ACTIONS[button](chapter)
    return redirect(chapter.story if button in ("merge", "delete", "rebuild") else chapter)
