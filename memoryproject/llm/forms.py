from typing import Any

from django import forms

from .catalog import Role, ServerKind
from .models import ListedModel

ROLE_HELP = {
    Role.CHAT: "Writes the replies.",
    Role.FAST: "Keeps memory up to date after each turn, so a cheap model suits it.",
    Role.REVIEW: "Reviews a story's chapters.",
    Role.WRITER: "Writes the stories.",
}


def _build_key_field(help_text: str) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label="API key", max_length=4000, required=False, widget=widget, help_text=help_text)


class AddConnectionForm(forms.Form):
    kind = forms.ChoiceField(label="Service", choices=ServerKind.choices)
    key = _build_key_field("Stored encrypted, and never shown again. A local server usually needs none.")
    url = forms.CharField(
        label="Address",
        max_length=500,
        required=False,
        help_text="Leave it empty for Claude, OpenRouter, or Ollama on this machine.",
    )
    model = forms.CharField(max_length=200, required=False, help_text="Leave it empty to get the server's list.")
    take_roles = forms.BooleanField(label="Use it for the roles that are automatic now", initial=True, required=False)


class ConnectionForm(forms.Form):
    name = forms.CharField(max_length=100)
    url = forms.CharField(label="Address", max_length=500, help_text="If you change it, enter the key again.")
    key = _build_key_field("Leave it empty to keep the stored one.")
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)


class ModelNameForm(forms.Form):
    name = forms.CharField(max_length=200)


class ListedModelForm(forms.ModelForm):
    class Meta:
        model = ListedModel
        fields = [
            "offered",
            "context_tokens",
            "max_output_tokens",
            "input_price",
            "output_price",
            "cache_read_price",
            "cache_write_price",
        ]


class RolesForm(forms.Form):
    def __init__(self, data: Any, listed_models: list[ListedModel], initial: dict[str, int]) -> None:
        super().__init__(data, initial=initial)
        models_by_id = {str(listed_model.pk): listed_model for listed_model in listed_models}
        choices_by_source: dict[str, list[tuple[int, str]]] = {}
        for listed_model in listed_models:
            choices_by_source.setdefault(listed_model.source, []).append((listed_model.pk, listed_model.name))
        for role, help_text in ROLE_HELP.items():
            self.fields[role.value] = forms.TypedChoiceField(
                choices=[("", "Automatic"), *choices_by_source.items()],
                coerce=models_by_id.get,
                empty_value=None,
                required=False,
                help_text=help_text,
            )
