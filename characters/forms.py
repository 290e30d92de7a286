import uuid
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from django import forms

from memoryproject.llm.routing import load_routes
from memoryproject.llm.tokens import estimate_tokens

from .actions.lorebooks import BOOK_FIELDS, ENTRY_FIELDS
from .formats.values import join_commas, split_commas
from .models import Character, Lorebook, LoreEntry, Persona, Preset, Role
from .models.presets import SAMPLERS
from .prompting.order import Prompt

TOKEN_COUNTED_FIELDS = [
    *["description", "personality", "scenario", "first_mes", "mes_example"],
    *["system_prompt", "post_history_instructions", "depth_prompt"],
]


class MultilineField(forms.CharField):
    """Normalizes the CRLF line breaks that browsers submit, so that they do not count as a change."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": 3}), strip=False, **kwargs)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != self.to_python(data)


class CommaListField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return join_commas(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return split_commas(super().clean(value))

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.prepare_value(initial or []) != (data or "")


class StopStringsField(MultilineField):
    def prepare_value(self, value: Any) -> Any:
        return "\n".join(text.replace("\n", "\\n") for text in value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [line.replace("\\n", "\n") for line in super().clean(value).split("\n") if line]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)


class TextareaListWidget(forms.MultipleHiddenInput):
    input_type = "textareas"
    template_name = "characters/textareas.html"
    use_fieldset = True


class GreetingsField(forms.Field):
    widget = TextareaListWidget

    def to_python(self, value: Any) -> list[str]:
        return [MultilineField().clean(text) for text in value or [] if text.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != [text.replace("\r\n", "\n") for text in data or [] if text.strip()]


class NamedMultipleChoiceField(forms.ModelMultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def label_from_instance(self, obj: Any) -> str:
        return getattr(obj, "label", obj.name)


def _build_form_field(field: Any, **kwargs: Any) -> Any:
    if field.get_internal_type() == "TextField" and not kwargs:
        return MultilineField(label=field.verbose_name.capitalize(), help_text=field.help_text)
    form_field = field.formfield(**kwargs)
    if isinstance(form_field, forms.NullBooleanField):
        form_field.widget.choices = [("unknown", "Default"), ("true", "Yes"), ("false", "No")]
    if form_field:
        form_field.show_hidden_initial = False
    return form_field


class SectionedForm(forms.ModelForm):
    """A form with collapsible sections. Views pass `get_changes()` to an action instead of calling `save()`."""

    sections: dict[str, list[str]] = {}  # Field names by section title. Other fields are rendered first.

    @property
    def unsectioned_fields(self) -> list[forms.BoundField]:
        return [field for field in self if not any(field.name in names for names in self.sections.values())]

    @property
    def bound_sections(self) -> Iterator[tuple[str, list[forms.BoundField], bool]]:
        for title, names in self.sections.items():
            yield title, [self[name] for name in names], any(name in self.errors for name in names)

    def get_changes(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in (self.changed_data if self.instance.pk else self.fields)}


class CharacterForm(SectionedForm):
    picture = forms.FileField(required=False, widget=forms.FileInput({"accept": "image/*"}))
    remove_picture = forms.BooleanField(required=False)
    alternate_greetings = GreetingsField(
        required=False, help_text="Versions of the first message. Empty one to remove it."
    )
    group_only_greetings = GreetingsField(required=False, label="Greetings for groups only")
    tags = CommaListField(required=False, help_text="Separated by commas.")
    linked_lorebooks = NamedMultipleChoiceField(Lorebook.objects.none(), required=False)
    sections = {
        "More greetings": ["alternate_greetings", "group_only_greetings"],
        "Instructions": [*TOKEN_COUNTED_FIELDS[5:], "depth_prompt_depth", "depth_prompt_role"],
        "About this card": ["nickname", "tags", "creator", "character_version", "creator_notes", "linked_lorebooks"],
    }

    class Meta:
        model = Character
        fields = [
            *["name", *TOKEN_COUNTED_FIELDS, "knows_user", "alternate_greetings", "group_only_greetings"],
            *["depth_prompt_depth", "depth_prompt_role", "nickname", "tags", "creator", "character_version"],
            "creator_notes",
        ]
        widgets = dict.fromkeys(["creator", "character_version"], forms.TextInput)
        formfield_callback = _build_form_field

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        character = self.instance
        lorebooks_field: Any = self.fields["linked_lorebooks"]
        lorebooks_field.queryset = (
            Lorebook.objects.for_user(character.owner).filter(embedded_in=None).only("name", "embedded_in")
        )
        self.initial["linked_lorebooks"] = list(character.linked_lorebooks.only("id")) if character.pk else []
        if not character.image:
            del self.fields["remove_picture"]
        for name in TOKEN_COUNTED_FIELDS:
            self.fields[name].widget.attrs["data-tokens"] = estimate_tokens(self[name].value() or "")

    def get_changes(self) -> dict[str, Any]:
        changes = super().get_changes()
        upload, should_remove = changes.pop("picture", None), changes.pop("remove_picture", False)
        if upload or should_remove:
            changes["picture"] = upload.read() if upload else b""
        return changes


class LorebookForm(SectionedForm):
    characters = NamedMultipleChoiceField(Character.objects.none(), required=False, label="Linked to")
    sections = {"Scanning": BOOK_FIELDS[2:], "Characters": ["characters"]}

    class Meta:
        model = Lorebook
        fields = [*BOOK_FIELDS, "everywhere", "characters"]
        formfield_callback = _build_form_field

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        characters_field: Any = self.fields["characters"]
        characters_field.queryset = Character.objects.for_user(self.instance.owner).only("name").order_by("name")


class EntryForm(SectionedForm):
    keys = CommaListField(required=False, help_text="Separated by commas. Any one sets it off. /pattern/i is a regex.")
    secondary_keys = CommaListField(required=False)
    sections = {
        "Matching": ["secondary_keys", "selective", "logic", "scan_depth", "case_sensitive", "whole_words"],
        "Place and budget": ["position", "depth", "role", "outlet", "order", "priority", "ignore_budget"],
        "Chance and groups": ["probability", "use_probability", "group", "group_weight", "group_override"],
        "Timing": ["sticky", "cooldown", "delay"],
        "Recursion": ["exclude_recursion", "prevent_recursion", "delay_until_recursion"],
    }
    field_order = ["comment"]

    class Meta:
        model = LoreEntry
        fields = ENTRY_FIELDS
        widgets = dict.fromkeys(["comment", "outlet", "group"], forms.TextInput)
        formfield_callback = _build_form_field


class PersonaForm(SectionedForm):
    class Meta:
        model = Persona
        fields = ["name", "description", "is_default"]
        formfield_callback = _build_form_field


class PresetForm(SectionedForm):
    connection_id = forms.TypedChoiceField(label="Connection", coerce=int, empty_value=None, required=False)
    stop = StopStringsField(label="Stop strings", help_text="One a line. \\n is a line break.")
    sections = {"Model": ["connection_id", "model", "context_tokens", "reply_tokens", "stop"], "Samplers": SAMPLERS}

    class Meta:
        model = Preset
        fields = [
            *["name", "is_default", "cache_friendly", "connection_id", "model"],
            *["context_tokens", "reply_tokens", "stop", *SAMPLERS],
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        offered_models = load_routes().offered
        connection_names = {model.connection_id: model.source for model in offered_models if model.connection_id}
        connection_field: Any = self.fields["connection_id"]
        connection_field.choices = [("", "The server's choice"), *connection_names.items()]
        self.fields["model"].widget.attrs["list"] = "offered-models"
        self.model_names = sorted({model.name for model in offered_models})


class PromptForm(forms.Form):
    identifier = forms.CharField(required=False, widget=forms.HiddenInput)
    marker = forms.BooleanField(required=False, widget=forms.HiddenInput)
    enabled = forms.BooleanField(required=False, initial=True, label="On")
    name = forms.CharField(required=False)
    content = MultilineField(label="Text")
    role = forms.ChoiceField(choices=Role.choices, initial=Role.SYSTEM, label="Sent as")
    depth = forms.IntegerField(min_value=0, required=False, help_text="If set, this many messages from the end.")
    forbid_overrides = forms.BooleanField(required=False, label="A card cannot replace it")

    def build_prompt(self) -> dict[str, Any]:
        fields = {name: self.cleaned_data[name] for name in self.base_fields}
        fields["identifier"] = fields["identifier"] or str(uuid.uuid4())
        return asdict(Prompt(**fields))


PromptFormSet = forms.formset_factory(PromptForm, can_order=True, can_delete=True)
