from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.cache import patch_cache_control

from memoryproject.core.error_pages import build_error_response

View = Callable[[HttpRequest], HttpResponse]


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        if "HX-Request" in request.headers:
            # htmx would swap the redirect's sign-in page into the current page.
            return build_error_response(
                request, 401, "You are signed out. Reload the page to sign in again.", code="not_authenticated"
            )
        return super().handle_no_permission(request, view_func)

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        # Otherwise the browser's disk cache would retain deleted content and show it after sign-out.
        if "Cache-Control" not in response:
            patch_cache_control(response, no_store=True)
        return response


def time_zone_middleware(get_response: View) -> View:
    """Activate the account's time zone for pages. The API always uses UTC."""

    def activate_time_zone(request: HttpRequest) -> HttpResponse:
        if request.path.startswith("/api/") or not request.user.is_authenticated:
            return get_response(request)
        with timezone.override(request.user.time_zone):
            return get_response(request)

    return activate_time_zone
