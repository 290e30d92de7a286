"""Model call entry points. Each checks the account's cost cap and records one Usage row, whatever the outcome."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

from asgiref.sync import async_to_sync
from pydantic import BaseModel

from memoryproject.core.database import get_account_write_lock, run_database_call

from .catalog import Model
from .errors import ModelError, OutputTruncatedError
from .limits import check_cost_cap
from .messages import (
    Completion,
    ContentPart,
    EventStream,
    ModelRequest,
    ReasoningPart,
    StreamFinished,
    TextDelta,
    TextPart,
    ToolCallPart,
)
from .model_call import ModelCall
from .structured_output import build_strict_schema, parse_output


async def stream_events(
    model: Model, request: ModelRequest, *, owner_id: int, purpose: str, skip_cost_cap_check: bool = False
) -> EventStream:
    """Yield the response's events, ending with one `StreamFinished`. To stop early, close the generator.

    The cost cap check can be skipped by a caller that has just passed the reply quota check, which includes it.
    """
    if not skip_cost_cap_check:
        await run_database_call(check_cost_cap, owner_id)
    call = ModelCall(model, request, owner_id, purpose)
    async with _open_recorded_stream(call) as events:
        async for event in events:
            if not isinstance(event, StreamFinished):
                yield event
    # The usage row is saved before this event, so a caller may stop reading at it.
    yield StreamFinished(call.cut_off, call.token_counts)


def generate_text(
    model: Model, request: ModelRequest, *, owner_id: int, purpose: str, on_text: Callable[[str], object] | None = None
) -> Completion:
    """Return the whole response.

    `on_text` receives each text delta in the caller's thread. It may query the database, and may raise to cancel.
    """

    async def collect_completion() -> Completion:
        content_parts: list[ContentPart] = []
        cut_off = False
        async with aclosing(stream_events(model, request, owner_id=owner_id, purpose=purpose)) as events:
            async for event in events:
                match event:
                    case TextDelta(text):
                        _append_text(content_parts, text)
                        if on_text:
                            await run_database_call(on_text, text)
                    case ReasoningPart() | ToolCallPart():
                        content_parts.append(event)
                    case StreamFinished():
                        cut_off = event.cut_off
        return Completion(content_parts, cut_off)

    return async_to_sync(collect_completion)()


def _append_text(content_parts: list[ContentPart], text: str) -> None:
    if content_parts and isinstance(last_part := content_parts[-1], TextPart):
        content_parts[-1] = TextPart(last_part.text + text)
    else:
        content_parts.append(TextPart(text))


def generate_structured_output[OutputModel: BaseModel](
    model: Model, request: ModelRequest, output_model: type[OutputModel], *, owner_id: int, purpose: str
) -> OutputModel:
    """Return the response as a validated `output_model`. Raise `OutputTruncatedError` or `Unparseable` otherwise."""
    call = ModelCall(model, request, owner_id, purpose, build_strict_schema(output_model))

    async def collect_output() -> OutputModel:
        await run_database_call(check_cost_cap, owner_id)
        async with _open_recorded_stream(call) as events:
            deltas = [event.text async for event in events if isinstance(event, TextDelta)]
            if call.cut_off:
                raise OutputTruncatedError(
                    f"{model.name} reached its length limit before it had finished. Try a stronger model."
                )
            return parse_output("".join(deltas), output_model, model.name)

    return async_to_sync(collect_output)()


@asynccontextmanager
async def _open_recorded_stream(call: ModelCall) -> AsyncIterator[EventStream]:
    """Provide the events of `call`, and save its Usage row with the block's outcome on exit."""
    outcome = "stopped"
    try:
        async with aclosing(call.open_stream()) as events:
            yield events
        outcome = OutputTruncatedError.outcome if call.cut_off else "done"
    except ModelError as error:
        outcome = error.outcome
        raise
    finally:
        await asyncio.shield(_record_usage(call, outcome))


async def _record_usage(call: ModelCall, outcome: str) -> None:
    # The insert blocks while the account is being erased.
    async with get_account_write_lock(call.owner_id):
        await run_database_call(call.save_usage, outcome)
