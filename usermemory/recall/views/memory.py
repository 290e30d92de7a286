from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from conversations.models import Conversation
from conversations.projects.models import Project, get_partition_id
from conversations.projects.requests import get_page_project
from memoryproject.accounts.http import PageRequest
from memoryproject.core.text import sanitize_text
from memoryproject.search import embedder
from usermemory.facts.models import Fact
from usermemory.facts.source import MIN_RELEVANCE
from usermemory.facts.states import describe_dates
from usermemory.service import MemoryService, OwnerMemoryService

from .. import actions
from ..stats import count_indexed_messages

MAX_MESSAGE_HITS, MAX_DOCUMENT_HITS, MAX_FACT_HITS = 20, 5, 8


@require_GET
def memory_page(request: PageRequest) -> HttpResponse:
    query = sanitize_text(request.GET.get("q", "")).strip()
    project = _get_isolated_project(request)
    service = MemoryService(request.user, project)
    hits = [hit.passage for hit in service.search_messages(query, MAX_MESSAGE_HITS) if hit.rank.is_relevant]
    passages = service.search_documents(query, MAX_DOCUMENT_HITS)
    chats = Conversation.objects.with_labels().in_bulk({hit.conversation_id for hit in hits})
    context = {
        "project": project,
        "query": query,
        "facts": _search_facts(service, query) if query else [],
        "hits": [(hit, chats.get(hit.conversation_id)) for hit in hits],
        "passages": [hit.passage for hit in passages if hit.rank.is_relevant],
    }
    return render(request, "recall/memory.html", context if hits else context | _build_status_context(request))


def _search_facts(service: MemoryService, query: str) -> list[tuple[Fact, list[str]]]:
    """Return the facts that are relevant to `query`, superseded ones included, each with its dates and status."""
    matches = service.search_facts(query, MAX_FACT_HITS, include_hidden=True)
    redundant_origins = {origin for match in matches for origin in (*match.fact.repeats, *match.fact.corrects)}
    facts = {match.fact.origin: match.fact for match in matches if match.relevance >= MIN_RELEVANCE}
    states = service.resolve_fact_states(fact for origin, fact in facts.items() if origin not in redundant_origins)
    return [(state.fact, describe_dates(state, timezone.localdate())) for state in states]


@require_GET
def index_status(request: PageRequest) -> HttpResponse:
    return render(request, "recall/status.html", _build_status_context(request))


def _get_isolated_project(request: PageRequest) -> Project | None:
    """A shared project has no memory page of its own, because its memory is the account's."""
    project = get_page_project(request)
    return project if project and project.is_isolated else None


def _build_status_context(request: PageRequest) -> dict[str, object]:
    project = _get_isolated_project(request)
    return {
        "project": project,
        "counts": count_indexed_messages(request.user, get_partition_id(project)),
        "memory_enabled": settings.MEMORY_ENABLED,
        "awaits_embedder": bool(settings.RECALL_EMBEDDER) and not embedder.is_ready(),
    }


@require_POST
def forget_message(request: PageRequest, pk: int) -> HttpResponse:
    OwnerMemoryService(request.user).forget_memory("message", pk)
    return render(request, "recall/forgotten.html")


@require_POST
def forget_passage(request: PageRequest, pk: int) -> HttpResponse:
    OwnerMemoryService(request.user).forget_memory("passage", pk)
    return render(request, "recall/forgotten.html")


@require_POST
def clear_recall(request: PageRequest) -> HttpResponse:
    project = get_page_project(request)
    actions.clear_recall(request.user, project)
    messages.success(request, "Every message so far is forgotten. Your chats are still there to read.")
    return redirect(project or "memory")
