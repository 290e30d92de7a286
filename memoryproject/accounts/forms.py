from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.contrib.auth.forms import UserCreationForm

from .models import Token, User


@cache
def get_time_zone_choices() -> list[tuple[str, str]]:
    return [(name, name.replace("_", " ")) for name in sorted(available_timezones())]


def get_lockout_username(request: Any, credentials: dict[str, Any] | None) -> str:
    """Return the case-folded username under which a failed sign-in is counted, since sign-in ignores case."""
    return User.normalize_username((credentials or request.POST).get("username", "")).strip().upper().lower()


class SignUpForm(UserCreationForm):
    time_zone = forms.CharField(required=False, widget=forms.HiddenInput({"data-local-zone": ""}))

    class Meta:
        model = User
        fields = ["username", "time_zone"]
        help_texts = {"username": "Letters, digits and @ . + - _"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["password1"].help_text = "At least 8 characters, and not a common password."
        self.fields["password2"].help_text = ""

    def clean_time_zone(self) -> str:
        zone = self.cleaned_data["time_zone"]
        return zone if zone in dict(get_time_zone_choices()) else "UTC"


class AccountForm(forms.ModelForm):
    time_zone = forms.ChoiceField(choices=get_time_zone_choices, help_text="Decides what “yesterday” means.")

    class Meta:
        model = User
        fields = ["first_name", "time_zone"]
        labels = {"first_name": "Your name"}
        help_texts = {"first_name": "What characters call you, unless a chat has a persona."}


class TokenForm(forms.ModelForm):
    class Meta:
        model = Token
        fields = ["name"]
        labels = {"name": "What it is for"}
