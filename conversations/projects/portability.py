"""The hooks that restore projects from an account export, and that undo such an import."""

from django.db.models import Exists, F, OuterRef, QuerySet, Subquery

from memoryproject.accounts.models import User
from memoryproject.accounts.registry import RestoreContext

from ..models import Conversation
from .models import Project, list_project_models


def release_taken_user_ids(ids: RestoreContext, projects: list[Project]) -> list[Project]:
    """Clear each `end_user` that names a project here already, since the two may be different people."""
    stored = Project.objects.for_user(ids.owner).exclude(end_user="")
    taken_ids = set(stored.filter(end_user__in=[row.end_user for row in projects]).values_list("end_user", flat=True))
    for project in projects:
        if project.end_user in taken_ids:
            project.end_user = ""
            ids.skipped_counts["The user_id of a project, which names another project here"] += 1
    return projects


def derive_partitions(owner: User, rows: QuerySet) -> None:
    """Set the derived project fields of restored `rows`. Their chat or project may have changed since an import."""
    if rows.model is not Conversation:
        chats = Conversation.objects.filter(pk=OuterRef("conversation"))
        in_projects = rows.filter(conversation__isnull=False).exclude(project=None, conversation__project=None)
        in_projects.update(project=Subquery(chats.values("project")))
    rows.filter(project__memory=Project.Memory.ISOLATED).update(partition=F("project"))
    if rows.model is Conversation:
        rows.filter(project__end_user__gt="").update(has_end_user=True)


def delete_empty_projects(owner: User, projects: QuerySet) -> None:
    has_rows = [Exists(model._default_manager.filter(project=OuterRef("pk"))) for model in list_project_models()]
    projects.filter(*(~condition for condition in has_rows), owner=owner).delete()
