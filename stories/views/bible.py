"""Pages for the bible, the cast and the outline."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Coalesce
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest

from ..actions import cast, stories, structure
from ..forms.story import BibleForm, CastMemberForm, PlanForm, WritingSettingsForm
from ..models import CastMember, Story
from .form_revisions import check_chapter_revision
from .shortcuts import build_edit_form, get_chapter, get_story, parse_number, render_story_page, submit_form


def bible_page(request: PageRequest, story_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    summary = Coalesce(KeyTextTransform("summary", "ledger__corrections"), KeyTextTransform("summary", "ledger__data"))
    outline = story.chapters.without_text().annotate(summary=summary)
    written_count = sum(chapter.published for chapter in outline)
    return render_story_page(
        request, "bible", story, cast=story.cast.all(), outline=outline, written_count=written_count
    )


def _handle_form(
    request: PageRequest, story: Story, form: forms.BaseForm, action: Any, instance: Any, **context: Any
) -> HttpResponse:
    if submit_form(form, action, instance):
        messages.success(request, "Saved.")
        return redirect(reverse("story_bible", args=[story.pk], fragment=context.get("anchor")))
    return render_story_page(
        request, "form", story, form=form, cancel_url=reverse("story_bible", args=[story.pk]), **context
    )


@lock_account_on_post
def edit_bible(request: PageRequest, story_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    form = build_edit_form(request, BibleForm, story)
    return _handle_form(request, story, form, stories.update_story, story, heading="The bible")


@lock_account_on_post
def edit_writing(request: PageRequest, story_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    form = build_edit_form(request, WritingSettingsForm, story)
    return _handle_form(request, story, form, stories.update_story, story, heading="How it is written")


@lock_account_on_post
def edit_member(request: PageRequest, story_id: int, member_id: int | None = None) -> HttpResponse:
    story = get_story(request, story_id)
    member = get_object_or_404(story.cast, pk=member_id) if member_id else CastMember(story=story)
    return _handle_form(
        request,
        story,
        build_edit_form(request, CastMemberForm, member),
        cast.save_member,
        member,
        heading=member.name or "A new cast member",
        delete_url=member_id and reverse("story_delete_member", args=[story_id, member_id]),
        confirmation=f"Remove {member.name} from the cast? What the ledger says of them stays.",
        member=member,
        merge_targets=member_id and story.cast.exclude(pk=member_id),
    )


@require_POST
def delete_member(request: PageRequest, story_id: int, member_id: int) -> HttpResponse:
    cast.delete_member(get_object_or_404(get_story(request, story_id).cast, pk=member_id))
    return redirect("story_bible", story_id)


@require_POST
def merge_member(request: PageRequest, story_id: int, member_id: int) -> HttpResponse:
    members = get_story(request, story_id).cast
    member, target = (get_object_or_404(members, pk=pk) for pk in (member_id, parse_number(request.POST, "into")))
    cast.merge_members(member, target)
    messages.success(request, f"{member.name} is now another name for {target.name}.")
    return redirect("story_member", story_id, target.pk)


@require_POST
def talk_to_member(request: PageRequest, story_id: int, member_id: int) -> HttpResponse:
    member = get_object_or_404(get_story(request, story_id).cast, pk=member_id)
    conversation = cast.start_member_chat(member, parse_number(request.POST, "chapter") or 0)
    messages.success(request, f"Ask {member.name} anything. You will find them again under Characters.")
    return redirect(conversation)


def add_plan(request: PageRequest, story_id: int) -> HttpResponse:
    story = get_story(request, story_id)
    return _handle_form(
        request, story, PlanForm(request.POST or None), stories.add_plan, story, heading="One more chapter"
    )


@lock_account_on_post
def edit_plan(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number)
    number = chapter.number
    return _handle_form(
        request,
        chapter.story,
        build_edit_form(request, PlanForm, chapter),
        stories.update_plan,
        chapter,
        chapter=chapter,
        anchor=f"plan-{number}",
        heading=f"The plan for chapter {number}",
        delete_url=not chapter.published and reverse("story_delete_plan", args=[story_id, number]),
        confirmation=f"Remove chapter {number} from the outline, with any draft of it? Later chapters move up.",
    )


@require_POST
@lock_account_on_post
def delete_plan(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number)
    check_chapter_revision(request, chapter, "delete-plan")
    stories.delete_plan(chapter)
    return redirect("story_bible", story_id)


@require_POST
@lock_account_on_post
def move_plan(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number)
    check_chapter_revision(request, chapter, "move-plan")
    structure.move_plan(chapter, parse_number(request.POST, "to") or 0)
    return redirect(reverse("story_bible", args=[story_id], fragment=f"plan-{chapter.number}"))
