from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import transaction
from django.http import HttpResponse

from .http import PageRequest
from .models import lock_account


def lock_account_on_post(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Run a POST under the account lock, so that no write can come between its revision check and its save."""

    @wraps(view)
    def locked_view(request: PageRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method != "POST":
            return view(request, *args, **kwargs)
        with transaction.atomic():
            lock_account(request.user.pk)
            return view(request, *args, **kwargs)

    return locked_view
