"""Forms for a story, its bible and its chapters."""

from typing import Any

from django import forms
from django.forms import modelform_factory

from memoryproject.core.files import LEGACY_ENCODINGS

from ..models import MAX_NOTES_LENGTH, CastMember, Chapter, Feedback, Pacing, Story, Tone

BibleForm = modelform_factory(Story, fields=["title", "premise", "setting", "themes", "style"])
PlanForm = modelform_factory(Chapter, fields=["title", "plan", "point_of_view"])


class WritingSettingsForm(forms.ModelForm):
    delete_plans = forms.BooleanField(
        label="If the book gets shorter, also delete the plans that I edited and any drafts",
        required=False,
        help_text="Plans past the last chapter that the model wrote and you did not edit are deleted either way.",
    )
    field_order = ["chapter_count", "delete_plans"]

    class Meta:
        model = Story
        fields = ["chapter_count", "open_ended", "chapter_words", "voice_review"]


class NewStoryForm(forms.ModelForm):
    class Meta:
        model = Story
        fields = ["title", "premise", "chapter_count", "chapter_words"]
        help_texts = {"premise": "Who it is about, what they want, and what is in the way."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["premise"].required = True


class ManuscriptForm(forms.Form):
    encoding = forms.ChoiceField(
        choices=LEGACY_ENCODINGS,
        required=False,
        help_text="Word and Notepad on an English or Western European Windows use Windows-1252.",
    )
    file = forms.FileField(label="The file, once more", allow_empty_file=True)


class ExtendOutlineForm(forms.Form):
    premise = forms.CharField(
        label="Where does the story go from here?",
        widget=forms.Textarea,
        max_length=MAX_NOTES_LENGTH,
        required=False,
        help_text="Leave it empty, and the model follows the threads that are still open.",
    )
    chapters = forms.IntegerField(label="Chapters to outline", min_value=1)
    ends = forms.BooleanField(label="The book ends with them", required=False)


class CastMemberForm(forms.ModelForm):
    class Meta:
        model = CastMember
        fields = ["name", "aliases", "description", "voice"]
        help_texts = {
            "aliases": "Other names for them, with commas between.",
            "description": "Who they are when we meet them. They know all of this when you talk to them.",
        }


class ChapterForm(forms.Form):
    title = forms.CharField(max_length=200, required=False)
    content = forms.CharField(
        label="Text",
        widget=forms.Textarea({"class": "manuscript"}),
        help_text="A blank line starts a paragraph, and *asterisks* make italics.",
    )


class FeedbackForm(forms.ModelForm):
    pacing = forms.ChoiceField(choices=Pacing.choices, required=False, widget=forms.RadioSelect)
    tone = forms.ChoiceField(choices=Tone.choices, required=False, widget=forms.RadioSelect)
    connection = forms.TypedChoiceField(
        label="Connection to the characters",
        choices=[(1, "1 distant"), (2, "2"), (3, "3"), (4, "4"), (5, "5 close")],
        coerce=int,
        required=False,
        empty_value=None,
        widget=forms.RadioSelect,
    )

    class Meta:
        model = Feedback
        fields = ["pacing", "tone", "connection", "note"]
        labels = {"note": "A note for the next chapters"}


class NumberForm(forms.Form):
    number = forms.IntegerField(min_value=0)
