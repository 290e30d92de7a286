from collections.abc import Iterable
from typing import Any

from django.core.paginator import Paginator
from django.db.models import CharField, Count, F, Func
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from characters.models import Character
from conversations.forms import validate_form
from conversations.models import Conversation
from conversations.projects.requests import get_page_project
from conversations.witnesses import ASSISTANT_WITNESS
from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.revisions import attach_revision, check_revision
from usermemory.service import MemoryService, OwnerMemoryService

from . import actions
from .forms import FactForm, FilterForm, NewFactForm
from .models import Fact
from .states import describe_dates

MAX_TAGS = 60
# By the memory mode of the fact's chat.
SCOPE_LABELS = {"off": "not in use: its chat is hidden from memory", "chat": "used in its own chat only"}


def fact_list(request: PageRequest) -> HttpResponse:
    project = get_page_project(request)
    memory = MemoryService(request.user, project)
    form = NewFactForm(request.user, request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            memory.save_fact(**form.cleaned_data)
            return redirect(reverse("facts", query={"project": project.pk} if project else None))
        except ApplicationError as error:
            form.add_error("valid_until" if error.code == "invalid_date_range" else "content", str(error))
    filters, names = validate_form(FilterForm(request.GET)), _get_witness_names(request)
    results = memory.filter_facts(**filters)
    page = Paginator(results.order_by("-pinned", "-said_at", "-pk"), 50).get_page(request.GET.get("page"))
    tags = memory.list_facts(include_hidden=True).values(
        tag=Func(F("tags"), function="unnest", output_field=CharField())
    )
    common_tags = {row["tag"] for row in tags.annotate(uses=Count("pk")).order_by("-uses")[:MAX_TAGS]}
    context = {
        "project": project,
        "page": page,
        "facts": _build_rows(memory, page, names),
        "form": form,
        "filters": filters,
        "names": names,
        "types": Fact.Type.choices,
        "tags": sorted(common_tags | {filters["tag"]} - {""}),
        "hidden_count": len(memory.hidden_fact_ids),
    }
    return render(request, "facts/facts.html", context)


@require_GET
def fact_detail(request: PageRequest, pk: int) -> HttpResponse:
    return _render_fact(request, _get_fact(request, pk))


@lock_account_on_post
def edit_fact(request: PageRequest, pk: int) -> HttpResponse:
    fact = _get_fact(request, pk)
    editor = FactForm(instance=fact, auto_id=f"fact-{pk}-%s")
    revision = attach_revision(editor, fact)
    if request.method != "POST":
        return _render_fact(request, fact, editor)
    check_revision(request.POST, revision)
    return _render_fact(request, actions.update_fact(fact, **validate_form(FactForm(request.POST))))


@require_POST
def pin_fact(request: PageRequest, pk: int, pinned: bool) -> HttpResponse:
    return _render_fact(request, actions.update_fact(_get_fact(request, pk), pinned=pinned))


@require_POST
def close_plan(request: PageRequest, pk: int, closed: bool) -> HttpResponse:
    return _render_fact(request, actions.set_plan_closed(_get_fact(request, pk), closed))


@require_POST
def forget_fact(request: PageRequest, pk: int) -> HttpResponse:
    OwnerMemoryService(request.user).forget_memory("fact", pk)
    return render(request, "recall/forgotten.html")


def _get_fact(request: PageRequest, pk: int) -> Fact:
    return OwnerMemoryService(request.user).read_memory("fact", pk)


def _get_witness_names(request: PageRequest) -> dict[int, str]:
    characters = Character.objects.for_user(request.user).order_by("name")
    return {ASSISTANT_WITNESS: "the assistant"} | dict(characters.values_list("pk", "name"))


def _build_rows(memory: MemoryService, facts: Iterable[Fact], names: dict[int, str]) -> list[dict[str, Any]]:
    facts = list(facts)
    chat_ids = {fact.conversation_id or 0 for fact in facts}
    chats = Conversation.objects.filter(pk__in=chat_ids).only("remembers", "isolated")
    scopes = {chat.pk: SCOPE_LABELS.get(chat.memory) for chat in chats}
    return [
        {
            "fact": state.fact,
            "state": state,
            "dates": describe_dates(state, timezone.localdate(timezone=state.zone)),
            "known_to": [names[pk] for pk in state.fact.witnesses if pk in names],
            "hidden": state.fact.pk in memory.hidden_fact_ids,
            "scope": scopes.get(state.fact.conversation_id or 0),
        }
        for state in memory.resolve_fact_states(facts)
    ]


def _render_fact(request: PageRequest, fact: Fact, editor: FactForm | None = None) -> HttpResponse:
    [row] = _build_rows(MemoryService(request.user, fact.project), [fact], _get_witness_names(request))
    return render(request, "facts/row.html" if request.htmx else "facts/fact.html", {"row": row, "editor": editor})
