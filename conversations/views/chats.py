"""Views that create, change or delete a conversation."""

from django import forms
from django.contrib import messages as flash_messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import trigger_client_event

from characters.models import Character, Persona
from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.revisions import attach_revision, check_revision, compute_revision

from ..actions import chats, members
from ..actions.deletion_preview import preview_deletion
from ..forms import CharactersForm, ChatSettingsForm, TitleForm, parse_deletion_options, validate_form
from ..model_choice import parse_model_choice
from ..projects.requests import get_page_project
from .lookups import get_chat_or_404


@require_POST
def start_chat(request: PageRequest) -> HttpResponse:
    form = CharactersForm(request.user, request.POST)
    form.fields["persona"] = forms.ModelChoiceField(Persona.objects.for_user(request.user), required=False)
    data = validate_form(form)
    conversation, _ = chats.create_conversation(
        request.user, list(data["characters"]), persona=data["persona"], project=get_page_project(request)
    )
    return redirect(conversation)


def chat_title(request: PageRequest, pk: int) -> HttpResponse:
    """Render the title, with an out-of-band swap of the sidebar's recent chats."""
    return render(
        request, "conversations/title.html", {"conversation": get_chat_or_404(request, pk), "is_refresh": True}
    )


@lock_account_on_post
def rename_chat(request: PageRequest, pk: int) -> HttpResponse:
    conversation = get_chat_or_404(request, pk)
    revision = compute_revision(conversation, conversation.title)
    if request.method != "POST":
        return render(request, "conversations/rename.html", {"conversation": conversation, "revision": revision})
    check_revision(request.POST, revision)
    chats.change_conversation(conversation, **validate_form(TitleForm(request.POST)))
    return trigger_title_refresh(HttpResponse())


def trigger_title_refresh(response: HttpResponse) -> HttpResponse:
    """Make the page fetch the title again. An automatic title is cleared when its source message changes."""
    return trigger_client_event(response, "chat-changed", {"target": "body"})


@require_POST
def set_include_memory(request: PageRequest, pk: int) -> HttpResponse:
    chats.change_conversation(get_chat_or_404(request, pk), include_memory="remembers" in request.POST)
    return HttpResponse(status=204)


@require_POST
def choose_model(request: PageRequest, pk: int) -> HttpResponse:
    chats.change_conversation(get_chat_or_404(request, pk), **parse_model_choice(request.POST.get("model", "")))
    return HttpResponse(status=204)


@lock_account_on_post
def chat_settings(request: PageRequest, pk: int) -> HttpResponse:
    conversation = get_chat_or_404(request, pk)
    form = ChatSettingsForm(request.POST or None, conversation)
    attach_revision(form, conversation)
    if form.is_valid():
        return redirect(chats.change_conversation(conversation, **form.cleaned_data))
    non_members = Character.objects.for_user(request.user).exclude(conversations=conversation)
    context = {
        "conversation": conversation,
        "form": form,
        "members": conversation.members.select_related("character"),
        "is_role_play": members.is_role_play(conversation),
        "forks": conversation.filter_forks().with_labels().order_by("-updated_at"),
        "non_members": non_members.only("name").order_by("name"),
    }
    return render(request, "conversations/settings.html", context)


@require_POST
def add_members(request: PageRequest, pk: int) -> HttpResponse:
    conversation = get_chat_or_404(request, pk)
    for character in validate_form(CharactersForm(request.user, request.POST))["characters"]:
        members.add_member(conversation, character)
    return redirect("chat_settings", pk)


@require_POST
def change_member(request: PageRequest, pk: int, character: int) -> HttpResponse:
    member = get_object_or_404(get_chat_or_404(request, pk).members, character=character)
    if "remove" in request.POST:
        members.remove_member(member)
    else:
        members.mute_member(member, "mute" in request.POST)
    return redirect("chat_settings", pk)


def delete_chat(request: PageRequest, pk: int) -> HttpResponse:
    conversation = get_chat_or_404(request, pk)
    if request.method == "POST":
        chats.delete_conversation(conversation, **parse_deletion_options(request.POST))
        flash_messages.success(request, "The chat is deleted, with everything remembered from it.")
        return redirect("chats")
    preview = preview_deletion(request.user.pk, conversation.messages.all())
    context = {"conversation": conversation, "message_count": conversation.messages.count(), "preview": preview}
    return render(request, "conversations/delete.html", context)
