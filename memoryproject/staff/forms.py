from typing import Any

from django import forms
from django.contrib.auth.forms import SetPasswordForm

from memoryproject.accounts.forms import get_time_zone_choices


class ChoosePasswordForm(SetPasswordForm):
    """Also stores the browser's time zone for an account that has never signed in and has not set one."""

    time_zone = forms.CharField(required=False, widget=forms.HiddenInput({"data-local-zone": ""}))

    def save(self, commit: bool = True) -> Any:
        account: Any = self.user
        time_zone = self.cleaned_data["time_zone"]
        if account.last_login is None and account.time_zone == "UTC" and time_zone in dict(get_time_zone_choices()):
            account.time_zone = time_zone
        return super().save(commit)
