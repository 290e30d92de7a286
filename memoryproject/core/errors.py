"""Errors that actions raise to reject a request. Pages and the API return their message and status unchanged."""


class ApplicationError(Exception):
    """`code` is the cause's snake_case name. API clients branch on it, so a released code never changes."""

    status = 400

    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message)
        self.code = code

    def build_body(self) -> dict[str, object]:
        return build_error_body(str(self), self.code)


class ForbiddenError(ApplicationError):
    status = 403


class NotFoundError(ApplicationError):
    status = 404

    def __init__(self, message: str, *, code: str = "not_found") -> None:
        super().__init__(message, code=code)


class ConflictError(ApplicationError):
    status = 409


class TooLargeError(ApplicationError):
    status = 413


class RateLimitError(ApplicationError):
    status = 429


def build_error_body(message: str, code: str) -> dict[str, object]:
    return {"success": False, "error": message, "code": code}


def build_openai_error_body(message: str, code: str, status: int, param: str | None = None) -> dict[str, object]:
    """The body of an error under /v1. `param` names the invalid field."""
    error_type = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": error_type, "param": param, "code": code}}
