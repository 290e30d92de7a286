"""Runs one step of a story: calls the model outside any transaction, then saves if the lease is still held."""

from collections.abc import Callable

from memoryproject.core.jobs.lease import Lease
from memoryproject.llm.errors import CostCapReachedError, ModelError, OutputTruncatedError

from ..actions import runs
from ..costs import charge_target
from ..models import Chapter, Status, Step, Story
from . import drafting, extracting, planning, reviewing
from .context import SaveCallback, StepContext

STEP_HANDLERS: dict[str, Callable[[StepContext], SaveCallback]] = {
    Step.BIBLE: planning.write_bible,
    Step.OUTLINE: planning.write_outline,
    Step.DRAFT: drafting.write_draft,
    Step.VOICE: reviewing.review_voices,
    Step.REVISION: reviewing.revise_draft,
    Step.QUALITY: reviewing.review_quality,
    Step.LEDGER: extracting.extract_entry,
}


def run_next_step(lease: Lease[Story]) -> None:
    story = lease.job
    with lease.open_transaction():
        story.refresh_from_db()
        runs.assign_next_step(story)
        if not story.step:
            runs.schedule_next_step(story)
            return
        story.save()
    context = StepContext(lease)
    with charge_target.set((story.pk, context.step)):
        save_result = STEP_HANDLERS[context.step](context)
    _complete_step(context, save_result)


def handle_failure(lease: Lease[Story], error: Exception) -> None:
    context = StepContext(lease)
    is_rate_limited = isinstance(error, CostCapReachedError) or (getattr(error, "retry_after", None) or 0) > 1
    is_permanent = isinstance(error, ModelError) and not error.retryable and not isinstance(error, OutputTruncatedError)
    if lease.has_attempts_left and not is_permanent and not is_rate_limited:
        with context.lock_story() as story:
            runs.schedule_next_step(story)
    elif context.step in reviewing.STEP_LABELS and not is_rate_limited:
        _complete_step(context, reviewing.skip_failed_step(context, error))
    else:
        location = f" of chapter {context.story.step_chapter}" if context.story.step_chapter else ""
        with lease.open_transaction():
            lease.release(status=Status.FAILED, error=f"The {context.step} step{location} failed. {error}")
            if context.step == Step.LEDGER:
                Chapter.objects.filter(pk=context.chapter_id or 0).update(ledger_error=str(error))


def _complete_step(context: StepContext, save_result: SaveCallback) -> None:
    with context.lock_story() as story:
        save_result(story)
        story.attempts = 0
        runs.schedule_next_step(story)
