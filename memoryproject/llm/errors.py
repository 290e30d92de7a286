"""Model call errors. A message never includes the server's response, which may contain the prompt or API key."""

from memoryproject.core.errors import ApplicationError, RateLimitError


class ModelError(ApplicationError):
    """`retryable` is True if the same request may succeed later. `outcome` is stored in `Usage.outcome`."""

    status = 502
    outcome = "failed"
    retryable = False
    code = "model_failed"
    # The server's error text refers to tool calling, so the request may succeed without tools.
    mentions_tools = False

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message, code=code or self.code)


class ModelUnavailableError(ModelError):
    """The server is unreachable or overloaded, or the stream ended early. `retry_after` is in seconds."""

    code = "model_unavailable"
    outcome = "unavailable"
    retryable = True

    def __init__(
        self, message: str, retry_after: float | None = None, timed_out: bool = False, *, code: str | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.retry_after = retry_after
        self.timed_out = timed_out


class OutputTruncatedError(ModelError):
    """The output reached `max_tokens` before it was usable."""

    code = "model_cut_off"
    outcome = "cut off"


class ModelDeclinedError(ModelError):
    """The model, or its provider's filter, refused to answer."""

    code = "model_declined"
    outcome = "declined"


class InvalidOutputError(ModelError):
    code = "model_unparseable"
    outcome = "unparseable"
    retryable = True


class PromptTooLongError(ModelError):
    """The prompt does not fit the model's context."""

    code = "prompt_too_long"
    outcome = "too long"


class CostCapReachedError(ModelError, RateLimitError):
    status = 429
    code = "cost_cap_reached"
    retryable = True
