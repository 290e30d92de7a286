"""Optimistic concurrency for edit forms.

A revision is `<model>.<id>:<digest of the values that the form showed>`, posted back in a hidden field. It is
computed from the values, so no table needs a counter and changes through the API or a worker count too.
"""

import json
from collections.abc import Mapping
from typing import Any

from django import forms
from django.db.models import Model
from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin

from .error_pages import NOT_FOUND_MESSAGE, convert_error_to_response
from .errors import ApplicationError, ConflictError, NotFoundError
from .idempotency import KEY_FIELD

REVISION_FIELD = "revision"
REVISION_HEADER = "Form-Revision"
STALE_FORM_MESSAGE = (
    "This was changed elsewhere after you opened the form, so nothing was saved. Your text is kept. "
    "Compare it in a new tab, or save again to replace the other change."
)
STALE_PAGE_MESSAGE = (
    "This was changed elsewhere after the page was loaded, so nothing was done. Go back, reload and try again."
)


class StaleFormError(ConflictError):
    def __init__(self, current_revision: str, message: str = STALE_FORM_MESSAGE) -> None:
        super().__init__(message, code="stale_form")
        self.current_revision = current_revision


def compute_revision(row: Model, *values: Any) -> str:
    payload = json.dumps(values, sort_keys=True, default=str)
    digest = salted_hmac("form revision", payload, algorithm="sha256").hexdigest()[:20]
    return f"{row._meta.label_lower}.{row.pk or 0}:{digest}"


def parse_row_id(data: Mapping[str, Any], model: type[Model]) -> int | None:
    """Return the id in the posted revision. It is None without a revision of `model`, or for an unsaved row."""
    label, _, row_id = data.get(REVISION_FIELD, "").partition(":")[0].rpartition(".")
    if label != model._meta.label_lower or not row_id.isdecimal() or len(row_id) > 18:
        return None
    return int(row_id) or None


def is_stale(data: Mapping[str, Any], current_revision: str) -> bool:
    """Return whether the posted revision is outdated. A request without a revision is unconditional."""
    return data.get(REVISION_FIELD, current_revision) != current_revision


def check_revision(data: Mapping[str, Any], current_revision: str, message: str = STALE_FORM_MESSAGE) -> None:
    """Raise `StaleFormError` if the posted revision is outdated. For views that do not render their form again."""
    if is_stale(data, current_revision):
        raise StaleFormError(current_revision, message)


def attach_revision(form: forms.BaseForm, row: Model, *other_values: Any) -> str:
    """Set and return `form.revision`, from the form's initial values. A stale bound form gets a non-field error.

    The form is rendered again with the current revision, so a second submission replaces the other change.
    """
    revision = compute_revision(row, {field.name: _normalize_value(field.initial) for field in form}, *other_values)
    form.revision = revision  # type: ignore[attr-defined]
    if form.is_bound and is_stale(form.data, revision):
        form.add_error(None, forms.ValidationError(STALE_FORM_MESSAGE, code="stale_form"))
    return revision


def _normalize_value(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, Model) for item in value):
        return sorted(item.pk for item in value)
    return value


class RevisionMiddleware(MiddlewareMixin):
    """Keeps the typed text when an edit form is rejected and cannot be rendered again, as when its row is deleted."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, ApplicationError | Http404) or request.path.startswith("/api/"):
            return None
        if REVISION_FIELD not in request.POST:
            return None
        if "HX-Request" not in request.headers:
            error = exception if isinstance(exception, ApplicationError) else NotFoundError(NOT_FOUND_MESSAGE)
            context = {"message": str(error), "typed_values": _list_typed_values(request)}
            context["refused_key"] = request.POST.get(KEY_FIELD, "")
            return HttpResponse(render_to_string("forms/refused.html", context), status=error.status)
        if not isinstance(exception, StaleFormError):
            return None
        response = convert_error_to_response(request, exception)
        response[REVISION_HEADER] = exception.current_revision
        return response


def _list_typed_values(request: HttpRequest) -> list[tuple[str, str]]:
    """Return (label, text) for each posted value, except secrets, numbers and checkboxes."""
    excluded = {"csrfmiddlewaretoken", KEY_FIELD, REVISION_FIELD, *getattr(request, "sensitive_post_parameters", ())}
    return [
        (name.replace("_", " ").capitalize(), value)
        for name, values in request.POST.lists()
        for value in values
        if name not in excluded and value.strip() and value != "on" and not value.isdecimal()
    ]
