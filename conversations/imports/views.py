from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Max, Min
from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError

from ..models import Conversation
from .actions.undo import undo_import
from .actions.uploads import cancel_import, start_import
from .chat_files import build_chat_file_response
from .models import Import


def imports_page(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        jobs = Import.objects.for_user(request.user).order_by("-id")
        page = Paginator(jobs, 30).get_page(request.GET.get("page"))
        context = {"page": page, "has_active_import": any(job.active for job in page)}
        return render(request, "imports/imports.html", context)
    if not (files := request.FILES.getlist("file")):
        raise ApplicationError("Choose a file first.", code="file_required")
    new_jobs = []
    for file in files:
        try:
            new_jobs.append(start_import(request.user, file))
        except ApplicationError as error:
            messages.error(request, f"{file.name}: {error}")
    url = new_jobs[0].get_absolute_url() if len(new_jobs) == 1 else request.path
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


@require_GET
def report_page(request: PageRequest, pk: int) -> HttpResponse:
    if request.htmx and not Import.objects.for_user(request.user).filter(pk=pk).exists():
        messages.success(request, "The import is undone.")
        return HttpResponseClientRedirect("/imports")
    job = _get_import(request, pk)
    if request.htmx and not job.active:
        # Reload the whole page, so that the sidebar lists the new chats.
        return HttpResponseClientRefresh()
    chats = {} if job.active else job.chats.aggregate(first=Min("conversation"), last=Max("conversation"))
    # The page suggests asking the assistant only if it can recall these chats, which excludes role-play.
    for_assistant = job.chats.filter(conversation__isnull=False, conversation__members=None).exists()
    context = {"job": job, "chats": chats, "for_assistant": for_assistant}
    return render(request, "imports/report.html" + "#report" * bool(request.htmx), context)


@require_POST
def cancel_import_view(request: PageRequest, pk: int) -> HttpResponse:
    return redirect(cancel_import(_get_import(request, pk)))


@require_POST
def undo_import_view(request: PageRequest, pk: int) -> HttpResponse:
    if not undo_import(job := _get_import(request, pk)):
        return redirect(job)
    messages.success(request, "The import is undone.")
    return redirect("imports")


@require_GET
def export_chat(request: PageRequest, pk: int, kind: str) -> FileResponse:
    return build_chat_file_response(get_object_or_404(Conversation.objects.for_user(request.user), pk=pk), kind)


def _get_import(request: PageRequest, pk: int) -> Import:
    return get_object_or_404(Import.objects.for_user(request.user), pk=pk)
