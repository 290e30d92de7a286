"""Invalidate the data derived from a chapter, and schedule its rebuild. Callers hold the story lock."""

from django.db.models import Q

from memoryproject.core.errors import ConflictError

from ..codex.recording import clear_extracted_details
from ..costs import describe_estimate, estimate_ledger_cost
from ..ledger.previous import PreviousReading, pin_corrected_ids
from ..models import Chapter, LedgerEntry, Story
from ..queries import list_missing_entries
from . import runs


def schedule_rebuild(story: Story, first_number: int, last_number: int) -> None:
    runs.restart_affected_step(story, first_number)
    is_approved = get_last_approved_number(story, first_number) == first_number
    if is_approved or (first_number > 1 and not list_missing_entries(story, first_number)):
        runs.run_through_chapter(story, last_number)


def get_last_approved_number(story: Story, number: int) -> int:
    """Return the last chapter number, up to `number`, that may be sent to a model.

    An imported chapter incurs no cost until the user has accepted the estimate.
    """
    if not story.imported:
        return number
    unapproved = story.chapters.filter(ledger=None, number__gt=story.target if story.working else 0, number__lte=number)
    return (unapproved.values_list("number", flat=True).first() or number + 1) - 1


def check_earlier_chapters_approved(story: Story, number: int) -> None:
    """Raise `ConflictError` if a run through chapter `number` would first read chapters at an unseen cost."""
    if get_last_approved_number(story, number - 1) < number - 1:
        raise ConflictError(
            f"Chapter {number} needs the ledger of the chapters before it. "
            f"{describe_estimate(estimate_ledger_cost(story))} Press Build the ledger on the story's page first.",
            code="ledger_not_approved",
        )


def flag_later_chapters(story: Story, number: int) -> None:
    has_derived_data = Q(ledger__isnull=False) | ~Q(written_by="") | ~Q(draft="")
    Chapter.objects.filter(has_derived_data, story=story, number__gt=number).update(needs_look=True)


def pin_thread_ids(story: Story) -> None:
    """Fix the ids of the threads in corrections. Call it before chapters are renumbered or characters renamed."""
    entries = LedgerEntry.objects.filter(chapter__story=story, complete=True, corrections__has_key="characters")
    for pk, number, data, corrections in entries.values_list("pk", "chapter__number", "data", "corrections"):
        pin_corrected_ids(number, data, corrections)
        LedgerEntry.objects.filter(pk=pk).update(corrections=corrections)


def reset_entry(chapter: Chapter, *, retain_threads: bool = False) -> None:
    """Clear the entry except for its corrections, and remove the unedited cast and codex data that came from `chapter`.

    Pass `retain_threads` if all of the text is unchanged, so that the rebuild cannot lose a thread.
    """
    entry = LedgerEntry.objects.filter(chapter=chapter).first()
    if not entry:
        return
    previous = PreviousReading.model_validate(entry.previous_reading)
    if entry.complete:
        pin_corrected_ids(chapter.number, entry.data, entry.corrections)
    previous.add_entry(chapter.number, entry.data, entry.corrections)
    if not retain_threads:
        previous.release_threads()
    entry.previous_reading = previous.model_dump()
    entry.data, entry.complete, entry.parsed_offset, entry.callbacks_used = {}, False, 0, 0
    entry.scenes = []
    entry.save()
    clear_extracted_details(chapter)
    entries = LedgerEntry.objects.filter(chapter__story=chapter.story_id)
    for member in chapter.newcomers.filter(edited=False):
        if retain_threads or entries.filter(data__characters__has_key=member.name).exists():
            chapter.newcomers.filter(pk=member.pk).update(description="")
        else:
            member.delete()
