from collections.abc import Container
from typing import Any

from django import forms

from characters.models import Character
from memoryproject.accounts.models import User
from memoryproject.core.errors import ApplicationError

from .memory import MemoryOptions
from .models import Conversation
from .projects.models import Project


def validate_form(form: forms.BaseForm) -> dict[str, Any]:
    """Return the cleaned data, or raise `ApplicationError`. A form that a script posts has no page to redisplay."""
    if not form.is_valid():
        error_text = " ".join(str(error) for errors in form.errors.values() for error in errors)
        raise ApplicationError(error_text, code="validation_failed")
    return form.cleaned_data


class TextForm(forms.Form):
    content = forms.CharField(strip=False, error_messages={"required": "Write something first."})

    def clean_content(self) -> str:
        if not (content := self.cleaned_data["content"]).strip():
            raise forms.ValidationError(self.fields["content"].error_messages["required"])
        # Browsers post every line break as CRLF.
        return content.replace("\r\n", "\n")


class SendForm(TextForm):
    key = forms.CharField(max_length=100, required=False)


def parse_memory_options(data: Container[str]) -> MemoryOptions:
    return MemoryOptions(enabled="remembers" in data)


def parse_deletion_options(data: Container[str]) -> dict[str, bool]:
    """Convert the checkboxes of deletion_details.html to keyword arguments of the delete actions."""
    keep_diary = "diary_option_shown" in data and "delete_diary" not in data
    return {"keep_diary": keep_diary, "include_copies": "copies" in data}


class TitleForm(forms.Form):
    title = forms.CharField(max_length=200, required=False)


class CharactersForm(forms.Form):
    characters: forms.Field = forms.ModelMultipleChoiceField(
        None, error_messages={"required": "Choose a character first."}
    )

    def __init__(self, owner: User, data: Any) -> None:
        super().__init__(data)
        self.fields["characters"].queryset = Character.objects.for_user(owner)  # type: ignore[attr-defined]


class ChatSettingsForm(forms.ModelForm):
    memory = forms.ChoiceField(
        widget=forms.RadioSelect,
        choices=[
            ("on", "On: it recalls other chats, and they recall it"),
            ("chat", "This chat only: it recalls just its own past"),
            ("off", "Hide this whole chat: nothing it has taught is recalled, and it recalls and remembers nothing"),
        ],
    )

    class Meta:
        model = Conversation
        fields = ["project", "memory", "order", "preset", "persona", "lorebooks", "note", "note_depth"]
        widgets = {"lorebooks": forms.CheckboxSelectMultiple, "note": forms.Textarea({"rows": 3})}
        help_texts = {"project": "Its memory moves with it. Its forks do too, into or out of an isolated project."}

    def __init__(self, data: Any, conversation: Conversation) -> None:
        super().__init__(data, instance=conversation, initial={"memory": conversation.memory})
        member_count = conversation.members.count()
        for name in ["preset", "persona", "lorebooks"]:
            field: Any = self.fields[name]
            field.queryset = field.queryset.for_user(conversation.owner).only("name").order_by("name")
            field.label_from_instance = lambda choice: choice.name
            if name == "lorebooks":
                field.queryset = field.queryset.select_related("embedded_in").only("name", "embedded_in__name")
                field.label_from_instance = lambda lorebook: lorebook.label
            else:
                default = field.queryset.filter(is_default=True).first() if member_count and name == "preset" else None
                field.empty_label = f"Your default, {default.name}" if default else "None"
            if not field.queryset.exists():
                del self.fields[name]
        self._limit_projects(conversation)
        if member_count < 2:
            del self.fields["order"]

    def _limit_projects(self, conversation: Conversation) -> None:
        """Offer the owner's own projects and the chat's present one, which may be an end user's."""
        field: Any = self.fields["project"]
        project_ids = [*Project.objects.list_named(conversation.owner).values_list("pk", flat=True)]
        if conversation.project_id:
            project_ids.append(conversation.project_id)
        field.queryset, field.empty_label = Project.objects.filter(pk__in=project_ids).order_by("name"), "None"
        field.label_from_instance = lambda project: project.name + " (isolated)" * project.is_isolated
        # A post that lacks the field must not move the chat out of its project.
        if not project_ids or (self.is_bound and "project" not in self.data):
            del self.fields["project"]
