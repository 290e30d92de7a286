from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from characters.models import Character
from conversations.projects.models import Project
from memoryproject.accounts.actions import issue_token
from memoryproject.accounts.http import PageRequest
from memoryproject.accounts.models import User
from memoryproject.core.idempotency import mark_applied

from .clients import GUIDES, GUIDES_BY_SLUG

TOKEN_PLACEHOLDER = "YOUR_TOKEN"


class NamedChoiceField(forms.ModelChoiceField):
    def label_from_instance(self, obj: Any) -> str:
        return obj.name


class ConnectForm(forms.Form):
    client = forms.ChoiceField(label="Program", choices=[(guide.slug, guide.name) for guide in GUIDES])
    character = NamedChoiceField(
        None,
        label="Limit it to one character",
        required=False,
        empty_label="No limit",
        help_text="The program then knows only what that character knows, and its chats are with that character.",
    )
    project = NamedChoiceField(
        None,
        label="Limit it to one project",
        required=False,
        empty_label="No limit",
        help_text="Its chats go into that project. Choose an isolated project to keep your other memory from it.",
    )

    def __init__(self, owner: User, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        querysets: dict[str, Any] = {
            "character": Character.objects.for_user(owner),
            "project": Project.objects.for_user(owner).filter(end_user=""),
        }
        for name, queryset in querysets.items():
            field: Any = self.fields[name]
            field.queryset = queryset.only("name").order_by("name")
            # A hidden field is still validated, so a choice that was deleted meanwhile cannot become "no limit".
            if not queryset.exists():
                field.widget = forms.HiddenInput()


def connect_page(request: PageRequest) -> HttpResponse:
    url, form = request.build_absolute_uri("/").removesuffix("/"), ConnectForm(request.user, request.POST or None)
    if not form.is_valid():
        guides = [guide.fill_settings(url, TOKEN_PLACEHOLDER) for guide in GUIDES]
        return render(request, "integrations/connect.html", {"form": form, "guides": guides})
    guide = GUIDES_BY_SLUG[form.cleaned_data.pop("client")]
    token, secret = issue_token(request.user, guide.name, scopes=guide.scopes, **form.cleaned_data)
    context = {"token": token, "guide": guide.fill_settings(url, secret)}
    return mark_applied(render(request, "integrations/connect.html", context))
