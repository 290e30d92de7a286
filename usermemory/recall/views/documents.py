from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Prefetch
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from conversations.models import Conversation
from conversations.projects.requests import get_page_project
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.files import LEGACY_ENCODINGS, UnknownEncodingError
from usermemory.service import MemoryService, OwnerMemoryService

from ..actions import upload_document


@require_http_methods(["GET", "POST"])
def document_list(request: PageRequest) -> HttpResponse:
    """List the documents of the account, `?project=` or `?conversation=`. A POST uploads more."""
    chat, project = _get_chat(request), get_page_project(request)
    if request.method == "POST":
        return _upload_files(request, chat)
    documents = MemoryService(request.user, chat.project if chat else project).list_documents()
    documents = (documents.filter(project=project) if project else documents).with_progress().order_by("-id")
    documents = documents.prefetch_related(Prefetch("conversation", Conversation.objects.with_labels()))
    page = Paginator(documents.filter(conversation=chat) if chat else documents, 50).get_page(request.GET.get("page"))
    context = {
        "chat": chat,
        "project": project,
        "page": page,
        "indexing": any(document.indexing for document in page),  # type: ignore[attr-defined]
        "encodings": LEGACY_ENCODINGS if "ask" in request.GET else None,
    }
    return render(request, "recall/documents.html", context)


def _upload_files(request: PageRequest, chat: Conversation | None) -> HttpResponse:
    encoding = request.POST.get("encoding", "")
    if encoding not in LEGACY_ENCODINGS:
        encoding = ""
    query = {}
    for file in request.FILES.getlist("file"):
        try:
            document = upload_document(request.user, file, chat, encoding, get_page_project(request))
            messages.success(request, f"Added “{document.name}”.")
        except UnknownEncodingError as error:
            messages.error(request, f"{error} Or choose its encoding, and add it again.")
            query["ask"] = "encoding"
        except ApplicationError as error:
            messages.error(request, str(error))
    return _redirect_to_list(request, **query)


@require_GET
def document_detail(request: PageRequest, pk: int) -> HttpResponse:
    document = OwnerMemoryService(request.user).read_memory("document", pk)
    page = Paginator(document.pages.order_by("number"), 1).get_page(request.GET.get("page"))
    return render(request, "recall/document.html", {"document": document, "page": page})


@require_POST
def delete_document(request: PageRequest, pk: int) -> HttpResponse:
    OwnerMemoryService(request.user).forget_memory("document", pk)
    messages.success(request, "The document is deleted, with every passage of it.")
    return _redirect_to_list(request)


def _get_chat(request: PageRequest) -> Conversation | None:
    if not (pk := request.GET.get("conversation")):
        return None
    if not pk.isdecimal() or len(pk) > 18:
        raise Http404
    return get_object_or_404(Conversation.objects.for_user(request.user), pk=pk)


def _redirect_to_list(request: PageRequest, **query: str) -> HttpResponse:
    scope = {name: request.GET[name] for name in ("conversation", "project") if name in request.GET}
    return redirect(reverse("documents", query=scope | query))
