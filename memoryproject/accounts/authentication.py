from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from .models import Token, User
from .scopes import check_route_access

_TOKEN_KEY = "memoryproject.token"


def find_token(secret: str) -> Token | None:
    """Return the token with this `secret` and its owner, if the account is active. Records the date of use."""
    active_tokens = Token.objects.filter(owner__is_active=True).select_related("owner")
    try:
        token = active_tokens.get(digest=Token.hash_secret(secret))
    except Token.DoesNotExist:
        return None
    if token.last_used_on != (today := datetime.now(UTC).date()):
        Token.objects.filter(pk=token.pk).update(last_used_on=today)
    return token


class _BearerAuthentication(authentication.TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        if token := find_token(key):
            return token.owner, token
        raise AuthenticationFailed("This token is unknown or revoked. Make a new one under Settings.")


def find_request_token(request: HttpRequest) -> Token | None:
    """Return the bearer token of `request` without checking its scopes. Raise `AuthenticationFailed` if invalid."""
    # Middleware and the view both ask, and DRF's request shares its META with Django's.
    if _TOKEN_KEY not in request.META:
        credentials = _BearerAuthentication().authenticate(request)  # type: ignore[arg-type]
        request.META[_TOKEN_KEY] = credentials[1] if credentials else None
    return request.META[_TOKEN_KEY]


class TokenAuthentication(_BearerAuthentication):
    """Sets `request.auth` to the token. Scopes are checked here, where `permission_classes` cannot skip them."""

    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        if not (token := find_request_token(request)):
            return None
        check_route_access(token, request.method or "", request.path_info)
        return token.owner, token


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
