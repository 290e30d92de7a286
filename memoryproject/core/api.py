"""DRF parser, pagination and exception handling for all API routes."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

from django.core.exceptions import ValidationError as DjangoValidationError
from django.http import Http404
from rest_framework import negotiation, pagination, parsers, serializers, views
from rest_framework.exceptions import NotAcceptable, NotAuthenticated, UnsupportedMediaType, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from .error_pages import NOT_FOUND_MESSAGE
from .errors import ApplicationError, build_error_body
from .text import load_json

_MESSAGE_OVERRIDES: dict[type[Exception], str] = {
    Http404: NOT_FOUND_MESSAGE,
    NotAuthenticated: "Send the header `Authorization: Bearer TOKEN`. /api/docs says how to make a token.",
    UnsupportedMediaType: "Send JSON with `Content-Type: application/json`, or a file as multipart, named `file`.",
}


class JSONParser(parsers.JSONParser):
    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        return load_json(stream.read(), "The request body")


class LenientNegotiation(negotiation.DefaultContentNegotiation):
    """Never responds with 406, because routes that stream events or send files set their own content type."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        try:
            return super().select_renderer(request, renderers, format_suffix)
        except NotAcceptable:
            return renderers[0], renderers[0].media_type


class Pagination(pagination.CursorPagination):
    """Cursor pagination by descending id, or by the view's `ordering`."""

    page_size = 100
    max_page_size = 1000
    page_size_query_param = "limit"

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        try:
            return super().paginate_queryset(queryset, request, view)
        except ValueError, DjangoValidationError:
            raise ApplicationError(
                "The `cursor` parameter is invalid. Follow `next` as it was given.", code="invalid_cursor"
            ) from None

    def get_ordering(self, request: Request, queryset: Any, view: Any) -> tuple[str, ...]:
        return tuple(getattr(view, "ordering", ["-id"]))


def validate_request[S: serializers.BaseSerializer](serializer_class: type[S], request: Request, data: Any = None) -> S:
    """Return a validated serializer for `data`, which defaults to the request body. Invalid input causes a 400."""
    serializer = serializer_class(data=request.data if data is None else data, context={"request": request})
    serializer.is_valid(raise_exception=True)
    return serializer


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, ApplicationError):
        return Response(error.build_body(), status=error.status)
    response = views.exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, ValidationError):
        first_message = next(_iterate_error_messages(error.detail))
        response.data = build_error_body(first_message, "validation_failed") | {"fields": error.detail}
    else:
        detail = response.data["detail"]  # An ErrorDetail, which has DRF's own code, such as method_not_allowed.
        response.data = build_error_body(_MESSAGE_OVERRIDES.get(type(error)) or detail, detail.code)
    return response


def _iterate_error_messages(detail: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(detail, str):
        yield f"{'.'.join(path)}: {detail}" if path else detail
        return
    for key, nested_detail in detail.items() if isinstance(detail, dict) else enumerate(detail):
        is_unnamed = key == "non_field_errors" or (isinstance(key, int) and isinstance(nested_detail, str))
        yield from _iterate_error_messages(nested_detail, path if is_unnamed else (*path, str(key)))
