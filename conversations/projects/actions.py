"""Creating, changing and deleting projects, and moving chats between them."""

from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Model, Q, QuerySet

from memoryproject.accounts import registry
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.errors import ApplicationError, ConflictError

from ..actions.history import lock_conversation
from ..actions.messages import delete_messages
from ..models import Conversation, Message, Version
from ..provenance.dependencies import backfill_dependencies
from ..signals import project_deleting
from .changes import PartitionChanged, publish_partition_change
from .lookup import refresh_project, resolve_project
from .models import UNSTORED_ID, Project, get_partition_id, list_project_models


@transaction.atomic
def create_project(owner: User, user_id: str | None = None, **fields: Any) -> Project:
    """Create a project. With `user_id`, it is that end user's, and a conflict is raised if they have one."""
    lock_account(owner.pk)
    if user_id is None:
        return Project.objects.create(owner=owner, **_check_fields(fields))
    if (known := resolve_project(owner, user_id=user_id)) and known.pk != UNSTORED_ID:
        raise ConflictError(f"This user_id already names project {known.pk}.", code="duplicate_user_id")
    project = resolve_project(owner, user_id=user_id, create=True)
    assert project
    return change_project(project, **fields)


@transaction.atomic
def change_project(project: Project, **fields: Any) -> Project:
    """Save `fields`. If `memory` changes, the project's memory enters or leaves the account's."""
    lock_account(project.owner_id)
    old_partition_id = get_partition_id(refresh_project(project))
    for name, value in _check_fields(fields).items():
        setattr(project, name, value)
    if project.end_user and not project.is_isolated:
        raise ApplicationError("The project of a user_id is always isolated.", code="end_user_is_isolated")
    project.save()
    if old_partition_id != get_partition_id(project):
        rows = [model._default_manager.filter(project=project) for model in list_project_models()]
        _move_rows(project.owner_id, rows, old_partition_id, project)
    return project


def _check_fields(fields: dict[str, Any]) -> dict[str, Any]:
    if (length := len(fields.get("instructions", ""))) > settings.MAX_INSTRUCTIONS_CHARACTERS:
        raise ApplicationError(
            f"The instructions have {length:,} characters; the limit is {settings.MAX_INSTRUCTIONS_CHARACTERS:,}.",
            code="instructions_too_long",
        )
    return fields


@transaction.atomic
def move_conversation(conversation: Conversation, project: Project | None) -> None:
    """Move `conversation` and its memory to `project`, or out of its project.

    Its forks hold copies of its text, so they go with it if it changes partition.
    """
    if lock_conversation(conversation).project_id == (project and refresh_project(project).pk):
        return
    chat_ids = [conversation.pk]
    if conversation.partition_id != get_partition_id(project):
        chat_ids += conversation.filter_forks().values_list("pk", flat=True)
    rows = [
        model._default_manager.filter(Q(pk__in=chat_ids) if model is Conversation else Q(conversation__in=chat_ids))
        for model in list_project_models()
    ]
    _move_rows(conversation.owner_id, rows, conversation.partition_id, project)
    lock_conversation(conversation)


def _move_rows(owner_id: int, rows: list[QuerySet], old_partition_id: int | None, project: Project | None) -> None:
    row_ids: dict[type[Model], list[int]] = {query.model: list(query.values_list("pk", flat=True)) for query in rows}
    event = PartitionChanged(owner_id, old_partition_id, get_partition_id(project), row_ids)
    changes_partition = old_partition_id != event.new_partition_id and any(row_ids.values())
    if changes_partition:
        _check_no_reply_streams(owner_id, old_partition_id)
        # Old replies' dependencies are resolved through rows that the handlers delete.
        backfill_dependencies(owner_id)
    for model, ids in row_ids.items():
        values = {"has_end_user": bool(project and project.end_user)} if model is Conversation else {}
        moved_rows = model._default_manager.filter(pk__in=build_id_subquery(ids))
        moved_rows.update(project=project, partition=event.new_partition_id, **values)
    if changes_partition:
        publish_partition_change(event)


def _check_no_reply_streams(owner_id: int, partition_id: int | None) -> None:
    """A streaming reply may have recalled what is about to be separated from it, and its text is not known yet."""
    if Version.objects.filter(
        streaming_in__isnull=False, owner=owner_id, streaming_in__partition=partition_id
    ).exists():
        raise ConflictError(
            "A reply that shares this memory is still being written. Wait for it, or stop it, and try again.",
            code="reply_in_progress",
        )


def count_project_rows(project: Project) -> list[tuple[str, int]]:
    """Return (plural name, row count) for the messages, and for each table that refers to `project`."""
    counts = [("messages", Message.objects.filter(conversation__project=project).count())]
    for table in registry.get_tables().values():
        if any(field.name == "project" for field in table.model._meta.concrete_fields):
            counts.append((table.name, table.model._default_manager.filter(project=project).count()))
    return sorted((name, row_count) for name, row_count in counts if row_count)


@transaction.atomic
def delete_project(project: Project) -> None:
    """Delete `project` with its chats, documents, facts and diary entries, including pinned and edited ones."""
    lock_account(project.owner_id)
    delete_messages(project.owner_id, Message.objects.filter(conversation__project=refresh_project(project)))
    project_deleting.send(Project, project=project)
    project.delete()
