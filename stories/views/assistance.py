"""Pages that wait for a model: Ask the book, and the continuity check."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.llm.routing import resolve_model

from ..continuity.checking import check_chapter, dismiss_flag
from ..continuity.models import ContinuityFlag
from ..recall.questions import ask_book
from .shortcuts import get_chapter, get_story, render_story_page


class QuestionForm(forms.Form):
    question = forms.CharField()
    chapter = forms.IntegerField(min_value=1, required=False)


def ask_page(request: PageRequest, story_id: int) -> HttpResponse:
    story, context = get_story(request, story_id), {}
    if request.method == "POST":
        if not (form := QuestionForm(request.POST)).is_valid():
            raise ApplicationError("Type a question first.", code="validation_failed")
        context = ask_book(story, **form.cleaned_data)
        if request.htmx:
            return render(request, "stories/ask.html#answer", context)
    chapters = story.chapters.filter_published().only("story", "number", "title").reverse()
    return render_story_page(request, "ask", story, chapters=chapters, model=resolve_model("review"), **context)


@require_POST
def check_continuity(request: PageRequest, story_id: int, number: int) -> HttpResponse:
    chapter = get_chapter(request, story_id, number, published=True)
    flag_count = len(check_chapter(chapter))
    messages.success(request, f"The continuity check flagged {flag_count or 'no'} sentence{pluralize(flag_count)}.")
    return HttpResponseClientRefresh() if request.htmx else redirect(chapter)


@require_POST
def delete_flag(request: PageRequest, story_id: int, flag_id: int) -> HttpResponse:
    flag = get_object_or_404(ContinuityFlag, chapter__story=get_story(request, story_id), pk=flag_id)
    dismiss_flag(flag)
    return redirect(flag.chapter)
