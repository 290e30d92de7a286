from itertools import groupby
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRefresh

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.revisions import attach_revision
from usermemory.service import MemoryService

from . import actions
from .history import render_diff
from .models import Change, Item
from .rendering import HEADINGS, count_item_tokens, format_label

MANUAL = Change.Trigger.MANUAL


class ItemForm(forms.ModelForm):
    class Meta:
        model = Item
        fields = ["kind", "key", "value", "expires_at"]
        labels = {"key": "Subject", "value": "Text", "expires_at": "Expires"}
        help_texts = {"key": "Optional, such as “response style”.", "expires_at": "Optional."}
        widgets = {
            "value": forms.Textarea({"rows": 2}),
            "expires_at": forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M"),
        }

    def clean_value(self) -> str:
        return self.cleaned_data["value"].replace("\r\n", "\n")


@lock_account_on_post
def profile_detail(request: PageRequest, pk: int | None = None) -> HttpResponse:
    """Show the profile and save its form, which edits the item `pk` or else adds one."""
    current_items = MemoryService(request.user).list_profile_items()
    items = list(current_items.prefetch_related("sources"))
    edited_item = get_object_or_404(current_items, pk=pk) if pk else None
    initial = forms.model_to_dict(edited_item, ItemForm.Meta.fields) if edited_item else {"kind": "preference"}
    form = ItemForm(request.POST if request.method == "POST" else None, initial=initial)
    if edited_item:
        attach_revision(form, edited_item)
    if form.is_valid():
        try:
            actions.write_item(request.user, MANUAL, edited_item, **form.cleaned_data)
            return redirect("profile")
        except ApplicationError as error:
            form.add_error(None, str(error))
    groups: dict[str, list[Any]] = {}
    for item in sorted(items, key=lambda item: Item.Kind.values.index(item.kind)):
        heading = "In your own words" if item.verbatim else HEADINGS.get(item.kind, "About you")
        groups.setdefault(heading, []).append((item, format_label(item)))
    context = {
        "groups": groups.items(),
        "unused_ids": set(current_items.filter_from_closed_chats().values_list("pk", flat=True)),
        "form": form,
        "editing": edited_item,
        "tokens": count_item_tokens(items),
        "max_tokens": settings.PROFILE_MAX_TOKENS,
    }
    return render(request, "profile/profile.html", context)


@require_POST
def forget_item(request: PageRequest, pk: int) -> HttpResponse:
    MemoryService(request.user).forget_memory("profile", pk)
    return HttpResponseClientRefresh() if "reload" in request.POST else render(request, "recall/forgotten.html")


@require_POST
def clear_profile(request: PageRequest) -> HttpResponse:
    actions.clear_profile(request.user, MANUAL)
    messages.success(request, "Your profile and its history are erased.")
    return redirect("profile")


@require_GET
def profile_history(request: PageRequest) -> HttpResponse:
    changes = Change.objects.for_user(request.user).select_related("item").order_by("-pk")
    page = Paginator(changes, 60).get_page(request.GET.get("page"))
    groups = groupby(page, lambda change: change.update)
    updates = [[(change, render_diff(change)) for change in group] for _, group in groups]
    return render(request, "profile/history.html", {"page": page, "updates": updates})


@require_POST
def restore_profile(request: PageRequest, pk: int) -> HttpResponse:
    actions.restore_profile(get_object_or_404(Change.objects.for_user(request.user), pk=pk), MANUAL)
    messages.success(request, "Your profile is restored.")
    return redirect("profile")
