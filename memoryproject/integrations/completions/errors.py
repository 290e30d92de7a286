"""Errors in OpenAI's shape."""

from typing import Any

from memoryproject.core.errors import ApplicationError, build_openai_error_body

# The status and code that OpenAI gives to the same cause. A client retries a 502, which cannot help with most of these.
_OPENAI_ERRORS = {
    "prompt_too_long": (400, "context_length_exceeded"),
    "images_unsupported": (400, "images_unsupported"),
    "tools_unsupported": (400, "tools_unsupported"),
    "model_request_rejected": (400, "model_request_rejected"),
    "model_declined": (400, "content_filter"),
    "model_rate_limited": (429, "model_rate_limited"),
}


class InvalidRequestError(ApplicationError):
    """`param` is the path of the invalid field or the name of the invalid header. It begins the message."""

    def __init__(self, param: str | None, problem: str, status: int = 400, code: str = "validation_failed") -> None:
        super().__init__(f"{param}: {problem}." if param else problem, code=code)
        self.param, self.status = param, status


def convert_error(error: ApplicationError) -> tuple[int, dict[str, Any]]:
    """Return the HTTP status and the body for `error`."""
    status, code = _OPENAI_ERRORS.get(error.code, (error.status, error.code))
    param = error.param if isinstance(error, InvalidRequestError) else None
    return status, build_openai_error_body(str(error), code, status, param)
