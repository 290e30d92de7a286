"""Stream a suggestion for the text in an editor. Only the usage is stored."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings

from conversations.events import format_event
from memoryproject.core.database import release_connection
from memoryproject.core.errors import ApplicationError
from memoryproject.llm import calls
from memoryproject.llm.catalog import Model
from memoryproject.llm.errors import InvalidOutputError, OutputTruncatedError, PromptTooLongError
from memoryproject.llm.limits import consume_reply_quota
from memoryproject.llm.messages import ModelRequest, StreamFinished, TextDelta
from memoryproject.llm.routing import resolve_model

from .. import prose
from ..bible import describe_bible
from ..costs import charge_target
from ..limits import check_length
from ..models import Chapter, ChargeKind
from ..prompts.fitting import TOKENS_PER_WORD, build_request, separate_task, truncate_text
from ..queries import compute_block_budget, load_block
from ..recall.context import describe_plan, load_draft_context
from ..revisions import diff_words

type Event = tuple[str, dict[str, Any]]

MAX_BEFORE_TOKENS, MAX_AFTER_TOKENS, MAX_PREVIOUS_CHAPTER_TOKENS = 6000, 1500, 1500
NEARBY_CHARACTERS = 600
CONTINUATION_WORDS, WORDS_PER_BEAT, MIN_SCENE_WORDS, MAX_SCENE_WORDS = 200, 200, 500, 2000


class Mode(StrEnum):
    REWRITE = "rewrite"
    EXPAND = "expand"
    SHORTEN = "shorten"
    CONTINUE = "continue"
    SCENE = "scene"


# The modes that replace a selection, and the length of the result relative to it.
LENGTH_RATIOS = {Mode.REWRITE: 1, Mode.EXPAND: 2, Mode.SHORTEN: 0.5}


@dataclass(frozen=True)
class SuggestionRequest:
    """The editor's text is `before + selection + after`. For a scene, `instruction` has the beats."""

    mode: str
    before: str = ""
    selection: str = ""
    after: str = ""
    instruction: str = ""

    @property
    def word_count(self) -> int:
        if self.mode in LENGTH_RATIOS:
            return max(round(prose.count_words(self.selection) * LENGTH_RATIOS[Mode(self.mode)]), 1)
        if self.mode == Mode.CONTINUE:
            return CONTINUATION_WORDS
        return min(max(WORDS_PER_BEAT * len(self.instruction.splitlines()), MIN_SCENE_WORDS), MAX_SCENE_WORDS)


def start_suggestion(chapter: Chapter, suggestion: SuggestionRequest) -> AsyncGenerator[Event]:
    """Return the events `delta` and then `done`. Bad input raises here, and a model's failure during iteration."""
    _validate_request(suggestion)
    consume_reply_quota(chapter.story.owner_id)
    model = resolve_model("writer")
    request = _build_model_request(chapter, suggestion, model)
    release_connection()
    return _stream_suggestion(chapter, suggestion, model, request)


async def format_events(events: AsyncGenerator[Event]) -> AsyncIterator[str]:
    try:
        async with aclosing(events):
            async for name, data in events:
                yield format_event(name, data)
    except ApplicationError as error:
        yield format_event("error", error.build_body())


async def wait_for_result(events: AsyncGenerator[Event]) -> dict[str, Any]:
    return [data async for _, data in events][-1]


def _validate_request(suggestion: SuggestionRequest) -> None:
    check_length(suggestion.before + suggestion.after, settings.STORY_MAX_EDITOR_CHARACTERS, "The text")
    check_length(suggestion.selection, settings.STORY_MAX_SELECTION_CHARACTERS, "The selection")
    check_length(suggestion.instruction, settings.STORY_MAX_INSTRUCTION_CHARACTERS, "The instruction")
    if suggestion.mode in LENGTH_RATIOS and not suggestion.selection.strip():
        raise ApplicationError(f"Select the text to {suggestion.mode} first.", code="selection_required")
    if suggestion.mode not in LENGTH_RATIOS and suggestion.selection:
        raise ApplicationError(f"The mode {suggestion.mode} takes no `selection`.", code="validation_failed")
    if suggestion.mode == Mode.SCENE and not suggestion.instruction.strip():
        raise ApplicationError("Type the scene's beats as the instruction, one to a line.", code="beats_required")


def _build_model_request(chapter: Chapter, suggestion: SuggestionRequest, model: Model) -> ModelRequest:
    story, number = chapter.story, chapter.number
    previous_text = story.chapters.filter(number=number - 1).values_list("content", flat=True).first() or ""
    texts = {
        "bible": describe_bible(story, number),
        "previous_chapter": truncate_text(previous_text, MAX_PREVIOUS_CHAPTER_TOKENS, from_end=True),
        "plan": describe_plan(chapter),
        "text_before": truncate_text(suggestion.before, MAX_BEFORE_TOKENS, from_end=True),
        "selection": suggestion.selection.strip(),
        "text_after": truncate_text(suggestion.after, MAX_AFTER_TOKENS),
        "instruction": suggestion.instruction.strip(),
    }
    nearby_texts = [texts["instruction"], texts["selection"], suggestion.before[-NEARBY_CHARACTERS:]]
    request, sent_texts = build_request(
        model,
        "suggestion",
        suggestion.word_count * TOKENS_PER_WORD * 2 + 1000,
        texts,
        continuity=load_block(story, number, compute_block_budget(story, model)).text if story.use_continuity else "",
        book=load_draft_context(story, chapter, model, nearby_texts).text,
        number=number,
        mode=suggestion.mode,
        word_count=suggestion.word_count,
    )
    if any(sent_texts[key] != texts[key] for key in ("selection", "instruction")):
        raise PromptTooLongError(f"The selection and instruction do not fit the context of {model.name}. Select less.")
    return separate_task(model, request)


async def _stream_suggestion(
    chapter: Chapter, suggestion: SuggestionRequest, model: Model, request: ModelRequest
) -> AsyncGenerator[Event]:
    deltas, is_cut_off, target = [], False, (chapter.story_id, ChargeKind.SUGGESTION)
    events = calls.stream_events(model, request, owner_id=chapter.story.owner_id, purpose="story suggestion")
    # The charge target is set for each step, because another task, with its own context, may close this generator.
    try:
        while True:
            with charge_target.set(target):
                event = await anext(events)
            if isinstance(event, StreamFinished):
                is_cut_off = event.cut_off
                break
            if isinstance(event, TextDelta):
                deltas.append(event.text)
                yield "delta", {"text": event.text}
    finally:
        with charge_target.set(target):
            await events.aclose()
    if is_cut_off and suggestion.selection:
        raise OutputTruncatedError(f"{model.name} was cut off before the end of the selection. Select less.")
    output = "".join(deltas)
    if prose.contains_prompt_markup(output) or not (text := _fit_to_surroundings(suggestion, output)).strip():
        raise InvalidOutputError(f"{model.name} wrote no usable text. Try again, or use a stronger model.")
    diff = await sync_to_async(lambda: list(diff_words(suggestion.selection, text)), thread_sensitive=False)()
    yield (
        "done",
        {"text": text, "diff": [{"kind": kind, "text": part} for kind, part in diff], "is_cut_off": is_cut_off},
    )


def _fit_to_surroundings(suggestion: SuggestionRequest, output: str) -> str:
    """Return `output` with the white space that it needs between `before` and `after`."""
    before, selection, after = suggestion.before, suggestion.selection, suggestion.after
    if selection:
        leading_space = selection.removesuffix(selection.lstrip())
        return leading_space + prose.normalize_text(output) + selection.removeprefix(selection.rstrip())
    if suggestion.mode == Mode.SCENE:
        prefix = "\n" * (2 - before[-2:].count("\n")) if before.strip() else ""
        suffix = "\n" * (2 - after[:2].count("\n")) if after.strip() else ""
        return prefix + prose.finalize_draft(output) + suffix
    head = before.rstrip()
    text = prose.append_continuation(head, output.rstrip()).removeprefix(head)
    # The editor still has the white space that ends `before`. Only a paragraph break adds to a trailing space.
    if not head or "\n" in before[len(head) :]:
        text = text.lstrip()
    elif head != before:
        text = text.lstrip(" ")
    return text + (" " if after[:1].strip() else "")
