"""Add, correct, merge and delete codex entries and their details."""

from typing import Any

from django.db import transaction

from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError

from ..actions import rebuilds, runs
from ..ledger.entries import MAX_TEXT_LENGTH
from ..ledger.names import fold_text
from ..models import MAX_ALIASES, CastMember, Story
from ..quotes import QuoteFinder
from .models import CodexDetail, CodexEntry


@transaction.atomic
def save_entry(entry: CodexEntry, **changes: Any) -> CodexEntry:
    """Create or update `entry`. Its old name becomes an alias, so that a rebuild still finds it."""
    runs.lock_story(entry.story)
    old_names = [_refresh_entry(entry).name] if entry.pk else []
    for name, value in changes.items():
        setattr(entry, name, value)
    if not fold_text(entry.name):
        raise ApplicationError("A name needs at least one letter.", code="invalid_name")
    other_names = entry.story.codex.exclude(pk=entry.pk).values_list("name", flat=True)
    if [entry.name] != old_names and fold_text(entry.name) in map(fold_text, other_names):
        raise ApplicationError(
            f"{entry.name} is in the codex already. If they are the same, merge the two.", code="duplicate_codex_entry"
        )
    entry.is_from_start |= not entry.pk
    entry.edited = True
    _set_aliases(entry, [*old_names, *entry.aliases])
    entry.save()
    return entry


@transaction.atomic
def delete_entry(entry: CodexEntry) -> None:
    runs.lock_story(entry.story)
    entry.delete()


@transaction.atomic
def merge_entries(entry: CodexEntry, target: CodexEntry) -> CodexEntry:
    """Move the names, description and details of `entry` to `target`, then delete `entry`."""
    runs.lock_story(entry.story)
    if _refresh_entry(entry) == _refresh_entry(target):
        raise ApplicationError("Choose another entry to merge this one into.", code="merge_with_self")
    description = "\n".join(dict.fromkeys(filter(None, [target.description, entry.description])))
    if len(description) > MAX_TEXT_LENGTH:
        raise ApplicationError(
            f"Together, the two descriptions exceed {MAX_TEXT_LENGTH:,} characters. Shorten one first.",
            code="description_too_long",
        )
    entry.details.update(entry=target)
    entry.delete()
    target.description, target.member_id = description, target.member_id or entry.member_id
    target.edited, target.is_from_start = True, target.is_from_start or entry.is_from_start
    _set_aliases(target, [entry.name, *target.aliases, *entry.aliases])
    target.save()
    return target


def merge_member_entries(member: CastMember, target: CastMember) -> None:
    """Give `target` the codex entry of `member`, who is being merged into it."""
    if entry := CodexEntry.objects.filter(member=member).first():
        if target_entry := CodexEntry.objects.filter(member=target).first():
            merge_entries(entry, target_entry)
        else:
            CodexEntry.objects.filter(pk=entry.pk).update(member=target)


def copy_member_names(member: CastMember, *, is_renamed: bool = False) -> None:
    """Give the entry of `member` their names. An edited entry keeps its own name unless the member `is_renamed`."""
    for entry in CodexEntry.objects.filter(member=member):
        aliases = [member.name, *member.aliases, entry.name, *entry.aliases]
        if is_renamed or not entry.edited:
            entry.edited |= entry.name != member.name
            entry.name = member.name
        _set_aliases(entry, aliases)
        entry.save()


@transaction.atomic
def save_detail(detail: CodexDetail, **changes: Any) -> CodexDetail:
    """Create or correct `detail`. `chapter` is a number, or None for a detail that holds from the start."""
    runs.lock_story(story := detail.entry.story)
    _refresh_entry(detail.entry)
    original = CodexDetail.objects.get(pk=_refresh_detail(detail).pk) if detail.pk else None
    if "chapter" in changes and (number := changes["chapter"]) is not None:
        changes["chapter"] = story.chapters.filter_published().filter(number=number).first()
        if not changes["chapter"]:
            raise ApplicationError(f"Chapter {number} is not written yet.", code="chapter_not_written")
    for name, value in changes.items():
        setattr(detail, name, value)
    text = detail.chapter.content if detail.chapter else ""
    span = QuoteFinder(text).find_span(detail.quote)
    if detail.quote and not span:
        raise ApplicationError(
            "The quote is not in that chapter. Copy it exactly, or leave it empty.", code="quote_not_found"
        )
    detail.quote, detail.offset = (text[slice(*span)], span[0]) if span else ("", None)
    detail.edited = True
    detail.save()
    if original and (original.chapter_id, original.attribute) != (detail.chapter_id, detail.attribute):
        original.pk = None
        _mark_removed(original)
    return detail


@transaction.atomic
def delete_detail(detail: CodexDetail) -> None:
    runs.lock_story(detail.entry.story)
    _mark_removed(_refresh_detail(detail))


@transaction.atomic
def build_missing_codex(story: Story) -> None:
    """Read again the chapters whose ledger entries predate the codex. Their threads and corrections stay."""
    runs.lock_story(story)
    if chapters := list(story.chapters.without_codex().without_text()):
        rebuilds.check_earlier_chapters_approved(story, chapters[-1].number)
        for chapter in chapters:
            rebuilds.reset_entry(chapter, retain_threads=True)
        runs.restart_affected_step(story, chapters[0].number)
        runs.run_through_chapter(story, chapters[-1].number)


def _mark_removed(detail: CodexDetail) -> None:
    """Keep a marker of a detail that a rebuild could read from its quote again, and delete any other."""
    if detail.quote:
        detail.edited = detail.is_removed = True
        detail.save()
    elif detail.pk:
        detail.delete()


def _set_aliases(entry: CodexEntry, aliases: list[str]) -> None:
    unique_aliases = {fold_text(alias): alias for alias in aliases}
    entry.aliases = [alias for key, alias in unique_aliases.items() if key not in ("", fold_text(entry.name))]
    del entry.aliases[MAX_ALIASES:]


def _refresh_entry(entry: CodexEntry) -> CodexEntry:
    return refresh_or_raise(entry, "This codex entry was deleted in the meantime.")


def _refresh_detail(detail: CodexDetail) -> CodexDetail:
    message = "This detail was deleted, or its chapter was read again, in the meantime."
    return refresh_or_raise(detail, message, CodexDetail.objects.filter(is_removed=False))
