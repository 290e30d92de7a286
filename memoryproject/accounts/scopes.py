"""Checks a request against its token's scopes and binding. Any route that the settings do not list is denied."""

import re
from collections.abc import Iterable

from django.conf import settings

from memoryproject.core.errors import ForbiddenError

from .models import Scope, Token

_ID_SEGMENT = re.compile(r"(?<=/)\d+(?=/|$)")


def check_route_access(token: Token, method: str, path: str) -> None:
    """Raise `ForbiddenError` unless `token` may call `method` on `path`."""
    route = ("GET" if method == "HEAD" else method, _ID_SEGMENT.sub("ID", path))
    if _is_listed(route, settings.PUBLIC_TOKEN_ROUTES):
        return
    route_scopes = [scope for scope, entries in settings.TOKEN_ROUTES.items() if _is_listed(route, entries)]
    if not any(map(token.has_scope, route_scopes or [Scope.ALL])):
        raise ForbiddenError(
            f"This route requires the scope {' or '.join(route_scopes) or Scope.ALL}, "
            f"and this token has {', '.join(token.scopes)}.",
            code="insufficient_scope",
        )
    if token.character_id is not None and not _is_listed(route, settings.CHARACTER_TOKEN_ROUTES):
        raise build_binding_error("This token is bound to a character, and this route is not limited to one.")
    if token.project_id is not None and not _is_listed(route, settings.PROJECT_TOKEN_ROUTES):
        raise build_binding_error("This token is bound to a project, and this route is not limited to one.")


def build_binding_error(message: str) -> ForbiddenError:
    return ForbiddenError(message, code="outside_binding")


def _is_listed(route: tuple[str, str], entries: Iterable[str]) -> bool:
    """Return whether (method, path) matches one of `entries`, each of the form "GET POST /path"."""
    method, path = route
    return any(path == entry_path and method in methods for *methods, entry_path in map(str.split, entries))
