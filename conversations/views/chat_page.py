"""The chat page, its pagination, and the Show prompt page."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render

from memoryproject.accounts.http import PageRequest
from memoryproject.llm.providers import preload_provider
from memoryproject.llm.routing import resolve_model

from ..actions.members import is_role_play
from ..actions.prompt_preview import preview_prompt
from ..model_choice import list_model_choices
from ..models import Conversation
from ..projects.requests import get_page_project
from ..prompt.chat_context import ChatContext
from ..prompt.sections import HISTORY_KIND
from .lookups import get_chat_or_404, get_integer_parameter, get_message_or_404

PAGE_SIZE = 30


def new_chat(request: PageRequest) -> HttpResponse:
    return render(
        request, "conversations/chat.html", build_frame_context(None) | {"project": get_page_project(request)}
    )


def chat_detail(request: PageRequest, pk: int) -> HttpResponse:
    """Show the newest messages, or those around the position in the `at` parameter."""
    conversation, position = get_chat_or_404(request, pk), get_integer_parameter(request, "at")
    context = _load_page_before(conversation, position)
    if position is not None:
        next_page = _load_page_after(conversation, position - 1)
        context["message_list"] += next_page["message_list"]
        context["after_cursor"] = next_page["after_cursor"]
        context["linked_message"] = next(iter(next_page["message_list"]), None)
    return render(request, "conversations/chat.html", build_frame_context(conversation) | context)


def message_page(request: PageRequest, pk: int) -> HttpResponse:
    conversation = get_chat_or_404(request, pk)
    before, after = get_integer_parameter(request, "before"), get_integer_parameter(request, "after")
    context = _load_page_before(conversation, before) if after is None else _load_page_after(conversation, after)
    return render(request, "conversations/log.html", {"conversation": conversation, **context})


def build_frame_context(conversation: Conversation | None) -> dict[str, Any]:
    """Return the template context for the chat page's header and composer."""
    members = list(conversation.members.select_related("character")) if conversation else []
    chat_context = ChatContext.load(conversation) if conversation else None
    default_model = chat_context.resolve_default_model() if chat_context else resolve_model("chat")
    model = chat_context.model if chat_context and chat_context.conversation.model else default_model
    preload_provider(model.server)
    return {
        "conversation": conversation,
        "project": conversation and conversation.project,
        "members": members,
        "needs_member": conversation is not None and not members and is_role_play(conversation),
        "persona": chat_context and chat_context.persona,
        "model": model,
        "model_choices": list_model_choices(default_model),
        "memory_enabled": settings.MEMORY_ENABLED,
    }


def _load_page_before(conversation: Conversation, position: int | None) -> dict[str, Any]:
    messages = conversation.messages.with_versions().order_by("-position")
    rows = list((messages if position is None else messages.filter(position__lt=position))[: PAGE_SIZE + 1])
    cursor = rows[PAGE_SIZE - 1] if len(rows) > PAGE_SIZE else None
    return {"message_list": rows[:PAGE_SIZE][::-1], "before_cursor": cursor}


def _load_page_after(conversation: Conversation, position: int) -> dict[str, Any]:
    messages = conversation.messages.with_versions().order_by("position")
    rows = list(messages.filter(position__gt=position)[: PAGE_SIZE + 1])
    return {"message_list": rows[:PAGE_SIZE], "after_cursor": rows[PAGE_SIZE - 1] if len(rows) > PAGE_SIZE else None}


def prompt_preview(request: PageRequest, pk: int, for_message: bool) -> HttpResponse:
    """Show the prompt of a reply. `pk` is the id of that message if `for_message`, and otherwise of a conversation."""
    message = get_message_or_404(request, pk) if for_message else None
    conversation = message.conversation if message else get_chat_or_404(request, pk)
    context = {"conversation": conversation, "message": message, "prompt": preview_prompt(conversation, message)}
    preset = ChatContext.load(conversation).preset
    return render(request, "conversations/prompt.html", {**context, "preset": preset, "history_kind": HISTORY_KIND})
