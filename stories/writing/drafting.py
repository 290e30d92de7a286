"""Generate a chapter draft. It is saved while streaming, and a truncated draft is continued by another step."""

import time
from dataclasses import dataclass, field

from memoryproject.llm import calls
from memoryproject.llm.catalog import Model
from memoryproject.llm.errors import InvalidOutputError, ModelError
from memoryproject.llm.messages import ModelRequest
from memoryproject.llm.routing import resolve_model

from .. import prose
from ..bible import describe_bible
from ..models import Chapter, ReviewMode, Step, Story
from ..prompts.fitting import (
    TOKENS_PER_WORD,
    build_request,
    has_small_context,
    limit_output_tokens,
    separate_task,
    truncate_text,
)
from ..queries import build_feedback_instructions, compute_block_budget, load_block
from ..recall.context import describe_plan, load_draft_context
from .context import SaveCallback, StepContext

SAVE_INTERVAL_SECONDS = 1
MAX_CONTINUATIONS = 8
OUTLINE_RADIUS = 12
MAX_PREVIOUS_CHAPTER_TOKENS = 8000


@dataclass
class _DraftCheckpointer:
    """A stream callback that saves the draft at most once per `SAVE_INTERVAL_SECONDS`."""

    context: StepContext
    partial_draft: str
    deltas: list[str] = field(default_factory=list)
    saved_at: float = 0

    def __call__(self, delta: str) -> None:
        self.deltas.append(delta)
        if time.monotonic() - self.saved_at >= SAVE_INTERVAL_SECONDS:
            self.save_draft()

    @property
    def text(self) -> str:
        return prose.append_continuation(self.partial_draft, "".join(self.deltas))

    def save_draft(self) -> None:
        echoes = prose.contains_prompt_markup("".join(self.deltas))
        if echoes:
            self.deltas.clear()
        with self.context.lock_story():
            Chapter.objects.filter(pk=self.context.chapter_id or 0).update(stage=Step.DRAFT, draft=self.text)
        self.saved_at = time.monotonic()
        if echoes:
            raise InvalidOutputError(
                "The model copied its notes instead of writing. Try again, or use a stronger model."
            )


def write_draft(context: StepContext) -> SaveCallback:
    chapter, model = context.load_chapter(), resolve_model("writer")
    if chapter.pending.get("continuations", 0) > MAX_CONTINUATIONS:
        with context.lock_story():
            Chapter.objects.filter(pk=chapter.pk).update(pending={})
        raise ModelError(
            f"{model.name} was cut off {MAX_CONTINUATIONS + 1} times without reaching an end. "
            "The draft is kept: try again to continue it, or finish it yourself.",
            code="model_cut_off",
        )
    checkpointer = _DraftCheckpointer(context, prose.trim_partial_word(chapter.draft))
    request = _build_draft_request(context.story, chapter, model, checkpointer.partial_draft)
    try:
        completion = calls.generate_text(
            model, request, owner_id=context.story.owner_id, purpose=context.purpose, on_text=checkpointer
        )
    finally:
        if checkpointer.deltas:
            checkpointer.save_draft()
    text = checkpointer.text if completion.cut_off else prose.finalize_draft(checkpointer.text)
    if not text or not (completion.text.strip() or prose.has_sentence_ending(text)):
        raise InvalidOutputError(
            f"{model.name} wrote nothing. Try again, or use another model.", code="model_empty_response"
        )

    def save_result(story: Story) -> None:
        if completion.cut_off:
            chapter.stage, chapter.pending = Step.DRAFT, {"continuations": chapter.pending.get("continuations", 0) + 1}
        else:
            chapter.stage = Step.QUALITY if story.voice_review == ReviewMode.OFF else Step.VOICE
            # Chapter 1 never has a block, so exclude it from the comparison on the dashboard.
            with_continuity = context.story.use_continuity if chapter.number > 1 else None
            chapter.pending = {"written_by": model.name, "with_continuity": with_continuity}
        chapter.draft = text
        chapter.save(update_fields=["stage", "draft", "pending"])

    return save_result


def _build_draft_request(story: Story, chapter: Chapter, model: Model, partial_draft: str) -> ModelRequest:
    number, word_count = chapter.number, story.chapter_words
    if has_small_context(model):
        # A longer chapter would not fit the context when it is continued or reviewed.
        word_count = min(word_count, limit_output_tokens(model, model.context_tokens) // 3)
    number_range = (number - OUTLINE_RADIUS, number + OUTLINE_RADIUS)
    nearby_chapters = story.chapters.filter(number__range=number_range).without_text()
    previous_text = story.chapters.filter(number=number - 1).values_list("content", flat=True).first() or ""
    texts = {
        "bible": describe_bible(story, number),
        "outline": "\n".join(f"{other.number}. {other.title}: {other.plan}" for other in nearby_chapters),
        **build_feedback_instructions(story, number),
        "previous_chapter": truncate_text(previous_text, MAX_PREVIOUS_CHAPTER_TOKENS, from_end=True),
        "plan": describe_plan(chapter),
        "partial_draft": partial_draft,
    }
    request, _ = build_request(
        model,
        "draft",
        story.chapter_words * TOKENS_PER_WORD + 500,
        texts,
        continuity=load_block(story, number, compute_block_budget(story, model)).text if story.use_continuity else "",
        book=load_draft_context(story, chapter, model).text,
        number=number,
        chapter_count=None if story.open_ended else story.chapter_count,
        word_count=max(word_count - prose.count_words(partial_draft), 0),
    )
    return separate_task(model, request)
