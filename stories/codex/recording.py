"""Store the details that a model read in a chapter, and remove them when the chapter changes."""

import re
from collections.abc import Sequence

from django.db.models import Exists, OuterRef

from ..ledger.names import MAX_NAME_LENGTH, fold_text, format_cast_id
from ..ledger.recording import EntryBuilder, clean_text
from ..models import CastMember, Chapter, LedgerEntry, Story
from ..name_history import NameHistory
from ..prompts.outputs import DetailNotes
from .models import MAX_ATTRIBUTE_LENGTH, CodexDetail, CodexEntry, CodexKind
from .state import EntryState, load_codex, select_entries

MAX_PROMPT_TOKENS = 6000
_CODEX_ID = re.compile(r"\bE(\d{1,18})\b")


def format_known_entries(chapter: Chapter, history: NameHistory, text: str) -> str:
    """List the entries by id for the ledger prompt, the most relevant to `text` first, with their current details."""
    story = chapter.story
    states = load_codex(story, chapter.number, history)
    # The entries of the previous reading are empty now. Listing them keeps their ids, and so the user's changes.
    empty_entries = story.codex.filter(~Exists(CodexDetail.objects.filter(entry=OuterRef("pk"), is_removed=False)))
    listed_states = select_entries(states, text, MAX_PROMPT_TOKENS, fill_budget=True)
    listed_ids = {state.entry.pk for state in listed_states}
    listed_states += [EntryState(row, row.name, row.aliases, []) for row in empty_entries if row.pk not in listed_ids]
    lines = []
    for state in listed_states:
        entry = state.entry
        key = format_cast_id(entry.member_id) if entry.member_id else f"E{entry.pk}"
        details = "".join(f" | {detail.attribute}: {detail.value}" for detail in state.details)
        lines.append(" ".join(f"{key} {entry.kind}: {' / '.join([state.name, *state.aliases])}{details}".split()))
    return "\n".join(lines)


def record_details(chapter: Chapter, notes: Sequence[DetailNotes], builder: EntryBuilder) -> None:
    """Store each of `notes` whose quote is in the chapter, unless the user has corrected or removed that detail."""
    entries = list(chapter.story.codex.select_related("member").order_by("pk"))
    members = {member.name: member for member in chapter.story.cast.all()}
    details = []
    for note in notes:
        attribute, value = clean_text(note.attribute, MAX_ATTRIBUTE_LENGTH), builder.clean_note(note.value)
        if not (fold_text(attribute) and value and (span := builder.quotes.find_span(note.quote))):
            continue
        member_name = builder.cast.find_by_id(note.subject)
        if not member_name and note.kind == CodexKind.PERSON:
            member_name = builder.cast.find_exact(note.subject)
        if not (entry := _find_or_create_entry(chapter.story, entries, note, members.get(member_name or ""))):
            continue
        quote = chapter.content[slice(*span)]
        details.append(
            CodexDetail(entry=entry, chapter=chapter, attribute=attribute, value=value, quote=quote, offset=span[0])
        )
    stored_details = list(CodexDetail.objects.filter(chapter=chapter))
    details_by_key = {_build_detail_key(detail): detail for detail in details}
    excluded_keys = {_build_detail_key(detail) for detail in stored_details}
    for correction in stored_details:
        if correction.edited:
            excluded_keys.update(map(_build_detail_key, _select_replaced_details(correction, details)))
    CodexDetail.objects.bulk_create(detail for key, detail in details_by_key.items() if key not in excluded_keys)


def _build_detail_key(detail: CodexDetail) -> tuple[int, str, str, str]:
    return detail.entry_id, fold_text(detail.attribute), fold_text(detail.value), detail.quote


def _select_replaced_details(correction: CodexDetail, details: Sequence[CodexDetail]) -> list[CodexDetail]:
    """Return those of `details` that the user's `correction` replaces.

    An attribute can change within a chapter, so a correction with a quote replaces only the nearest reading of it.
    """
    details = [detail for detail in details if detail.entry_id == correction.entry_id]
    matches = [detail for detail in details if fold_text(detail.attribute) == fold_text(correction.attribute)]
    if (offset := correction.offset) is None:
        return matches

    def compute_gap(detail: CodexDetail) -> int:
        """Return the distance between the two quotes, or -1 if they overlap."""
        start = detail.offset or 0
        return max(start - offset - len(correction.quote), offset - start - len(detail.quote), -1)

    matches += [row for row in details if compute_gap(row) < 0 and fold_text(row.value) == fold_text(correction.value)]
    min_gap = min(map(compute_gap, matches), default=0)
    return [detail for detail in matches if compute_gap(detail) == min_gap]


def _find_or_create_entry(
    story: Story, entries: list[CodexEntry], note: DetailNotes, member: CastMember | None
) -> CodexEntry | None:
    name = member.name if member else clean_text(note.subject, MAX_NAME_LENGTH)
    entry_id = int(match[1]) if (match := _CODEX_ID.search(name)) else None
    matches = [entry for entry in entries if entry.pk == entry_id or (member and entry.member_id == member.pk)]
    matches = matches or [entry for entry in entries if fold_text(name) == fold_text(entry.name)]
    # Relatives share aliases, so one member matches the entry of another only if the user has merged them into it.
    matches = matches or [
        entry
        for entry in entries
        if fold_text(name) in map(fold_text, entry.aliases)
        if not (member and entry.member and fold_text(name) in map(fold_text, entry.member.aliases))
    ]
    if matches:
        entry = matches[0]
    elif fold_text(name) and not re.fullmatch(r"[EP]\d+", name):
        kind, aliases = (CodexKind.PERSON, member.aliases) if member else (note.kind, [])
        entries.append(entry := CodexEntry.objects.create(story=story, kind=kind, name=name, aliases=aliases))
    else:
        return None
    if member and not entry.member_id:
        entry.member = member
        entry.save(update_fields=["member"])
    return entry


def clear_extracted_details(chapter: Chapter) -> None:
    CodexDetail.objects.filter(chapter=chapter, edited=False).delete()


def relocate_edited_details(chapter: Chapter) -> None:
    """Find the quotes of the user's details in the chapter's new text, and drop those quotes that are gone."""
    for detail in CodexDetail.objects.filter(chapter=chapter, edited=True).exclude(quote=""):
        if (offset := chapter.content.find(detail.quote)) >= 0:
            detail.offset = offset
        elif detail.is_removed:
            detail.delete()
            continue
        else:
            detail.quote, detail.offset = "", None
        detail.save(update_fields=["quote", "offset"])


def delete_empty_entries(story: Story, *, wait_for_rebuilds: bool = True) -> None:
    """Delete the unedited entries that have no details. By default they stay while a rebuild may fill them again."""
    if not (wait_for_rebuilds and LedgerEntry.objects.filter(chapter__story=story, complete=False).exists()):
        story.codex.filter(edited=False, details=None).delete()
