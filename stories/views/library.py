"""Pages for listing, creating, importing, exporting and deleting stories."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.files import UnknownEncodingError

from .. import queries
from ..actions import stories
from ..forms.story import ManuscriptForm, NewStoryForm
from ..manuscripts.export import build_export_response
from ..models import Story
from .shortcuts import get_story


def library_page(request: PageRequest) -> HttpResponse:
    queryset = queries.annotate_progress(Story.objects.for_user(request.user)).defer("set_aside")
    queryset = queryset.annotate(words=Sum("chapters__words")).order_by("-id")
    return render(request, "stories/library.html", {"page": Paginator(queryset, 48).get_page(request.GET.get("page"))})


def create_story(request: PageRequest) -> HttpResponse:
    form = NewStoryForm(request.POST or None)
    if form.is_valid():
        try:
            return redirect(stories.create_story(request.user, **form.cleaned_data))
        except ApplicationError as error:
            form.add_error(None, str(error))
    return render(request, "stories/new.html", {"form": form})


@require_POST
def import_story(request: PageRequest) -> HttpResponse:
    form = ManuscriptForm(request.POST, request.FILES)
    try:
        if not form.is_valid():
            raise ApplicationError("Choose a manuscript first.", code="file_required")
        return redirect(stories.import_story(request.user, **form.cleaned_data))
    except UnknownEncodingError as error:
        return render(request, "stories/encoding.html", {"form": form, "error": error})
    except ApplicationError as error:
        messages.error(request, str(error))
        return redirect("stories")


@require_POST
def delete_story(request: PageRequest, story_id: int) -> HttpResponse:
    stories.delete_story(get_story(request, story_id))
    messages.success(request, "The story is deleted.")
    return redirect("stories")


def export_story(request: PageRequest, story_id: int, kind: str) -> HttpResponse:
    return build_export_response(get_story(request, story_id), kind)
