"""The voice review, revision and quality review steps. Results stay in `Chapter.pending` until publication."""

from typing import Any

from django.conf import settings

from memoryproject.llm.catalog import Model
from memoryproject.llm.routing import resolve_model

from .. import reviews
from ..actions.chapters import publish_text
from ..bible import MAX_CAST_TOKENS, describe_brief, describe_cast
from ..continuity.flags import save_flags, verify_flags
from ..ledger.entries import JsonObject
from ..models import Chapter, QualityReview, ReviewMode, Revision, Step, Story, VoiceReview
from ..prompts.fitting import has_small_context, render_check_rules, truncate_text
from ..prompts.outputs import QualityNotes, Replacements, VoiceNotes
from ..prompts.requests import request_output
from ..queries import compute_block_budget, compute_context_budget, load_block, load_cast_index
from ..recall.context import BookContext, load_evidence
from ..revisions import apply_replacements
from ..versions import archive_current_text, get_last_version_id
from .context import SaveCallback, StepContext

MAX_STYLE_TOKENS = 400
STEP_LABELS: dict[str, str] = {Step.VOICE: "voice review", Step.REVISION: "revision", Step.QUALITY: "quality review"}


def review_voices(context: StepContext) -> SaveCallback:
    story, chapter = context.story, context.load_chapter()
    review, flags = review_text(story, chapter.number, chapter.draft, resolve_model("review"))
    has_notes = reviews.list_revision_notes(review) or flags
    needs_revision = story.voice_review == ReviewMode.GATE and has_notes and _can_revise(chapter)
    return _build_save_callback(context, Step.REVISION if needs_revision else Step.QUALITY, voice=review, flags=flags)


def review_text(story: Story, number: int, text: str, model: Model) -> tuple[JsonObject, list[JsonObject]]:
    """Return the voice review and the continuity flags of `text` as chapter `number`, from one call."""
    # Use a smaller block than drafting does, so that the chapter still fits a small context.
    block = load_block(story, number, compute_block_budget(story, model, fraction=0.2))
    unused_tokens = min(settings.STORY_CONTINUITY_TOKENS - block.token_count, settings.STORY_RECALL_TOKENS // 2)
    evidence_budget = min(settings.STORY_RECALL_TOKENS + unused_tokens, compute_context_budget(story, model, 0.1))
    # A small context has no space for the check's instructions beside the chapter.
    rules = "" if has_small_context(model) else render_check_rules()
    evidence = load_evidence(story, number, text, evidence_budget) if rules else BookContext()
    texts = {"cast": truncate_text(describe_cast(story, number, with_ids=True), MAX_CAST_TOKENS), "chapter": text}
    notes, sent_texts = request_output(
        story, Step.VOICE, model, VoiceNotes, 4000, texts, continuity=block.text, book=evidence.text, rules=rules
    )
    review = reviews.build_voice_review(notes, load_cast_index(story), text) | _compute_coverage(sent_texts, text)
    return review, verify_flags(story, number, text, notes.continuity_errors if rules else [], evidence)


def _can_revise(chapter: Chapter) -> bool:
    """Allow one revision of a model's text, and none of the user's."""
    if "written_by" in chapter.pending:
        return True
    if not chapter.written_by or Revision.objects.filter(chapter=chapter).exists():
        return False
    # Undoing a revision deletes it, but leaves a version and the review that caused it.
    return not (get_last_version_id(chapter) and VoiceReview.objects.filter(chapter=chapter).exists())


def revise_draft(context: StepContext) -> SaveCallback:
    chapter = context.load_chapter()
    model = resolve_model("writer", name=chapter.pending.get("written_by", chapter.written_by))
    flag_notes = [
        f"At “{flag['sentence']}”: {flag['issue']} The book says: “{flag['evidence']}”"
        for flag in chapter.pending.get("flags", [])
    ]
    notes = "\n".join(f"- {note}" for note in [*flag_notes, *reviews.list_revision_notes(chapter.pending["voice"])])
    texts = {
        "style": truncate_text(f"{context.story.style}\n{describe_brief(chapter)}".strip(), MAX_STYLE_TOKENS),
        "cast": truncate_text(describe_cast(context.story, chapter.number), MAX_CAST_TOKENS),
        "chapter": chapter.draft,
        "notes": notes,
    }
    output, _ = context.request_output(model, Replacements, 3000, texts)
    text, outcomes = apply_replacements(chapter.draft, output.replacements)
    revision = {"before": chapter.draft, "replacements": outcomes}
    return _build_save_callback(context, Step.QUALITY, text if text.strip() else None, revision=revision)


def review_quality(context: StepContext) -> SaveCallback:
    # The prompt omits the ledger, so that chapters written with and without the block are scored alike.
    chapter = context.load_chapter()
    texts = {
        "brief": truncate_text(f"{chapter.brief}\n{context.story.style}".strip(), MAX_STYLE_TOKENS),
        "chapter": chapter.draft,
    }
    notes, sent_texts = context.request_output(resolve_model("review"), QualityNotes, 800, texts, number=chapter.number)
    review = reviews.build_quality_review(notes) | _compute_coverage(sent_texts, chapter.draft)
    return _build_save_callback(context, "", quality=review)


def skip_failed_step(context: StepContext, error: Exception) -> SaveCallback:
    earlier_errors = context.load_chapter().pending.get("error", "")
    message = f"{earlier_errors} The {STEP_LABELS[context.step]} failed. {error}".strip()
    return _build_save_callback(context, "" if context.step == Step.QUALITY else Step.QUALITY, error=message)


def _compute_coverage(sent_texts: dict[str, str], text: str) -> dict[str, int]:
    return {"percent_read": 100 * len(sent_texts["chapter"]) // len(text)}


def _build_save_callback(
    context: StepContext, next_stage: str, text: str | None = None, **results: Any
) -> SaveCallback:
    def save_result(story: Story) -> None:
        chapter = context.load_chapter()
        chapter.stage, chapter.draft, chapter.pending = next_stage, text or chapter.draft, chapter.pending | results
        if next_stage:
            chapter.save(update_fields=["stage", "draft", "pending"])
        else:
            _publish_draft(chapter)

    return save_result


def _publish_draft(chapter: Chapter) -> None:
    results, text = chapter.pending, chapter.draft
    chapter.review_error = results.get("error", "")
    # Keep `needs_look` if an earlier chapter changed while this one was being drafted.
    is_stale_draft = chapter.needs_look and not chapter.published
    archive_current_text(chapter, text)
    if "written_by" in results:
        chapter.written_by, chapter.with_continuity = results["written_by"], results["with_continuity"]
        VoiceReview.objects.filter(chapter=chapter).delete()
        QualityReview.objects.filter(chapter=chapter).delete()
    if text != chapter.content or "written_by" in results:
        publish_text(chapter, text)
    chapter.draft, chapter.pending = "", {}
    chapter.needs_look = is_stale_draft or (chapter.needs_look and "voice" not in results)
    chapter.save()
    if revision := results.get("revision"):
        Revision.objects.update_or_create(chapter=chapter, defaults=revision)
    if voice := results.get("voice"):
        fields = {
            "data": voice,
            "lowest_score": reviews.get_lowest_score(voice),
            "flags_count": reviews.count_flags(voice),
            "revision_applied": Revision.objects.filter(chapter=chapter).exclude(before=text).exists(),
            "outdated": False,
        }
        VoiceReview.objects.update_or_create(chapter=chapter, defaults=fields)
    if "flags" in results:
        save_flags(chapter, results["flags"])
    if quality := results.get("quality"):
        QualityReview.objects.update_or_create(chapter=chapter, defaults={"data": quality, "score": quality["score"]})
