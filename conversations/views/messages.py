"""Views of one message. Most return the rendered message, which htmx swaps into the chat page."""

from django import forms
from django.contrib import messages as flash_messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.revisions import check_revision, compute_revision

from ..actions import chats, messages, replies, versions
from ..actions.deletion_preview import preview_deletion
from ..forms import TextForm, parse_deletion_options, validate_form
from ..models import Message
from ..remembered import forget_remembered_memory, group_remembered
from .chats import trigger_title_refresh
from .lookups import get_integer_parameter, get_message_or_404


class VersionForm(forms.Form):
    version = forms.IntegerField()


def message_detail(request: PageRequest, pk: int) -> HttpResponse:
    message = get_message_or_404(request, pk)
    if request.htmx:
        return _render_message(request, message, typeset="typeset" in request.GET)
    return redirect(f"{message.conversation.get_absolute_url()}?at={message.position}")


@lock_account_on_post
def edit_message(request: PageRequest, pk: int) -> HttpResponse:
    message = get_message_or_404(request, pk)
    revision = compute_revision(message, message.displayed_version.pk, message.displayed_version.content)
    if request.method != "POST":
        return _render_message(request, message, mode="editing", reply=_find_final_reply(message), revision=revision)
    check_revision(request.POST, revision)
    response = _render_change(request, messages.edit_message(message, validate_form(TextForm(request.POST))["content"]))
    if "regenerate" in request.POST and (reply := _find_final_reply(message)):
        trigger_client_event(response, "regenerate", {"url": reverse("regenerate", args=[reply.pk])})
    return response


def _find_final_reply(message: Message) -> Message | None:
    """Return the reply to the user's `message` if those two are the conversation's last messages."""
    tail = list(message.filter_self_and_later().order_by("position")[:3])
    return tail[1] if [row.role for row in tail] == [Message.Role.USER, Message.Role.ASSISTANT] else None


@require_POST
def select_version(request: PageRequest, pk: int) -> HttpResponse:
    message = get_message_or_404(request, pk)
    return _render_change(
        request, messages.select_version(message, validate_form(VersionForm(request.POST))["version"])
    )


@require_POST
def hide_message(request: PageRequest, pk: int, hidden: bool) -> HttpResponse:
    return _render_change(request, messages.hide_message(get_message_or_404(request, pk), hidden))


@require_POST
def forget_message(request: PageRequest, pk: int) -> HttpResponse:
    messages.forget_message(get_message_or_404(request, pk))
    return _render_change(request, get_message_or_404(request, pk))


@require_POST
def remember_message(request: PageRequest, pk: int) -> HttpResponse:
    return _render_change(request, messages.remember_message(get_message_or_404(request, pk)))


@require_POST
def stop_reply(request: PageRequest, pk: int) -> HttpResponse:
    replies.stop_reply(get_message_or_404(request, pk).conversation)
    return _render_message(request, get_message_or_404(request, pk))


def delete_message(request: PageRequest, pk: int) -> HttpResponse:
    message, include_later = get_message_or_404(request, pk), "onward" in request.GET
    if "version" in request.GET:
        return _delete_version(request, message)
    targets = message.filter_self_and_later() if include_later else Message.objects.filter(pk=pk)
    if request.method != "POST":
        preview = preview_deletion(message.owner_id, targets)
        return _render_message(request, message, mode="deleting", preview=preview, later_count=targets.count() - 1)
    messages.delete_messages(message.owner_id, targets, **parse_deletion_options(request.POST))
    if include_later:
        return HttpResponseClientRedirect(message.conversation.get_absolute_url())
    return trigger_title_refresh(HttpResponse())


def _delete_version(request: PageRequest, message: Message) -> HttpResponse:
    # The parameter is an id, because after a double click or in another tab an index would select the next version.
    version = get_object_or_404(message.versions, pk=get_integer_parameter(request, "version"))
    if request.method == "POST":
        versions.delete_version(message, version, **parse_deletion_options(request.POST))
        return _render_change(request, message)
    preview = preview_deletion(message.owner_id, Message.objects.filter(pk=message.pk), version)
    return _render_message(request, message, mode="deleting", version_to_delete=version, preview=preview)


@require_POST
def fork_chat(request: PageRequest, pk: int) -> HttpResponse:
    fork = chats.fork_conversation(get_message_or_404(request, pk))
    flash_messages.success(request, "This is the fork. Chat settings lists the original.")
    return HttpResponseClientRedirect(fork.get_absolute_url())


def memory_list(request: PageRequest, pk: int) -> HttpResponse:
    message = get_message_or_404(request, pk)
    context = {"message": message, "remembered": group_remembered(message)}
    return render(request, "conversations/remembered.html", context)


@require_POST
def forget_memory(request: PageRequest, pk: int, source: str, ref: int) -> HttpResponse:
    forget_remembered_memory(get_message_or_404(request, pk), source, ref)
    return trigger_title_refresh(memory_list(request, pk))


def _render_message(request: PageRequest, message: Message, **context: object) -> HttpResponse:
    return render(request, "conversations/message.html", {"message": message, **context})


def _render_change(request: PageRequest, message: Message) -> HttpResponse:
    return trigger_title_refresh(_render_message(request, message))
