"""Searching for conversations, and for messages within one."""

from django import forms
from django.core.paginator import Paginator
from django.db.models import F, OuterRef, Subquery
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from characters.models import Character
from memoryproject.accounts.http import PageRequest
from memoryproject.core.text import sanitize_text

from ..forms import validate_form
from ..models import Conversation, Message
from .lookups import get_chat_or_404, get_integer_parameter

PAGE_SIZE, CHAT_SEARCH_PAGE_SIZE = 50, 25


class DayForm(forms.Form):
    day = forms.DateField()


def chat_list(request: PageRequest) -> HttpResponse:
    query, character_id = _get_search_query(request), get_integer_parameter(request, "character")
    characters = Character.objects.for_user(request.user).only("name")
    character = get_object_or_404(characters, pk=character_id) if character_id else None
    chats = Conversation.objects.exclude_end_users(request.user).filter_by_search(request.user, query, character_id)
    chats = (
        chats.with_labels()
        .with_member_summaries()
        .annotate(project_name=F("project__name"))
        .order_by("-updated_at", "-id")
    )
    if query:
        matches = Message.objects.filter(conversation=OuterRef("pk")).containing_text(query).order_by("-position")
        chats = chats.annotate(matching_text=Subquery(matches.values("current__content")[:1]))
    page = Paginator(chats, CHAT_SEARCH_PAGE_SIZE if query else PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "conversations/chats.html", {"page": page, "query": query, "character": character})


def search_chat(request: PageRequest, pk: int) -> HttpResponse:
    """List the messages that contain `q`, or redirect to the first message on or after `day`."""
    conversation, query = get_chat_or_404(request, pk), _get_search_query(request)
    if "day" in request.GET:
        messages = conversation.messages.filter(created_at__date__gte=validate_form(DayForm(request.GET))["day"])
        return redirect(messages.order_by("position").first() or conversation)
    context: dict[str, object] = {"conversation": conversation, "query": query}
    if query:
        matches = conversation.messages.containing_text(query).select_related("current").order_by("-position")
        context["page"] = Paginator(matches, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "conversations/search.html", context)


def _get_search_query(request: PageRequest) -> str:
    return sanitize_text(request.GET.get("q", "")).strip()
