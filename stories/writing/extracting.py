"""Extract a ledger entry from a published chapter. A chapter that exceeds the context takes several steps."""

from collections.abc import Iterable, Sequence

from django.db.models import F

from memoryproject.llm.catalog import Model
from memoryproject.llm.errors import PromptTooLongError
from memoryproject.llm.routing import resolve_model

from ..actions.ledger import save_entry
from ..bible import list_names
from ..codex.actions import copy_member_names
from ..codex.recording import delete_empty_entries, format_known_entries, record_details
from ..ledger.entries import apply_corrections
from ..ledger.grounding import drop_ungrounded_notes
from ..ledger.names import ALIAS_SEPARATOR, format_cast_id
from ..ledger.previous import PreviousReading
from ..ledger.recording import EntryBuilder, clean_text
from ..ledger.scenes import build_scenes
from ..ledger.threads import CALLBACK, Thread, build_threads, get_latest_feelings
from ..models import CastMember, Chapter, LedgerEntry, Step, Story
from ..name_history import NameHistory
from ..prompts.fitting import has_small_context, truncate_text
from ..prompts.outputs import LedgerNotes, Newcomer
from ..prompts.requests import request_output
from ..queries import load_cast_index, load_earlier_records
from .context import SaveCallback, StepContext

MAX_SEGMENT_TOKENS = 12_000
MAX_THREAD_TOKENS = 12_000
MAX_OUTPUT_TOKENS = 12_000
MAX_EXTRACTED_ALIASES = 20
MAX_DESCRIPTION_LENGTH = 120


def extract_entry(context: StepContext) -> SaveCallback:
    return extract_segment(context.story, context.load_chapter(), resolve_model("fast"))


def extract_segment(story: Story, chapter: Chapter, model: Model) -> SaveCallback:
    """Have `model` read as much of the unread text of `chapter` as fits its context."""
    if model.context_tokens < 2048:
        raise PromptTooLongError(
            f"{model.name} has too small a context to keep a ledger. It needs at least 2,048 tokens."
        )
    stored_entry = LedgerEntry.objects.filter(chapter=chapter).first() or LedgerEntry()
    history = NameHistory(story, chapter.number)
    offset, records = stored_entry.parsed_offset, load_earlier_records(history)
    all_threads = build_threads(records)
    # Used callbacks stay in the list, because a running joke can recur.
    earlier_threads = [thread for thread in all_threads if thread.is_open or thread.kind == CALLBACK]
    earlier_threads.sort(key=lambda thread: (not thread.is_open, -thread.last_chapter))
    own_threads = _list_own_threads(stored_entry, chapter.number, all_threads)
    feelings = sorted(get_latest_feelings(records).items(), key=lambda item: -item[1][0])
    segment = truncate_text(chapter.content[offset:], MAX_SEGMENT_TOKENS)
    texts = {
        "cast": _format_cast(story, history),
        "feelings": "\n".join(f"{name}: {feeling}" for name, (_, feeling) in feelings[:12]),
        "threads": truncate_text(_format_threads(earlier_threads, 1), MAX_THREAD_TOKENS),
        "own_threads": _format_threads(own_threads, len(earlier_threads) + 1),
        "codex": format_known_entries(chapter, history, segment),
        "chapter": segment,
    }
    notes, sent_texts = request_output(
        story, Step.LEDGER, model, LedgerNotes, MAX_OUTPUT_TOKENS, texts, number=chapter.number
    )
    if has_small_context(model):
        notes = drop_ungrounded_notes(notes, chapter.content)
    sent_count = sent_texts["threads"].count("\n")
    unsent_numbers = range(sent_count + 1, len(earlier_threads) + 1)
    notes.thread_updates = [update for update in notes.thread_updates if update.number not in unsent_numbers]

    def save_result(story: Story) -> None:
        entry, _ = LedgerEntry.objects.get_or_create(chapter=chapter)
        builder = EntryBuilder(
            salt=chapter.salt.hex,
            text=chapter.content,
            cast=load_cast_index(story),
            threads=[*earlier_threads, *own_threads],
            entry=apply_corrections(entry.data, {}),
            previous=PreviousReading.model_validate(entry.previous_reading),
            previous_checksums=entry.previous_checksums,
        )
        builder.add_notes(notes)
        _add_to_cast(story, chapter, builder.newcomers.values())
        entry.parsed_offset = offset + len(sent_texts["chapter"])
        record_details(chapter, notes.codex, builder)
        entry.scenes += build_scenes(notes.scenes, builder, offset, entry.parsed_offset)
        # False if release 0.1.0 read the chapter's first segments.
        entry.has_codex |= not offset
        entry.complete = not chapter.content[entry.parsed_offset :].strip()
        if entry.complete:
            builder.add_retained_threads()
            entry.previous_reading, entry.previous_checksums = {}, {}
        entry.data = builder.entry.model_dump()
        save_entry(entry)
        delete_empty_entries(story)
        Chapter.objects.filter(pk=chapter.pk).update(ledger_error="")

    return save_result


def _list_own_threads(entry: LedgerEntry, number: int, earlier_threads: Sequence[Thread]) -> list[Thread]:
    """Return the threads that the chapter started before this rebuild, except those that an earlier one now starts."""
    earlier_ids = {thread.id for thread in earlier_threads}
    return [
        Thread(key, thread.kind, number, thread.text, "planted", thread.context, thread.people)
        for key, thread in PreviousReading.model_validate(entry.previous_reading).threads.items()
        if key not in earlier_ids
    ]


def _format_threads(threads: Sequence[Thread], first_number: int) -> str:
    return "".join(
        f"{number}. {thread.kind}: {' '.join(thread.format_summary().split())}\n"
        for number, thread in enumerate(threads, first_number)
    )


def _format_cast(story: Story, history: NameHistory) -> str:
    """List every member by id, with enough of the description to tell relatives apart."""
    lines = []
    for member in story.cast.annotate(first_number=F("found_in__number")):
        if member.awaits_description:
            description = "not described yet"
        else:
            is_later = (member.first_number or 0) > history.number
            description = "" if is_later else clean_text(member.description, MAX_DESCRIPTION_LENGTH)
        names = ALIAS_SEPARATOR.join(list_names(member, history))
        lines.append(f"{format_cast_id(member.pk)}: {names}" + (f" ({description})" if description else ""))
    return "\n".join(lines)


def _add_to_cast(story: Story, chapter: Chapter, newcomers: Iterable[Newcomer]) -> None:
    members = {member.name: member for member in story.cast.all()}
    for newcomer in newcomers:
        member = members.get(newcomer.name) or CastMember(story=story, name=newcomer.name, found_in=chapter)
        if member.awaits_description and newcomer.description:
            member.description, member.found_in = newcomer.description, chapter
        elif member.pk and not newcomer.aliases:
            continue
        member.aliases = [*member.aliases, *newcomer.aliases[: max(MAX_EXTRACTED_ALIASES - len(member.aliases), 0)]]
        member.save()
        copy_member_names(member)
