from django.http import HttpRequest
from django_htmx.middleware import HtmxDetails

from .models import User


class PageRequest(HttpRequest):
    """The type of a view's request after the middleware has authenticated it. Used only in annotations."""

    user: User
    htmx: HtmxDetails
