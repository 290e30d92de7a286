"""The form for correcting a ledger entry."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from django import forms

from ..ledger.entries import (
    MAX_TEXT_LENGTH,
    CallbackStatus,
    ChapterLedger,
    CharacterExperience,
    Direction,
    JsonObject,
    RelationshipShift,
    ThreadChange,
    apply_merge_patch,
    compute_id,
)
from ..ledger.threads import CALLBACK, SECRET, STATUSES, Thread


class _LineListField(forms.CharField):
    """A list of strings, entered one per line."""

    widget = forms.Textarea

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> Any:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


class CorrectionForm(forms.Form):
    """Has a field for each value in an entry, and for the chapter's change to each earlier thread.

    `added_name` adds fields for a character missing from the entry. `added_target` adds fields for that character's
    relationship to another.
    """

    def __init__(
        self, data: Any, entry: ChapterLedger, threads: Sequence[Thread], added_name: str = "", added_target: str = ""
    ) -> None:
        super().__init__(data)
        self.paths: dict[str, tuple[str, ...]] = {}
        self.groups: dict[str, list[str]] = {}
        entry_data = entry.model_dump()
        if added_name:
            experience = entry_data["characters"].setdefault(added_name, CharacterExperience().model_dump())
            if added_target and added_target != added_name:
                experience["relationship_shifts"].setdefault(added_target, RelationshipShift().model_dump())
        self._add_field("The chapter", ("summary",), entry.summary)
        self._add_fields("The chapter", ("group_dynamics",), entry_data["group_dynamics"])
        for name, experience in entry_data["characters"].items():
            shifts = experience.pop("relationship_shifts")
            self._add_fields(name, ("characters", name), experience)
            for other, shift in shifts.items():
                del shift["tension_id"], shift["seed_id"]
                self._add_fields(name, ("characters", name, "relationship_shifts", other), shift, f"Toward {other}: ")
        blanks: JsonObject = {
            "new_callbacks": {"moment": "", "context": ""},
            "new_secrets": {"secret": "", "known_by": []},
        }
        for kind, blank in blanks.items():
            group = kind.replace("_", " ").capitalize()
            for key, values in entry_data[kind].items():
                values.pop("quote", None)
                self._add_fields(group, (kind, key), values)
            new_id = compute_id(kind, entry_data[kind], entry.summary, len(threads))
            self._add_fields(group, (kind, new_id), blank, "Another: ")
        for key, tension in entry.new_tensions.items():
            label = " toward ".join(tension.between)
            self._add_field("Other tensions", ("new_tensions", key, "tension"), tension.tension, label)
        for thread in reversed(threads):
            self._add_change_fields(thread, entry.changes.get(thread.id, ThreadChange()))

    def _add_change_fields(self, thread: Thread, change: ThreadChange) -> None:
        if thread.is_open or thread.kind == CALLBACK or change.status:
            group, path = f"Earlier {thread.kind}s", ("changes", thread.id)
            choices = ("", *STATUSES[thread.kind])
            self._add_field(group, (*path, "status"), change.status, thread.format_summary(), choices)
            if thread.kind == SECRET:
                self._add_field(group, (*path, "learned_by"), change.learned_by, "Who learns it here")

    def _add_fields(self, group: str, path: tuple[str, ...], values: JsonObject, prefix: str = "") -> None:
        for key, value in values.items():
            choices = {"direction": get_args(Direction), "status": get_args(CallbackStatus)}.get(key, ())
            label = key.replace("_", " ")
            self._add_field(group, (*path, key), value, prefix + label if prefix else label.capitalize(), choices)

    def _add_field(
        self, group: str, path: tuple[str, ...], value: Any, label: str = "", choices: Sequence[str] = ()
    ) -> None:
        # Derive the name from `path`, so that a concurrent rebuild cannot redirect a posted value to another field.
        name = compute_id(*path)
        options: JsonObject = {"label": label or path[-1].capitalize(), "initial": value, "required": False}
        if choices:
            self.fields[name] = forms.ChoiceField(
                choices=[(choice, choice or "unchanged") for choice in choices], **options
            )
        elif isinstance(value, list):
            self.fields[name] = _LineListField(help_text="One to a line.", **options)
        else:
            self.fields[name] = forms.CharField(max_length=MAX_TEXT_LENGTH, widget=forms.Textarea, **options)
        self.paths[name] = path
        self.groups.setdefault(group, []).append(name)

    def iter_sections(self) -> Iterator[tuple[str, list[forms.BoundField]]]:
        for group, names in self.groups.items():
            yield group, [self[name] for name in names]

    def build_patch(self) -> JsonObject:
        patch: JsonObject = {}
        for name, path in self.paths.items():
            if name in self.data and (value := self.cleaned_data[name]) != self.fields[name].initial:
                for key in reversed(path):
                    value = {key: value}
                patch = apply_merge_patch(patch, value)
        return patch
