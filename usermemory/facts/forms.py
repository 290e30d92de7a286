from typing import Any

from django import forms

from characters.models import Character
from conversations.witnesses import ASSISTANT_WITNESS
from memoryproject.accounts.models import User
from memoryproject.core.forms import LongSelect

from .dates import DATE_FIELDS
from .models import Fact


class FactForm(forms.ModelForm):
    importance = forms.FloatField(
        min_value=0,
        max_value=1,
        initial=0.7,
        help_text="From 0 to 1. From 0.7 on, it may enter a prompt on any subject.",
    )

    class Meta:
        model = Fact
        fields = ["content", "type", "tags", "importance", *DATE_FIELDS, "pinned"]
        labels = {
            "content": "Fact",
            "event_date": "Happened on",
            "valid_from": "True since",
            "valid_until": "True until",
            "due_date": "Due",
            "pinned": "Pinned: always in the prompt",
        }
        help_texts = {"tags": "With commas between them."} | dict.fromkeys(DATE_FIELDS, "")
        widgets = {"content": forms.Textarea({"rows": 2})} | dict.fromkeys(
            DATE_FIELDS, forms.TextInput({"placeholder": "YYYY-MM-DD", "size": 10})
        )

    def list_date_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in DATE_FIELDS]

    def list_other_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in DATE_FIELDS]


class NewFactForm(FactForm):
    character: forms.Field = forms.ModelChoiceField(
        None, label="Known to", widget=LongSelect, empty_label="The assistant", required=False
    )

    field_order = ["content", "character"]

    def __init__(self, owner: User, data: Any = None) -> None:
        super().__init__(data)
        field: Any = self.fields["character"]
        field.queryset = Character.objects.for_user(owner).only("name").order_by("name")
        field.label_from_instance = lambda character: character.name


class FilterForm(forms.Form):
    q = forms.CharField(required=False)
    character = forms.IntegerField(required=False, min_value=ASSISTANT_WITNESS, max_value=2**63 - 1)
    type = forms.ChoiceField(required=False, choices=Fact.Type.choices)
    tag = forms.CharField(required=False)
    open = forms.BooleanField(required=False)
    include_hidden = forms.BooleanField(required=False)
