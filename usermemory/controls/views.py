from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import Exists, OuterRef
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from conversations.forms import validate_form
from conversations.models import Conversation
from conversations.views.lookups import get_message_or_404
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from usermemory.facts.requests import is_off_record_request, is_remember_secret_request
from usermemory.facts.turns import filter_unlearned
from usermemory.learning import scheduling
from usermemory.profile.models import Change

from . import actions
from .api import ChatChoiceSerializer
from .matches import find_matches
from .previews import describe_losses
from .selection import select_messages
from .status import get_learning_status

MAX_LISTED_CHATS = 50


class MemoryChoiceForm(forms.Form):
    kind = forms.SlugField(max_length=50)
    id = forms.IntegerField(min_value=0, max_value=2**63 - 1)


@require_GET
def memory_controls(request: PageRequest) -> HttpResponse:
    context = {"work": get_learning_status(request.user), "memory_enabled": settings.MEMORY_ENABLED}
    return render(request, "controls/work.html" if request.htmx else "controls/controls.html", context)


@require_POST
def pause_learning(request: PageRequest, paused: bool) -> HttpResponse:
    actions.pause_learning(request.user, paused)
    return redirect("memory_controls")


@require_POST
def retry_learning(request: PageRequest) -> HttpResponse:
    scheduling.retry_failed_jobs(request.user.pk)
    return redirect("memory_controls")


def learn_from_history(request: PageRequest) -> HttpResponse:
    """Estimate or start learning. GET and POST share the query string, so both apply to the same chats."""
    selected_messages = select_messages(request.user, **_parse_chat_selection(request.GET))
    if request.method == "POST":
        actions.learn_from_history(request.user, selected_messages)
        return redirect("memory_controls")
    unlearned_messages = filter_unlearned(selected_messages).filter(conversation=OuterRef("pk"))
    chats = Conversation.objects.exclude_end_users(request.user).filter(Exists(unlearned_messages))
    context = {
        "estimate": actions.estimate_learning(request.user, selected_messages),
        "chats": chats.with_labels().order_by("-updated_at")[:MAX_LISTED_CHATS],
    }
    return render(request, "controls/learn.html", context)


def _parse_chat_selection(query: QueryDict) -> dict:
    values = {"conversations": query.getlist("conversation"), "first": query.get("first"), "last": query.get("last")}
    serializer = ChatChoiceSerializer(data={name: value for name, value in values.items() if value})
    if not serializer.is_valid():
        raise ApplicationError(
            "This link does not name chats by their ids. Open Memory, Controls instead.", code="validation_failed"
        )
    return serializer.validated_data


@require_POST
def stop_learning(request: PageRequest) -> HttpResponse:
    actions.stop_learning_history(request.user)
    return redirect("memory_controls")


@require_POST
def forget_everything(request: PageRequest) -> HttpResponse:
    actions.forget_everything(request.user, Change.Trigger.MANUAL)
    messages.success(request, "Everything is forgotten. Your chats are still there to read.")
    return redirect("memory_controls")


def forget_matches(request: PageRequest, pk: int) -> HttpResponse:
    message = get_message_or_404(request, pk)
    if request.method == "POST":
        selection = validate_form(MemoryChoiceForm(request.POST))
        actions.forget_match(message, selection["kind"], selection["id"], Change.Trigger.MANUAL)
        return render(request, "recall/forgotten.html")
    text = message.current.content
    context = {
        "message": message,
        "matches": find_matches(message),
        "secret": is_remember_secret_request(text),
        "off_record": is_off_record_request(text),
    }
    return render(request, "controls/matches.html", context)


@require_GET
def preview_forgetting(request: PageRequest) -> HttpResponse:
    selection = validate_form(MemoryChoiceForm(request.GET))
    losses = describe_losses(request.user, selection["kind"], selection["id"])
    return HttpResponse(losses, content_type="text/plain; charset=utf-8")
