from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from characters.models import Character
from conversations.forms import TextForm, validate_form
from conversations.views.lookups import get_chat_or_404
from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.revisions import STALE_PAGE_MESSAGE, check_revision, compute_revision
from memoryproject.core.text import sanitize_text
from usermemory.service import OwnerMemoryService

from . import actions, jobs
from .estimate import estimate_large_input
from .models import DiarySchedule, Entry, Job, Size


class EntryRequestForm(forms.Form):
    size = forms.ChoiceField(choices=Size.choices)
    whole = forms.BooleanField(required=False)


class DiaryScheduleForm(forms.Form):
    every = forms.IntegerField(
        label="Write an entry every so many messages",
        help_text="In each chat. Leave it empty for no automatic entries.",
        min_value=2,
        max_value=1000,
        required=False,
    )
    size = forms.ChoiceField(choices=Size.choices)


def _get_character(request: PageRequest, pk: int) -> Character:
    return get_object_or_404(Character.objects.for_user(request.user), pk=pk)


def _get_entry(request: PageRequest, pk: int) -> Entry:
    return OwnerMemoryService(request.user).read_memory("diary", pk)


def _get_schedule(character: Character) -> dict[str, Any]:
    return dict(DiarySchedule.objects.filter(character=character).values("every", "size").first() or {})


def _render_entry(request: PageRequest, entry: Entry, **context: object) -> HttpResponse:
    return render(request, "diary/entry.html", {"entry": entry, **context})


def entry_list(request: PageRequest, pk: int) -> HttpResponse:
    character, query = _get_character(request, pk), sanitize_text(request.GET.get("q", "")).strip()
    entries = OwnerMemoryService(request.user).list_diary_entries().filter(character=character)
    entries = entries.filter(content__icontains=query).select_related("rewriting")
    if (entry_id := request.GET.get("entry", "")).isdecimal():
        entries = entries.filter(pk=entry_id)
    else:
        entries = entries.exclude_end_users(request.user)  # type: ignore[attr-defined]
    schedule = _get_schedule(character)
    context = {
        "character": character,
        "query": query,
        "page": Paginator(entries, 30).get_page(request.GET.get("page")),
        "schedule": schedule,
        "schedule_form": DiaryScheduleForm(initial=schedule),
        "schedule_revision": compute_revision(character, schedule),
    }
    return render(request, "diary/diary.html", context)


@require_POST
def add_entry(request: PageRequest, pk: int) -> HttpResponse:
    actions.add_entry(_get_character(request, pk), validate_form(TextForm(request.POST))["content"])
    return redirect("diary", pk)


@require_POST
@lock_account_on_post
def set_schedule(request: PageRequest, pk: int) -> HttpResponse:
    character = _get_character(request, pk)
    check_revision(request.POST, compute_revision(character, _get_schedule(character)), STALE_PAGE_MESSAGE)
    jobs.set_diary_schedule(character, **validate_form(DiaryScheduleForm(request.POST)))
    messages.success(request, "Saved.")
    return redirect("diary", pk)


def entry_detail(request: PageRequest, pk: int) -> HttpResponse:
    return _render_entry(request, _get_entry(request, pk))


@lock_account_on_post
def edit_entry(request: PageRequest, pk: int) -> HttpResponse:
    diary_entry = _get_entry(request, pk)
    revision = compute_revision(diary_entry, diary_entry.content)
    if request.method != "POST":
        return _render_entry(request, diary_entry, editing=True, revision=revision)
    check_revision(request.POST, revision)
    return _render_entry(request, actions.edit_entry(diary_entry, validate_form(TextForm(request.POST))["content"]))


@require_POST
def keep_entry(request: PageRequest, pk: int) -> HttpResponse:
    return _render_entry(request, actions.keep_entry(_get_entry(request, pk)))


@require_POST
def rewrite_entry(request: PageRequest, pk: int) -> HttpResponse:
    jobs.enqueue_entry_rewrite(_get_entry(request, pk))
    return entry_detail(request, pk)


@require_POST
def delete_entry(request: PageRequest, pk: int) -> HttpResponse:
    diary_entry = _get_entry(request, pk)
    OwnerMemoryService(request.user).forget_memory("diary", pk)
    messages.success(request, "The entry is deleted.")
    return redirect("diary", diary_entry.character_id)


def job_progress(request: PageRequest, pk: int) -> HttpResponse:
    """Render the status of each member's diary job. A POST creates the jobs, or dismisses the finished ones."""
    conversation = get_chat_or_404(request, pk)
    chat_jobs = Job.objects.filter(conversation=conversation, rewrites=None)
    if "dismiss" in request.POST:
        jobs.delete_finished_jobs(chat_jobs)
    elif request.method == "POST":
        options = validate_form(EntryRequestForm(request.POST))
        if "sure" not in request.POST and (estimate := estimate_large_input(conversation, options["whole"])):
            context = {"conversation": conversation, "estimate": estimate, **options}
            return render(request, "diary/estimate.html", context)
        jobs.enqueue_member_entries(conversation, **options)
    job_list = list(chat_jobs.select_related("character"))
    is_writing = any(job.status == Job.Status.WRITING for job in job_list)
    has_failed = any(job.status == Job.Status.FAILED for job in job_list)
    context = {"conversation": conversation, "jobs": job_list, "is_writing": is_writing, "has_failed": has_failed}
    return render(request, "diary/progress.html", context)
