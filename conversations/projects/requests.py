"""The project that an HTTP request names with `project` or `user_id`, or that its token is bound to."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from django.apps import apps
from django.http import Http404
from rest_framework import permissions, serializers
from rest_framework.request import Request

from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError, NotFoundError

from .lookup import resolve_project
from .models import Project, get_partition_id

# The routes that apply a project.
PROJECT_ROUTE = re.compile(
    r"/api/(conversations|messages|documents|projects"
    r"|memory/(search|stats|clear|context|timeline|facts|proposals))(/|$)"
)
# The other routes on which ignoring a project would read or change the account's own memory.
_ACCOUNT_ROUTE = re.compile(r"/api/(memory|account|imports|summary-parts|characters/(.*/)?(memories|card))")
# For each collection: its model, and the lookup to the project or partition that a row must be in.
_ROW_LOOKUPS = {
    "projects": ("conversations.Project", "pk"),
    "conversations": ("conversations.Conversation", "project"),
    "messages": ("conversations.Message", "conversation__project"),
    "documents": ("recall.Document", "partition"),
    "documents/passages": ("recall.Passage", "search_index__partition"),
    "memory/facts": ("facts.Fact", "partition"),
    "memory/proposals": ("tools.ForgetProposal", "end_user_project"),
}
_ROW_ROUTE = re.compile(rf"/api/({'|'.join(_ROW_LOOKUPS)})/(\d+)")


class ProjectSelector(serializers.Serializer):
    project = serializers.IntegerField(
        required=False, allow_null=True, min_value=1, max_value=2**63 - 1, help_text="The id of a project."
    )
    user_id = serializers.CharField(
        required=False,
        allow_null=True,
        allow_blank=True,
        trim_whitespace=False,
        write_only=True,
        help_text="Instead of `project`: any string that names an end user, who gets an isolated project.",
    )


def get_request_project(request: Request, create: bool = False) -> Project | None:
    """Return the project that the query string or the body names. `create` stores one for a new `user_id`."""
    return select_project(request, _list_sources(request), create)


def select_project(request: Any, sources: Sequence[Mapping[str, Any]], create: bool = False) -> Project | None:
    """Return the project that `sources` name or, if they name none, the one that the request's token is bound to."""
    values: dict[str, Any] = {}
    for source in filter(_names_project, sources):
        for name, value in ProjectSelector().run_validation(source).items():
            if value is not None and values.setdefault(name, value) != value:
                raise ApplicationError(f"The query and the body differ in `{name}`.", code="ambiguous_project")
    bound_project_id = _get_bound_project_id(request)
    return resolve_project(request.user, values.get("project"), values.get("user_id"), bound_project_id, create)


def get_page_project(request: PageRequest) -> Project | None:
    if not (pk := request.POST.get("project") or request.GET.get("project")):
        return None
    if not pk.isdecimal() or len(pk) > 18:
        raise Http404
    return resolve_project(request.user, int(pk))


class ProjectPermission(permissions.BasePermission):
    """Keeps a request that has a project away from the rows of other projects, and from routes without projects."""

    def has_permission(self, request: Request, view: Any) -> bool:
        if not PROJECT_ROUTE.match(request.path):
            if _ACCOUNT_ROUTE.match(request.path) and any(map(_names_project, _list_sources(request))):
                raise ApplicationError(
                    "This route acts on the account itself, so it takes neither `project` nor `user_id`. "
                    "To erase an end user, delete their project.",
                    code="project_not_supported",
                )
        elif match := _ROW_ROUTE.match(request.path):
            # The body of such a PATCH names the project to move the chat to.
            is_move = request.method == "PATCH" and match[1] == "conversations" and match[0] == request.path
            if project := select_project(request, [request.query_params] if is_move else _list_sources(request)):
                is_bound = _get_bound_project_id(request) is not None
                is_bound_write = is_bound and request.method not in permissions.SAFE_METHODS
                _check_row_in_project(match[1], int(match[2]), project, is_bound_write)
        return True


def _check_row_in_project(collection: str, pk: int, project: Project, is_bound_write: bool) -> None:
    model_label, lookup = _ROW_LOOKUPS[collection]
    if is_bound_write and lookup == "partition":
        lookup = "project"  # A token of a shared project reads the account's memory, but changes only the project's.
    value = get_partition_id(project) if lookup.endswith("partition") else project.pk
    if not apps.get_model(model_label).objects.filter(pk=pk, owner=project.owner_id).filter(**{lookup: value}).exists():
        raise NotFoundError(f"The project of this request has no such item under /api/{collection}.")


def _get_bound_project_id(request: Any) -> int | None:
    return request.auth.project_id if request.auth else None


def _names_project(source: Mapping[str, Any]) -> bool:
    return source.get("project") is not None or source.get("user_id") is not None


def _list_sources(request: Request) -> list[Mapping[str, Any]]:
    """Return the query string, and the body if it is an object. The view reports any other shape or media type."""
    is_parsable = request.content_type.startswith(tuple(parser.media_type for parser in request.parsers or ()))
    if is_parsable and isinstance(request.data, Mapping):
        return [request.query_params, request.data]
    return [request.query_params]
