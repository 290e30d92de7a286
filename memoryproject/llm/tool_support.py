"""Tracks the models whose server rejected tools, since most model lists do not report that capability.

The record is per process and expires, so a server that is reconfigured gets tools again without any action by staff.
"""

import time

from .catalog import Model, Server, ServerKind
from .errors import ModelError, PromptTooLongError
from .providers.error_mapping import RequestRejectedError

REJECTION_TTL_SECONDS = 6 * 3600

rejection_times: dict[tuple[Server, str], float] = {}


def accepts_tools(model: Model) -> bool:
    rejected_at = rejection_times.get((model.server, model.name))
    return model.supports_tools and (rejected_at is None or time.monotonic() - rejected_at > REJECTION_TTL_SECONDS)


def record_tool_rejection(model: Model) -> None:
    rejection_times[model.server, model.name] = time.monotonic()


def is_tool_rejection(model: Model, error: ModelError) -> bool:
    """Return whether `error` may mean that the server of `model` does not accept tools or tool results."""
    if isinstance(error, PromptTooLongError):
        return False
    # A chat template that cannot render tools may fail with any message.
    return error.mentions_tools or (isinstance(error, RequestRejectedError) and model.server.kind != ServerKind.CLAUDE)
