from django import forms
from django.contrib import messages as flash_messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET

from characters.models import Character
from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.revisions import attach_revision
from memoryproject.core.text import sanitize_text

from ..models import Conversation
from . import actions
from .models import Project

PAGE_SIZE, END_USER_COUNT = 50, 20


class ProjectForm(forms.ModelForm):
    class Meta:
        model = Project
        fields = ["name", "instructions", "memory"]
        widgets = {"instructions": forms.Textarea({"rows": 6}), "memory": forms.RadioSelect}
        help_texts = {"memory": "An isolated project neither reads nor changes your profile."}


@require_GET
def project_list(request: PageRequest) -> HttpResponse:
    """List the owner's projects by name, and the newest end users or the one whose id is `user_id`."""
    projects, user_id = Project.objects.for_user(request.user), sanitize_text(request.GET.get("user_id", ""))
    end_users = projects.filter(end_user=user_id) if user_id else projects.exclude(end_user="").order_by("-pk")
    context = {
        "page": Paginator(Project.objects.list_named(request.user), PAGE_SIZE).get_page(request.GET.get("page")),
        "end_users": list(end_users[:END_USER_COUNT]),
        "user_id": user_id,
    }
    return render(request, "projects/projects.html", context)


@require_GET
def project_detail(request: PageRequest, pk: int) -> HttpResponse:
    project = _get_project(request, pk)
    chats = Conversation.objects.filter(project=project).with_labels().with_member_summaries()
    context = {
        "project": project,
        "page": Paginator(chats.order_by("-updated_at", "-id"), PAGE_SIZE).get_page(request.GET.get("page")),
        "characters": Character.objects.for_user(request.user).only("name").order_by("name"),
    }
    return render(request, "projects/project.html", context)


@lock_account_on_post
def edit_project(request: PageRequest, pk: int | None = None) -> HttpResponse:
    project = None if pk is None else _get_project(request, pk)
    form = ProjectForm(request.POST or None, instance=project)
    if project and project.end_user:
        del form.fields["memory"]
    attach_revision(form, form.instance)
    if form.is_valid():
        try:
            if project:
                return redirect(actions.change_project(project, **form.cleaned_data))
            return redirect(actions.create_project(request.user, **form.cleaned_data))
        except ApplicationError as error:
            form.add_error(None, str(error))
    return render(request, "projects/edit.html", {"project": project, "form": form})


def delete_project(request: PageRequest, pk: int) -> HttpResponse:
    project = _get_project(request, pk)
    if request.method == "POST":
        actions.delete_project(project)
        flash_messages.success(request, "The project is deleted, with everything remembered from it.")
        return redirect("projects")
    return render(request, "projects/delete.html", {"project": project, "counts": actions.count_project_rows(project)})


def _get_project(request: PageRequest, pk: int) -> Project:
    return get_object_or_404(Project.objects.for_user(request.user), pk=pk)
