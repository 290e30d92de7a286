"""Applies each form submission once, however often a double click or a reload repeats the request.

A plain form carries its key in a hidden field, which `{% csrf_token %}` renders. For htmx, idempotency.js sends a
header. A request repeats another if the account, key, URL and values are all equal.
"""

import json
import re
import time
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from .database import release_connection
from .error_pages import convert_error_to_response
from .errors import ApplicationError, ConflictError, NotFoundError
from .models import FormSubmission

KEY_FIELD = "idempotency_key"
KEY_HEADER = "Idempotency-Key"
KEY_PATTERN = re.compile(r"[A-Za-z0-9_-]{16,64}")
APPLIED_HEADER = "Form-Applied"
# Tells drafts.js on the next page which draft the server now has.
APPLIED_COOKIE = "memoryproject_applied"
RETENTION = timedelta(days=7)
WAIT_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.1


def mark_applied(response: HttpResponse) -> HttpResponse:
    """Mark a 200 response to a plain form as applied. Otherwise it is treated as a validation error."""
    response[APPLIED_HEADER] = "true"
    return response


def delete_expired_submissions() -> None:
    FormSubmission.objects.filter(created_at__lt=timezone.now() - RETENTION).delete()


class IdempotencyMiddleware(MiddlewareMixin):
    def process_view(self, request: Any, *view: Any) -> HttpResponse | None:
        if request.method != "POST" or request.path.startswith("/api/"):
            return None
        if not (key := _get_key(request)) or not request.user.is_authenticated:
            return None
        try:
            submission, claimed = _claim_submission(request.user.pk, _compute_digest(request, key))
        except ApplicationError as error:
            return convert_error_to_response(request, error)
        if claimed:
            request.form_submission = submission
            return None
        return _acknowledge_key(request, _build_replay(request, submission))

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if not (submission := getattr(request, "form_submission", None)):
            return response
        rows = FormSubmission.objects.filter(pk=submission.pk)
        if not _is_applied(request, response):
            rows.delete()
            return response
        location = urlsplit(response.get("Location") or response.get("HX-Redirect") or "")
        rows.update(applied=True, redirect_path=location.path + (location.fragment and f"#{location.fragment}"))
        return _acknowledge_key(request, response)


def _get_key(request: HttpRequest) -> str:
    return request.headers.get(KEY_HEADER) or request.POST.get(KEY_FIELD, "")


def _compute_digest(request: HttpRequest, key: str) -> str:
    """Return an HMAC of the request. The random `key` is not stored, so the digest cannot confirm guessed values."""
    if not KEY_PATTERN.fullmatch(key):
        raise ApplicationError(
            f"{KEY_FIELD} must be 16 to 64 letters, digits, '-' or '_'.", code="invalid_idempotency_key"
        )
    values = sorted(item for item in request.POST.lists() if item[0] not in ("csrfmiddlewaretoken", KEY_FIELD))
    files = [(name, file.name, file.size) for name in request.FILES for file in request.FILES.getlist(name)]
    payload = json.dumps([request.user.pk, key, request.get_full_path(), values, files])
    return salted_hmac("form submission", payload, algorithm="sha256").hexdigest()


def _claim_submission(owner_id: int, digest: str) -> tuple[FormSubmission, bool]:
    """Return the submission, and whether this request claimed it. If it did not, the submission was applied.

    Waits while a concurrent request holds the claim, and takes the claim over if that request fails.
    """
    while True:
        try:
            submission, claimed = FormSubmission.objects.get_or_create(digest=digest, owner_id=owner_id)
        except IntegrityError:
            raise NotFoundError("This account or form no longer exists. Reload the page.") from None
        if claimed or submission.applied:
            return submission, claimed
        if abs(timezone.now() - submission.created_at).total_seconds() > WAIT_TIMEOUT_SECONDS:
            raise ConflictError(
                "This form was already submitted, and that request has not finished. "
                "Check whether it took effect before you submit it again from a reloaded page.",
                code="submission_in_progress",
            )
        release_connection()
        time.sleep(POLL_INTERVAL_SECONDS)


def _is_applied(request: HttpRequest, response: HttpResponseBase) -> bool:
    # A download can be repeated, and a streamed chat message has a key of its own.
    if response.status_code >= 400 or response.streaming:
        return False
    return response.status_code != 200 or "HX-Request" in request.headers or APPLIED_HEADER in response


def _build_replay(request: HttpRequest, submission: FormSubmission) -> HttpResponse:
    if "HX-Request" in request.headers:
        path = submission.redirect_path
        response = HttpResponseClientRedirect(path) if path else HttpResponse(status=204)
        response["Idempotent-Replayed"] = "true"
        return response
    messages.info(request, "This form was already submitted, so nothing was done twice.")
    return HttpResponseRedirect(submission.redirect_path or request.path)


def _acknowledge_key[Response: HttpResponseBase](request: HttpRequest, response: Response) -> Response:
    if "HX-Request" not in request.headers:
        response.set_cookie(APPLIED_COOKIE, _get_key(request), samesite="Lax")
    return response
