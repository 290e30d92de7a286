"""Pages for the ledger, the relationship graph and the callback timeline."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.revisions import attach_revision

from .. import diagrams, queries
from ..actions.ledger import correct_entry, drop_corrections
from ..forms.correction import CorrectionForm
from ..ledger.threads import CALLBACK, SECRET, TENSION, build_threads, filter_by_kind
from ..models import LedgerEntry
from .form_revisions import check_chapter_revision
from .shortcuts import get_chapter, get_story, parse_number, render_story_page


def chapter_ledger_page(request: PageRequest, story_id: int, number: int | None = None) -> HttpResponse:
    story = get_story(request, story_id)
    chapters = list(story.chapters.filter_published().with_ledger_state().without_text())
    number = number or max((chapter.number for chapter in chapters if chapter.has_ledger), default=1)
    if number > max(len(chapters), 1):
        raise Http404
    records = queries.load_records(story, number)
    entry = records[-1].entry if records and records[-1].number == number else None
    threads = build_threads(records)[::-1]
    corrections = LedgerEntry.objects.filter(chapter__story=story, chapter__number=number).exclude(corrections={})
    return render_story_page(
        request,
        "ledger",
        story,
        chapters=chapters,
        chapter=chapters[number - 1] if chapters else None,
        cast=story.cast.all(),
        characters=list(entry.characters.items()) if entry else [],
        entry=entry,
        corrected=corrections.exists(),
        callbacks=[thread for thread in filter_by_kind(threads, CALLBACK) if number in thread.history],
        secrets=[thread for thread in filter_by_kind(threads, SECRET) if thread.is_open or number in thread.history],
        tensions=[thread for thread in filter_by_kind(threads, TENSION) if thread.is_open or number in thread.history],
    )


def character_ledger_page(request: PageRequest, story_id: int, member_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    member, records = get_object_or_404(story.cast, pk=member_id), queries.load_records(story)
    history = [(record, record.entry.characters.get(member.name)) for record in reversed(records)]
    return render_story_page(
        request,
        "character",
        story,
        member=member,
        cast=story.cast.all(),
        chapters=story.chapters.filter_published().with_ledger_state().without_text(),
        records=records[::-1],
        page=Paginator([row for row in history if row[1]], 60).get_page(request.GET.get("page")),
        secrets=[
            thread for thread in filter_by_kind(build_threads(records), SECRET) if thread.is_known_to(member.name)
        ],
    )


@lock_account_on_post
def correct_ledger(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number, ledger__complete=True)
    *earlier_records, record = queries.load_records(chapter.story, chapter.number)
    cast = dict(chapter.story.cast.values_list("pk", "name"))
    added_name, added_target = (cast.get(parse_number(request.GET, key) or 0, "") for key in ("who", "toward"))
    form = CorrectionForm(request.POST or None, record.entry, build_threads(earlier_records), added_name, added_target)
    attach_revision(form, chapter)
    if form.is_valid():
        try:
            correct_entry(chapter, form.build_patch())
            messages.success(request, "Your correction is saved, and is kept if the entry is rebuilt.")
            return redirect("story_entry", story_id, chapter.number)
        except ApplicationError as error:
            form.add_error(None, str(error))
    return render_story_page(
        request, "correct", chapter.story, chapter=chapter, form=form, cast=cast.items(), added_name=added_name
    )


@require_POST
@lock_account_on_post
def delete_corrections(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number)
    check_chapter_revision(request, chapter, "uncorrect")
    drop_corrections(chapter)
    return redirect("story_entry", story_id, chapter.number)


def relationships_page(request: PageRequest, story_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    records = queries.load_records(story)
    last_number = records[-1].number if records else 0
    number = min(parse_number(request.GET, "chapter") or last_number, last_number)
    title = next((record.title for record in records if record.number == number), "")
    context = {"story": story, "number": number, "last_number": last_number, "title": title}
    graph = diagrams.build_relationship_graph(records, number, request.GET.get("who", ""))
    template = "stories/relationships.html" + ("#picture" if request.htmx else "")
    return render(request, template, context | graph)


def callbacks_page(request: PageRequest, story_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    records = queries.load_records(story)
    last_number = records[-1].number if records else 1
    page = Paginator(filter_by_kind(build_threads(records), CALLBACK), 200).get_page(request.GET.get("page"))
    tracks = [diagrams.build_timeline_track(thread, last_number) for thread in page]
    return render_story_page(
        request, "callbacks", story, page=page, tracks=tracks, axis=diagrams.build_timeline_axis(last_number)
    )
