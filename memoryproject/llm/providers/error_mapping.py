"""Translation of SDK and HTTP errors to ModelErrors whose messages tell the user what to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

import httpx2

from ..catalog import Server, ServerKind
from ..errors import ModelDeclinedError, ModelError, ModelUnavailableError, PromptTooLongError
from ..routing import read_starter_status

STAFF_HINT = "Staff can check the connection under Settings, Models."
_TOO_LONG_PATTERN = re.compile(
    r"prompt is too long|context[ _](length|size|window|limit)|maximum context|too many tokens"
)
_NO_CREDIT_PATTERN = re.compile(r"credit balance|insufficient[ _](quota|credits)|billing_error|usage limits")
_CONTENT_FILTER_PATTERN = re.compile(r"content[ _](filter|policy|management)|moderation")
_TOOLS_PATTERN = re.compile(r"(?<![a-z])(tools?|function[ _]call)")
_STATUS_BY_ERROR_TYPE = {"overloaded_error": 529, "rate_limit_error": 429, "invalid_request_error": 400}


class RequestRejectedError(ModelError):
    """A 400 response. `mentioned_names` holds the words of its body, so that rejected fields can be omitted."""

    code = "model_request_rejected"

    def __init__(self, message: str, error_text: str = "") -> None:
        super().__init__(message)
        self.mentioned_names = set(re.findall(r"\w+", error_text))


@contextmanager
def translate_errors(server: Server, sdk: Any) -> Iterator[None]:
    """Re-raise errors of the `sdk` module, of httpx2 and of malformed response data as ModelErrors."""
    try:
        yield
    except sdk.APITimeoutError, httpx2.TimeoutException:
        raise ModelUnavailableError(
            f"{server.display_name} took too long to answer. Try again.", timed_out=True, code="model_timeout"
        ) from None
    except sdk.APIConnectionError:
        raise _build_unreachable_error(server) from None
    except httpx2.HTTPError:
        raise build_interrupted_error(server) from None
    except sdk.APIError as error:
        model_error = _translate_api_error(server, getattr(error, "response", None), error.body)
        model_error.mentions_tools = bool(_TOOLS_PATTERN.search(str(error.body).lower()))
        raise model_error from None
    except ValueError, LookupError, TypeError, AttributeError, ArithmeticError:
        raise ModelUnavailableError(
            f"{server.display_name} sent something that is not a model's answer. Try again. {STAFF_HINT}"
        ) from None


def check_content_type(server: Server, response: httpx2.Response) -> None:
    if "html" in response.headers.get("content-type", ""):
        raise ModelUnavailableError(
            f"{server.display_name} answered with a web page, so its address may be wrong. {STAFF_HINT}"
        )


def build_interrupted_error(server: Server) -> ModelUnavailableError:
    return ModelUnavailableError(f"{server.display_name} broke off before the answer was finished. Try again.")


def build_declined_error() -> ModelDeclinedError:
    return ModelDeclinedError("The model declined to answer this. Reword it, or use another model.")


def build_too_long_error() -> PromptTooLongError:
    return PromptTooLongError(
        "This is too long for the model's context. Shorten it, or ask staff to check the model's context size "
        "under Settings, Models."
    )


def _build_unreachable_error(server: Server) -> ModelUnavailableError:
    if not server.is_starter:
        hint = "Is Ollama running?" if server.kind == ServerKind.OLLAMA else "Try again in a moment."
        return ModelUnavailableError(f"The connection to {server.host} failed. {hint} {STAFF_HINT}")
    if status := read_starter_status():
        return ModelUnavailableError(f"The starter model is not ready. {status}")
    return ModelUnavailableError(
        "The starter model is not running. Try again in a moment; if that fails, restart the server "
        "or connect a model under Settings, Models."
    )


def _translate_api_error(server: Server, response: httpx2.Response | None, body: object) -> ModelError:
    name, error_text = server.display_name, str(body).lower()
    status = response.status_code if response is not None and response.status_code != 200 else _infer_event_status(body)
    if 300 <= status < 400:
        return ModelError(
            f"{name} redirects to another address, which is never followed with a key. {STAFF_HINT}",
            code="model_redirected",
        )
    if status == 402 or _NO_CREDIT_PATTERN.search(error_text):
        return ModelError(
            f"The account at {name} is out of credit. Staff can add credit there.", code="model_out_of_credit"
        )
    if status == 429:
        retry_after = _parse_retry_after(response)
        retry_hint = f"in {ceil(retry_after)} seconds" if retry_after and retry_after > 1 else "in a moment"
        return ModelUnavailableError(
            f"{name} is limiting how often it may be called. Try again {retry_hint}.",
            retry_after,
            code="model_rate_limited",
        )
    if status == 413 or _TOO_LONG_PATTERN.search(error_text):
        return build_too_long_error()
    if status in (400, 403) and _CONTENT_FILTER_PATTERN.search(error_text):
        return build_declined_error()
    if status in (401, 403):
        return ModelError(
            f"{name} did not accept the API key. Staff can enter a valid one under Settings, Models.",
            code="model_key_rejected",
        )
    if status in (404, 405):
        return ModelError(f"{name} has no such model, or its address is wrong. {STAFF_HINT}", code="model_not_found")
    if status in (503, 529):
        if server.is_starter:
            return _build_unreachable_error(server)
        return ModelUnavailableError(f"{name} is overloaded. Try again in a moment.", _parse_retry_after(response))
    if status >= 500 or status in (408, 409):
        return ModelUnavailableError(f"{name} had an error of its own ({status}). Try again in a moment.")
    message = f"{name} rejected the request ({status}). Check the preset's samplers and reply length. {STAFF_HINT}"
    return RequestRejectedError(message, error_text)


def _infer_event_status(body: object) -> int:
    """Return the HTTP status equivalent to an error event, whose response has the status 200."""
    error = body.get("error", body) if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return 500
    code = error.get("code")
    return (
        code if isinstance(code, int) and 400 <= code < 600 else _STATUS_BY_ERROR_TYPE.get(str(error.get("type")), 500)
    )


def _parse_retry_after(response: httpx2.Response | None) -> float | None:
    seconds = response.headers.get("retry-after", "") if response is not None else ""
    return float(seconds) if re.fullmatch(r"\d{1,6}(\.\d+)?", seconds) else None
