"""Build review data from a model's notes, select the notes that need a revision, and map notes to paragraphs."""

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from .ledger.entries import JsonObject
from .ledger.names import CastIndex, fold_text, is_named_in
from .prompts.outputs import QualityNotes, VoiceNotes
from .prose import split_paragraphs

REVISION_THRESHOLD = 0.8
PASS_THRESHOLD = 0.85
QUALITY_WEIGHTS = {"characters": 0.3, "plot": 0.2, "prose": 0.2, "dialogue": 0.15, "pacing": 0.15}


def build_voice_review(notes: VoiceNotes, cast: CastIndex, text: str) -> JsonObject:
    checks, folded_text = [], fold_text(text)
    for check in notes.voice_checks:
        mentioned_name = check.character if is_named_in(check.character, folded_text) else None
        if name := cast.resolve_reference(check.character) or mentioned_name:
            score = _normalize_score(check.authenticity_score, 1)
            checks.append(check.model_dump() | {"character": name, "authenticity_score": score})
    return {
        "voice_checks": checks,
        "relationship_dynamics": {
            cast.replace_ids(dynamic.relationship): dynamic.note for dynamic in notes.relationship_dynamics
        },
        "overall_assessment": notes.overall_assessment,
    }


def build_quality_review(notes: QualityNotes) -> JsonObject:
    scores = {name: _normalize_score(getattr(notes, name), 10) for name in QUALITY_WEIGHTS}
    score = round(sum(scores[name] * weight for name, weight in QUALITY_WEIGHTS.items()), 2)
    return {"score": score, "scores": scores, "assessment": notes.assessment}


def _normalize_score(score: float, max_score: int) -> float:
    # Providers do not enforce numeric bounds, and models sometimes score out of 10 or 100 instead.
    scale = next((scale for scale in (max_score, 10, 100) if score <= scale), score)
    return round(max(score, 0) * max_score / scale, 3)


def get_lowest_score(review: JsonObject) -> float | None:
    return min((check["authenticity_score"] for check in review["voice_checks"]), default=None)


def count_flags(review: JsonObject) -> int:
    return sum(len(check["flags"]) for check in review["voice_checks"])


def drop_stale_notes(review: JsonObject, text: str) -> JsonObject:
    """Keep only the scores and the notes whose quote occurs in `text`. Other remarks may quote deleted text."""
    folded_text = fold_text(text)

    def filter_notes(notes: Sequence[JsonObject]) -> list[JsonObject]:
        return [note for note in notes if (quote := fold_text(note["location"])) and quote in folded_text]

    return _transform_notes(review, filter_notes) | {"relationship_dynamics": {}, "overall_assessment": ""}


def _transform_notes(review: JsonObject, transform: Callable[[Sequence[JsonObject]], list[JsonObject]]) -> JsonObject:
    kinds = ("flags", "missed_callbacks")
    checks = [check | {kind: transform(check[kind]) for kind in kinds} for check in review["voice_checks"]]
    return review | {"voice_checks": checks}


def list_revision_notes(review: JsonObject) -> list[str]:
    """Return the notes that a revision must address. An empty list means that no revision is needed."""
    notes = []
    for check in review["voice_checks"]:
        name = check["character"]
        if check["authenticity_score"] < REVISION_THRESHOLD:
            flags = [
                f"{name}, at “{flag['location']}”: {flag['issue']} {flag['suggestion']}" for flag in check["flags"]
            ]
            notes += flags or [f"{name} does not ring true. {review['overall_assessment']}"]
        notes += [
            f"{name}, at “{missed['location']}”: call back to {missed['callback']}. {missed['opportunity']}"
            for missed in check["missed_callbacks"]
            if missed["natural_fit"]
        ]
    return notes


def add_paragraph_numbers(review: JsonObject, text: str, original_text: str = "") -> JsonObject:
    """Add a `paragraph` number to each note. `original_text` is the reviewed text, if it was revised since."""
    current = [fold_text(paragraph) for paragraph in split_paragraphs(text)]
    original = [fold_text(paragraph) for paragraph in split_paragraphs(original_text)]

    def locate_notes(notes: Sequence[JsonObject]) -> list[JsonObject]:
        return [note | {"paragraph": _find_paragraph_number(note["location"], current, original)} for note in notes]

    return _transform_notes(review, locate_notes)


def iter_notes(review: JsonObject) -> Iterator[dict[str, Any]]:
    for check in review["voice_checks"]:
        for note in [*check["flags"], *check["missed_callbacks"]]:
            kind = note.get("type", "missed callback").replace("_", " ")
            yield note | {"character": check["character"], "kind": kind}


def _find_paragraph_number(quote: str, current: Sequence[str], original: Sequence[str]) -> int | None:
    quote = fold_text(quote)
    match = next((paragraph for paragraph in [*current, *original] if quote and quote in paragraph), None)
    if match is None:
        return None
    if match not in current:
        revised = [paragraph for paragraph in current if paragraph not in original]
        match = next(iter(get_close_matches(match, revised, 1, 0)), "")
    return current.index(match) + 1 if match in current else None
