"""The schema of a chapter's ledger entry, and the merge patches that correct it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_TEXT_LENGTH = 2000

Direction = Literal["stable", "strengthening", "deteriorating", "complicated"]
CallbackStatus = Literal["planted", "ripe", "dormant", "recontextualized", "used", "expired"]
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
JsonObject = dict[str, Any]
NAME_LIST_FIELDS = ("known_by", "learned_by", "between", "people", "present", "thoughts_of")


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RelationshipShift(StrictModel):
    direction: Direction = "stable"
    detail: Text = ""
    unresolved: Text = ""
    callback_seed: Text = ""
    tension_id: Text = ""
    seed_id: Text = ""


class CharacterExperience(StrictModel):
    emotional_state: Text = ""
    chapter_experience: Text = ""
    new_knowledge: list[Text] = []
    private_thoughts: Text = ""
    relationship_shifts: dict[str, RelationshipShift] = {}


class GroupDynamics(StrictModel):
    overall_tension: Text = ""
    power_balance: Text = ""
    unspoken_things: list[Text] = []


class NewCallback(StrictModel):
    moment: Text = ""
    context: Text = ""
    status: CallbackStatus = "planted"


class NewSecret(StrictModel):
    secret: Text = ""
    known_by: list[Text] = []
    quote: Text = ""


class NewTension(StrictModel):
    """A tension that no relationship shift holds, such as a pair's second one in a merged chapter."""

    tension: Text = ""
    between: list[Text] = []


class ThreadChange(StrictModel):
    """A chapter's change to an earlier callback, secret or tension."""

    status: Literal[CallbackStatus, "resolved", "revealed", ""] = ""
    context: Text = ""
    learned_by: list[Text] = []

    def combine_with(self, later: ThreadChange) -> ThreadChange:
        latest = later if later.status else self
        learners = list(dict.fromkeys([*self.learned_by, *later.learned_by]))
        return ThreadChange(status=latest.status, context=latest.context, learned_by=learners)


class ChapterLedger(StrictModel):
    """One chapter's entry. Characters are keyed by name; threads and changes by thread id."""

    summary: Text = ""
    characters: dict[str, CharacterExperience] = {}
    group_dynamics: GroupDynamics = GroupDynamics()
    new_callbacks: dict[str, NewCallback] = {}
    new_secrets: dict[str, NewSecret] = {}
    new_tensions: dict[str, NewTension] = {}
    changes: dict[str, ThreadChange] = {}


@dataclass(frozen=True)
class LedgerRecord:
    """A chapter's entry with its corrections applied."""

    number: int
    title: str
    entry: ChapterLedger

    def rename_characters(self, rename: Callable[[str], str]) -> LedgerRecord:
        return replace(self, entry=ChapterLedger.model_validate(rename_characters(self.entry.model_dump(), rename)))


def compute_id(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def apply_corrections(data: JsonObject, corrections: JsonObject) -> ChapterLedger:
    return ChapterLedger.model_validate(apply_merge_patch(data, corrections))


def apply_merge_patch(data: JsonObject, patch: JsonObject, keep_nulls: bool = False) -> JsonObject:
    """Apply a JSON merge patch (RFC 7386). With `keep_nulls`, compose two patches instead."""
    result = dict(data)
    for key, value in patch.items():
        if isinstance(value, dict):
            result[key] = apply_merge_patch(data[key] if isinstance(data.get(key), dict) else {}, value, keep_nulls)
        elif value is None and not keep_nulls:
            result.pop(key, None)
        else:
            result[key] = value
    return result


def minimize_patch(data: JsonObject, patch: JsonObject) -> JsonObject:
    """Drop the values of `patch` that equal `data`, so that a rebuild can still overwrite those fields."""
    changes = {}
    for key, value in patch.items():
        if isinstance(value, dict) and isinstance(data.get(key), dict):
            if nested_changes := minimize_patch(data[key], value):
                changes[key] = nested_changes
        elif value != data.get(key):
            changes[key] = value
    return changes


def rename_characters(data: JsonObject, rename: Callable[[str], str]) -> JsonObject:
    """Apply `rename` to each character name in an entry or patch, merging those that get the same name."""

    def rename_keys(by_name: JsonObject) -> JsonObject:
        merged: JsonObject = {}
        for name, value in by_name.items():
            merged[rename(name)] = merge_values(merged.get(rename(name)), value)
        return merged

    def visit_value(key: str, value: Any) -> Any:
        if isinstance(value, list) and key in NAME_LIST_FIELDS:
            return list(dict.fromkeys(rename(name) if isinstance(name, str) else str(name) for name in value))
        if isinstance(value, list):
            return [visit_value("", item) for item in value]
        if not isinstance(value, dict):
            return value
        children = {name: visit_value(name, item) for name, item in value.items()}
        return rename_keys(children) if key in ("characters", "relationship_shifts") else children

    return visit_value("", data)


def merge_values(first: Any, second: Any) -> Any:
    """Merge objects by key and concatenate lists. Otherwise `second` wins unless it is empty."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: merge_values(first.get(key), value) for key, value in second.items()}
    if isinstance(first, list) and isinstance(second, list):
        return first + [item for item in second if item not in first]
    return second if first is None else second or first
