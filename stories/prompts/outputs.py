"""Structured output models. The prompts define the fields; class and field names are sent to the model."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ..ledger.entries import Direction

BOUNDED_TEXT_LENGTH = 140
BOUNDED_LIST_LENGTHS = {"cast": 3, "chapters": 3, "characters": 2, "voice_checks": 2}

Person = Annotated[str, Field(description="A cast id, or the name of someone who has none")]


class BibleCharacter(BaseModel):
    name: str
    aliases: list[str]
    description: str
    voice: str


class Bible(BaseModel):
    setting: str
    themes: str
    style: str
    cast: list[BibleCharacter]


class ChapterPlan(BaseModel):
    title: str
    plan: str
    point_of_view: str = ""


class Outline(BaseModel):
    chapters: list[ChapterPlan] = Field(min_length=1)


class Flag(BaseModel):
    type: Literal["tone_inconsistency", "out_of_character", "knows_too_much", "forgotten_history", "other"]
    location: str
    issue: str
    suggestion: str


class MissedCallback(BaseModel):
    callback: str
    location: str
    opportunity: str
    natural_fit: bool


class VoiceCheck(BaseModel):
    character: Person
    flags: list[Flag]
    missed_callbacks: list[MissedCallback]
    authenticity_score: float


class Dynamic(BaseModel):
    relationship: str
    note: str


class ContinuityError(BaseModel):
    sentence: str
    issue: str
    kind: Literal["contradiction", "knows_too_much"]
    evidence: str
    evidence_chapter: int


class ContinuityNotes(BaseModel):
    continuity_errors: list[ContinuityError]


class Citation(BaseModel):
    quote: str
    chapter: int


class BookAnswer(BaseModel):
    answer: str
    citations: list[Citation]


class VoiceNotes(BaseModel):
    voice_checks: list[VoiceCheck]
    continuity_errors: list[ContinuityError] = []
    relationship_dynamics: list[Dynamic]
    overall_assessment: str


class Replacement(BaseModel):
    find: str
    replace: str
    reason: str


class Replacements(BaseModel):
    replacements: list[Replacement]


class QualityNotes(BaseModel):
    assessment: str
    characters: float
    plot: float
    prose: float
    dialogue: float
    pacing: float


class Newcomer(BaseModel):
    id: str = ""
    name: str
    aliases: list[str]
    description: str


class ShiftNotes(BaseModel):
    toward: Person
    direction: Direction
    detail: str
    unresolved: str
    unresolved_number: int = 0
    callback_seed: str
    seed_number: int = 0


class CharacterNotes(BaseModel):
    name: Person
    emotional_state: str
    chapter_experience: str
    new_knowledge: list[str]
    private_thoughts: str
    relationship_shifts: list[ShiftNotes]


class CallbackNotes(BaseModel):
    moment: str
    context: str
    number: int = 0


class SecretNotes(BaseModel):
    secret: str
    known_by: list[Person]
    quote: str = ""
    number: int = 0


class ThreadUpdate(BaseModel):
    number: int
    status: Literal["ripe", "dormant", "recontextualized", "used", "expired", "shared", "revealed", "resolved"]
    context: str
    learned_by: list[Person]


class DetailNotes(BaseModel):
    subject: str
    kind: Literal["person", "place", "object", "rule", "event"]
    attribute: str
    value: str
    quote: str


class SceneNotes(BaseModel):
    opening: str
    present: list[Person]
    thoughts_of: list[Person]
    summary: str


class LedgerNotes(BaseModel):
    summary: str
    new_cast: list[Newcomer]
    characters: list[CharacterNotes]
    overall_tension: str
    power_balance: str
    unspoken_things: list[str]
    new_callbacks: list[CallbackNotes]
    new_secrets: list[SecretNotes]
    thread_updates: list[ThreadUpdate]
    codex: list[DetailNotes] = []
    scenes: list[SceneNotes] = []


@cache
def bound_output_model[Output: BaseModel](output_model: type[Output]) -> type[Output]:
    """Return a subclass whose schema limits list and string lengths. Otherwise small models exhaust `max_tokens`."""
    schema = output_model.model_json_schema()
    for definition in [schema, *schema.get("$defs", {}).values()]:
        for name, field in definition["properties"].items():
            _add_length_limits(field, BOUNDED_LIST_LENGTHS.get(name, 1))
    namespace = {"model_json_schema": classmethod(lambda _: schema), "__module__": __name__}
    return type(output_model.__name__, (output_model,), namespace)


def _add_length_limits(field: dict[str, Any], max_items: int) -> None:
    if field.get("type") == "array":
        field["maxItems"] = max_items
        _add_length_limits(field["items"], max_items)
    elif field.get("type") == "string" and "enum" not in field:
        field["maxLength"] = BOUNDED_TEXT_LENGTH
