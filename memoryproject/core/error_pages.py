"""Error responses outside DRF's views: JSON for API and htmx requests, and HTML otherwise."""

import sys

from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from .errors import ApplicationError, build_error_body, build_openai_error_body
from .outages import diagnose_outage

NOT_FOUND_MESSAGE = "There is nothing at this address. It may have been deleted."


def build_error_response(request: HttpRequest, status: int, message: str, *, code: str) -> HttpResponse:
    if request.path.startswith("/v1/"):
        return JsonResponse(build_openai_error_body(message, code, status), status=status)
    if request.path.startswith("/api/") or "HX-Request" in request.headers:
        return JsonResponse(build_error_body(message, code), status=status)
    # Rendered without the request, because context processors would query a database that may be down.
    return HttpResponse(render_to_string("error.html", {"message": message}), status=status)


def convert_error_to_response(request: HttpRequest, error: ApplicationError) -> HttpResponse:
    return build_error_response(request, error.status, str(error), code=error.code)


class ApplicationErrorMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        error = exception if isinstance(exception, ApplicationError) else diagnose_outage(exception)
        return convert_error_to_response(request, error) if error else None


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        return build_error_response(
            request, 413, "This form is larger than MAX_UPLOAD_BYTES allows.", code="request_too_large"
        )
    message = "The request could not be read, or it names a host that is not in ALLOWED_HOSTS."
    return build_error_response(request, 400, message, code="bad_request")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return build_error_response(
        request, 403, "Your account may not do this. Ask the server's staff.", code="permission_denied"
    )


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return build_error_response(
        request, 403, "This page has expired. Copy what you typed, reload and try again.", code="csrf_failed"
    )


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/") and not request.resolver_match:
        message = "The API has no such route. /api/docs lists them; none ends in a slash."
        return build_error_response(request, 404, message, code="route_not_found")
    if request.path.startswith("/v1/"):
        message = "This server has only /v1/models and /v1/chat/completions."
        return build_error_response(request, 404, message, code="route_not_found")
    return build_error_response(request, 404, NOT_FOUND_MESSAGE, code="not_found")


def server_error(request: HttpRequest) -> HttpResponse:
    # An exception in a middleware, such as a failed session write, does not reach `process_exception`.
    if error := diagnose_outage(sys.exception()):
        return convert_error_to_response(request, error)
    return build_error_response(
        request, 500, "The server failed. Try again; its log has the details.", code="server_error"
    )
