"""Finding the project that a request names."""

from django.conf import settings

from memoryproject.accounts.models import User
from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError, NotFoundError

from .models import UNSTORED_ID, Project


def resolve_project(
    owner: User,
    project_id: int | None = None,
    user_id: str | None = None,
    bound_project_id: int | None = None,
    create: bool = False,
) -> Project | None:
    """Return the project that `project_id` or `user_id` names, or else the one that the token is bound to.

    Every project other than `bound_project_id` is a 404. An unknown `user_id` gets a stored project with `create`,
    and otherwise an unstored, empty one, so that reading does not store the id of an erased end user again.
    """
    if project_id is not None and user_id is not None:
        raise ApplicationError("Give either `project` or `user_id`, not both.", code="ambiguous_project")
    projects = Project.objects.for_user(owner)
    if bound_project_id is not None:
        projects = projects.filter(pk=bound_project_id)
    if user_id is not None:
        _check_user_id(user_id)
        project = projects.filter(end_user=user_id).first()
        if not project and bound_project_id is None:
            return _build_end_user_project(owner, user_id, create)
    elif project_id is not None:
        project = projects.filter(pk=project_id).first()
    elif bound_project_id is not None:
        project = projects.first()
    else:
        return None
    if not project:
        raise NotFoundError("project: you have none with this id, or the token is bound to another.")
    return project


def resolve_project_reference(owner: User, reference: str, bound_project_id: int | None = None) -> Project | None:
    """Like `resolve_project`, for a header whose value is the id, the name or the `user_id` of a stored project."""
    if not reference:
        return resolve_project(owner, bound_project_id=bound_project_id)
    projects = Project.objects.for_user(owner)
    candidates = [projects.filter(end_user="", name=reference), projects.filter(end_user=reference)]
    if reference.isdecimal() and len(reference) < 19:
        candidates.insert(0, projects.filter(pk=reference))
    for matches in candidates:
        if len(project_ids := list(matches.values_list("pk", flat=True)[:2])) > 1:
            raise ApplicationError("Several projects have this name. Give the id of one.", code="ambiguous_project")
        if project_ids:
            return resolve_project(owner, project_ids[0], bound_project_id=bound_project_id)
    raise NotFoundError("You have no project with this id or name.")


def refresh_project(project: Project) -> Project:
    """Reload `project` after taking the account's lock, since it may have been changed or deleted meanwhile."""
    return refresh_or_raise(project, "This project has been deleted.")


def _check_user_id(user_id: str) -> None:
    if not 0 < len(user_id) <= settings.MAX_USER_ID_CHARACTERS or "\0" in user_id:
        raise ApplicationError(
            f"user_id must have 1 to {settings.MAX_USER_ID_CHARACTERS} characters, none of them NUL.",
            code="invalid_user_id",
        )


def _build_end_user_project(owner: User, user_id: str, create: bool) -> Project:
    fields = {"name": user_id[:200], "memory": Project.Memory.ISOLATED}
    if create:
        return Project.objects.get_or_create(owner=owner, end_user=user_id, defaults=fields)[0]
    return Project(pk=UNSTORED_ID, owner=owner, end_user=user_id, **fields)
