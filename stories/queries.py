"""Read-only queries shared by pages, API routes and generation steps."""

from typing import Any

from django.conf import settings
from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Left

from memoryproject.core.errors import NotFoundError
from memoryproject.llm.catalog import Model
from memoryproject.llm.tokens import scale_token_budget

from . import feedback, reviews
from .ledger.block import ContinuityBlock, build_block
from .ledger.entries import LedgerRecord, apply_corrections
from .ledger.names import CastIndex
from .ledger.threads import CALLBACK, SECRET, TENSION, Thread, build_threads, filter_by_kind
from .models import Chapter, Feedback, LedgerEntry, QualityReview, Revision, Story, VoiceReview
from .name_history import NameHistory
from .prompts.fitting import SAMPLE_CHARACTERS

FIRST_BATCH_SIZE = 3
BLOCK_CONTEXT_FRACTION = 0.3


def annotate_progress(stories: QuerySet[Story]) -> QuerySet[Story]:
    return stories.annotate(
        chapters_written=Count("chapters", filter=Q(chapters__published=True)),
        chapters_in_ledger=Count("chapters", filter=Q(chapters__ledger__complete=True)),
    )


def get_editable_chapter(story: Story, number: int) -> Chapter:
    """Return a published chapter or the next one, which is unsaved if the outline does not reach it."""
    chapter = story.chapters.filter(number=number).first() or Chapter(story=story, number=number)
    if not chapter.published and number != story.chapters.filter_published().count() + 1:
        raise NotFoundError(f"Chapter {number} is not written, and is not the next one to write.")
    return chapter


def get_next_batch_size(story: Story, written_count: int) -> int:
    """Return the number of chapters to write before the next checkpoint."""
    is_first_batch = written_count < FIRST_BATCH_SIZE and not story.imported
    size = FIRST_BATCH_SIZE - written_count if is_first_batch else settings.STORY_BATCH_CHAPTERS
    remaining_count = story.chapter_count - written_count
    return size if story.open_ended and not remaining_count else min(size, remaining_count)


def build_feedback_instructions(story: Story, number: int) -> dict[str, str]:
    """Return the prompt texts for chapter `number`, from the feedback on earlier chapters."""
    checkpoints = Feedback.objects.filter(chapter__story=story, chapter__number__lt=number)
    checkpoints = checkpoints.select_related("chapter").defer("chapter__content", "chapter__versions")
    history = list(checkpoints.order_by("chapter__number"))
    return {
        "preferences": feedback.format_preferences(history),
        "correction": feedback.format_course_correction(history),
    }


def load_cast_index(story: Story, excluded_id: int | None = None) -> CastIndex:
    return CastIndex(story.cast.exclude(pk=excluded_id or 0).values_list("pk", "name", "aliases", "edited"))


def load_records(story: Story, last_number: int | None = None) -> list[LedgerRecord]:
    entries = LedgerEntry.objects.filter(chapter__story=story, complete=True).order_by("chapter__number")
    if last_number is not None:
        entries = entries.filter(chapter__number__lte=last_number)
    rows = entries.values_list("chapter__number", "chapter__title", "data", "corrections")
    return [
        LedgerRecord(number, title or f"Chapter {number}", apply_corrections(*data_and_corrections))
        for number, title, *data_and_corrections in rows
    ]


def list_missing_entries(story: Story, number: int) -> list[int]:
    """Return the numbers of published chapters before `number` that have no complete ledger entry."""
    return list(story.chapters.without_ledger().filter(number__lt=number).values_list("number", flat=True))


def compute_context_budget(story: Story, model: Model, fraction: float) -> int:
    """Return `fraction` of the model's context window, in estimated tokens of the story's language."""
    samples = story.chapters.filter_published().values_list(Left("content", SAMPLE_CHARACTERS), flat=True)[:1]
    return scale_token_budget(model, int(model.context_tokens * fraction), samples)


def compute_block_budget(story: Story, model: Model, fraction: float = BLOCK_CONTEXT_FRACTION) -> int:
    return min(settings.STORY_CONTINUITY_TOKENS, compute_context_budget(story, model, fraction))


def compute_evidence_budget(story: Story, model: Model) -> int:
    """Return the budget of a prompt that has no continuity block, and so can spend its share on evidence too."""
    total_tokens = settings.STORY_CONTINUITY_TOKENS + settings.STORY_RECALL_TOKENS
    return min(total_tokens, compute_context_budget(story, model, BLOCK_CONTEXT_FRACTION))


def load_earlier_records(history: NameHistory) -> list[LedgerRecord]:
    """Return the records before chapter `history.number`, for a prompt about that chapter."""
    records = load_records(history.story, history.number - 1)
    # Renaming a cast member rewrites every entry, so restore the names that the book has used by this chapter.
    if names := history.build_replacements(history.story.cast.all()):
        records = [record.rename_characters(lambda name: names.get(name, name)) for record in records]
    return records


def load_block(story: Story, number: int, token_budget: int) -> ContinuityBlock:
    return build_block(load_earlier_records(NameHistory(story, number)), number, token_budget)


def _serialize_thread(thread: Thread) -> dict[str, Any]:
    data = {"id": thread.id, "source_chapter": thread.source_chapter, "status": thread.status}
    if thread.kind == SECRET:
        return data | {"secret": thread.text, "known_by": thread.people}
    if thread.kind == TENSION:
        return data | {"tension": thread.text, "between": thread.people}
    history = [
        {"chapter": number, "status": status, "context": thread.later_contexts.get(number, "")}
        for number, status in thread.history.items()
    ]
    return data | {"moment": thread.text, "context": thread.context, "history": history}


def get_ledger_data(chapter: Chapter) -> dict[str, Any] | None:
    """Return the chapter's entry with the state of every thread at its end, or None if it has no entry."""
    records = load_records(chapter.story, chapter.number)
    if not records or records[-1].number != chapter.number:
        return None
    threads = build_threads(records)
    return {
        "chapter": chapter.number,
        "chapter_title": chapter.label,
        **records[-1].entry.model_dump(),
        "callback_bank": [_serialize_thread(thread) for thread in filter_by_kind(threads, CALLBACK)],
        "secrets": [_serialize_thread(thread) for thread in filter_by_kind(threads, SECRET)],
        "tensions": [_serialize_thread(thread) for thread in filter_by_kind(threads, TENSION)],
        "corrections": LedgerEntry.objects.filter(chapter=chapter).values_list("corrections", flat=True).first(),
    }


def get_voice_review_data(chapter: Chapter) -> dict[str, Any] | None:
    review = VoiceReview.objects.filter(chapter=chapter).first()
    if not review:
        return None
    original_text = Revision.objects.filter(chapter=chapter).values_list("before", flat=True).first() or ""
    return {
        "chapter_reviewed": chapter.number,
        **reviews.add_paragraph_numbers(review.data, chapter.content, original_text),
        "flags_count": review.flags_count,
        "revision_applied": review.revision_applied,
        "outdated": review.outdated,
    }


def get_quality_review_data(chapter: Chapter) -> dict[str, Any] | None:
    return QualityReview.objects.filter(chapter=chapter).values_list("data", flat=True).first()
