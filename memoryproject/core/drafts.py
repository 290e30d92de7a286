"""Tells the browser when to delete the drafts that drafts.js stores."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

# Browsers ignore the Clear-Site-Data header over plain HTTP, which is how a phone usually reaches this server.
CLEAR_DRAFTS_COOKIE = "memoryproject_clear_drafts"


class ClearDraftsMiddleware(MiddlewareMixin):
    """Must precede SessionMiddleware, which deletes the session cookie after a sign-out or an erasure.

    That includes an erasure by staff or from another browser. A session that only expired sends no cookie, so its
    drafts are still there after signing in again.
    """

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        session_cookie = response.cookies.get(settings.SESSION_COOKIE_NAME)
        if session_cookie is not None and not session_cookie.value:
            response.set_cookie(CLEAR_DRAFTS_COOKIE, "1", max_age=timedelta(days=365), samesite="Lax")
        return response
