"""Drop the notes of a small model that the chapter does not support."""

from typing import Any

from memoryproject.search.text.terms import extract_terms, extract_words

from ..prompts.outputs import LedgerNotes

UNCHECKED_FIELDS = {
    *["id", "name", "aliases", "toward", "known_by", "learned_by", "direction", "status", "emotional_state"],
    *["subject", "kind", "attribute", "present", "thoughts_of", "quote", "opening", "value"],
}


def drop_ungrounded_notes(notes: LedgerNotes, text: str) -> LedgerNotes:
    """Blank each field whose words mostly do not occur in `text`. Small models fill fields with invented content."""
    chapter_terms = extract_terms(text)

    def visit_value(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: visit_value(name, child) for name, child in value.items()}
        if isinstance(value, list):
            return [visit_value(key, child) for child in value]
        if not isinstance(value, str) or key in UNCHECKED_FIELDS:
            return value
        words = extract_words(value)
        is_prose = len(words) > 1 and not any(character in value for character in "{}[]<>")
        # Scripts from U+0E00 on are indexed by bigrams, half of which span two words and depend on word order.
        threshold = len(words) / (4 if any(word[0][0] >= "\u0e00" for word in words) else 2)
        return value if is_prose and sum(not chapter_terms.isdisjoint(word) for word in words) > threshold else ""

    return LedgerNotes.model_validate(visit_value("", notes.model_dump()))
