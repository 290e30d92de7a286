"""Pages for the codex."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.revisions import attach_revision

from ..costs import describe_estimate, estimate_codex_cost
from ..models import Story
from ..search import find_mentions
from ..views.shortcuts import build_edit_form, get_story, parse_number, render_story_page, submit_form
from . import actions
from .models import CodexDetail, CodexEntry, CodexKind
from .state import load_codex


class CodexEntryForm(forms.ModelForm):
    class Meta:
        model = CodexEntry
        fields = ["name", "kind", "aliases", "description"]
        help_texts = {"aliases": "Other names for it, with commas between."}


class CodexDetailForm(forms.ModelForm):
    number = forms.IntegerField(
        label="From chapter", min_value=1, required=False, help_text="Leave it empty if it holds from the start."
    )

    class Meta:
        model = CodexDetail
        fields = ["attribute", "value", "number", "quote"]
        help_texts = {"quote": "Optional: the words of that chapter that show it."}


def _build_chapter_context(request: PageRequest, story: Story) -> dict[str, Any]:
    chapters = story.chapters.filter_published().only("story", "number", "title")
    return {"chapters": chapters, "number": parse_number(request.GET, "chapter")}


def codex_page(request: PageRequest, story_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    context, kind = _build_chapter_context(request, story), request.GET.get("kind", "")
    states = [state for state in load_codex(story, context["number"]) if kind in ("", state.entry.kind)]
    estimate = estimate_codex_cost(story)
    return render_story_page(
        request,
        "codex",
        story,
        **context,
        kind=kind,
        kinds=CodexKind.choices,
        page=Paginator(states, 60).get_page(request.GET.get("page")),
        unread_count=estimate["chapters"],
        estimate=describe_estimate(estimate),
    )


def entry_page(request: PageRequest, story_id: int, entry_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    entry, context = get_object_or_404(story.codex, pk=entry_id), _build_chapter_context(request, story)
    number = context["number"]
    states = load_codex(story, number, entry_ids=[entry.pk])
    history = [
        detail for detail in entry.details.in_reading_order() if number is None or (detail.number or 0) <= number
    ]
    return render_story_page(
        request,
        "codex_entry",
        story,
        **context,
        entry=entry,
        details=states[0].details if states else [],
        history=history,
        page=Paginator(find_mentions(story, [entry.name, *entry.aliases], number), 30).get_page(
            request.GET.get("page")
        ),
    )


@lock_account_on_post
def edit_entry(request: PageRequest, story_id: int, entry_id: int | None = None) -> HttpResponse:
    story = get_story(request, story_id)
    entry = get_object_or_404(story.codex, pk=entry_id) if entry_id else CodexEntry(story=story)
    form = build_edit_form(request, CodexEntryForm, entry)
    if submit_form(form, actions.save_entry, entry):
        return redirect(entry)
    detail_count = entry.details.filter(is_removed=False).count() if entry_id else 0
    return render_story_page(
        request,
        "codex_form",
        story,
        form=form,
        entry=entry,
        heading=entry.name if entry_id else "A new entry",
        cancel_url=entry.get_absolute_url() if entry_id else reverse("story_codex", args=[story_id]),
        delete_url=entry_id and reverse("story_delete_codex_entry", args=[story_id, entry_id]),
        confirmation=f"Remove {entry.name} with its {detail_count} detail{'' if detail_count == 1 else 's'}? "
        "Reading a chapter again can bring it back.",
        merge_targets=entry_id and story.codex.exclude(pk=entry_id).order_by("name").only("story", "name"),
    )


@require_POST
def delete_entry(request: PageRequest, story_id: int, entry_id: int) -> HttpResponse:
    actions.delete_entry(get_object_or_404(get_story(request, story_id).codex, pk=entry_id))
    return redirect("story_codex", story_id)


@require_POST
def merge_entry(request: PageRequest, story_id: int, entry_id: int) -> HttpResponse:
    entries = get_story(request, story_id).codex
    entry, target = (get_object_or_404(entries, pk=pk) for pk in (entry_id, parse_number(request.POST, "into")))
    actions.merge_entries(entry, target)
    messages.success(request, f"{entry.name} is now another name for {target.name}.")
    return redirect(target)


def _get_detail(story: Story, detail_id: int | None) -> CodexDetail:
    return get_object_or_404(CodexDetail.objects.filter(entry__story=story).in_reading_order(), pk=detail_id)


@lock_account_on_post
def edit_detail(
    request: PageRequest, story_id: int, entry_id: int | None = None, detail_id: int | None = None
) -> HttpResponse:
    story = get_story(request, story_id)
    detail = (
        CodexDetail(entry=get_object_or_404(story.codex, pk=entry_id)) if entry_id else _get_detail(story, detail_id)
    )
    initial = {name: getattr(detail, name, None) for name in CodexDetailForm.base_fields}
    form = CodexDetailForm(request.POST or None, initial=initial)
    if detail_id:
        attach_revision(form, detail)
    if submit_form(form, lambda number, **fields: actions.save_detail(detail, chapter=number, **fields)):
        return redirect(detail.entry)
    return render_story_page(
        request,
        "codex_form",
        story,
        form=form,
        heading=f"{'A detail' if detail_id else 'A new detail'} of {detail.entry.name}",
        cancel_url=detail.entry.get_absolute_url(),
        delete_url=detail_id and reverse("story_delete_detail", args=[story_id, detail_id]),
        confirmation="Remove this detail from the codex? The chapter's text stays as it is.",
    )


@require_POST
def delete_detail(request: PageRequest, story_id: int, detail_id: int) -> HttpResponse:
    actions.delete_detail(detail := _get_detail(get_story(request, story_id), detail_id))
    return redirect(detail.entry)


@require_POST
def build_codex(request: PageRequest, story_id: int) -> HttpResponse:
    actions.build_missing_codex(story := get_story(request, story_id))
    return redirect(story)
