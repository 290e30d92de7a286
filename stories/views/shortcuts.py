"""Object lookups, form handling and rendering shared by the story pages."""

from typing import Any

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render

from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError, NotFoundError
from memoryproject.core.revisions import attach_revision, parse_row_id

from ..forms.story import NumberForm
from ..models import Chapter, Story
from .form_revisions import ChapterRevisions


def get_story(request: PageRequest, story_id: int) -> Story:
    return get_object_or_404(Story.objects.for_user(request.user), pk=story_id)


def get_chapter(request: PageRequest, story_id: int, number: int, **filters: Any) -> Chapter:
    story = get_story(request, story_id)
    return find_posted_chapter(request, story, **filters) or get_object_or_404(story.chapters, number=number, **filters)


def find_posted_chapter(request: PageRequest, story: Story, **filters: Any) -> Chapter | None:
    """Return the chapter whose id the form posted, if any. The URL's number may since refer to another chapter."""
    if not (chapter_id := parse_row_id(request.POST, Chapter)):
        return None
    if not (chapter := story.chapters.filter(pk=chapter_id, **filters).first()):
        raise NotFoundError("This chapter was deleted, or merged into another, after the page was loaded.")
    return chapter


def parse_number(values: QueryDict, name: str) -> int | None:
    form = NumberForm({"number": values.get(name)})
    return form.cleaned_data["number"] if form.is_valid() else None


def render_story_page(request: PageRequest, template_name: str, story: Story, **context: Any) -> HttpResponse:
    context |= {"story": story, "chapter_revisions": ChapterRevisions(story)}
    return render(request, f"stories/{template_name}.html", context)


def build_edit_form(request: PageRequest, form_class: type[forms.ModelForm], instance: Any) -> forms.ModelForm:
    # Pass `initial`, not `instance`, so that validation does not modify the object before the action runs.
    form = form_class(request.POST or None, initial=forms.model_to_dict(instance, form_class._meta.fields))
    if instance.pk:
        attach_revision(form, instance)
    return form


def submit_form(form: forms.BaseForm, action: Any, *args: Any) -> bool:
    """Call `action` with the data of a valid `form`, and return whether it succeeded.

    An application error is added to the form, so that the page keeps the user's input.
    """
    if not form.is_valid():
        return False
    try:
        action(*args, **form.cleaned_data)
    except ApplicationError as error:
        form.add_error(None, str(error))
    return not form.errors
