"""Projects and partitions.

A partition is a set of memories that may meet in one prompt. Each isolated project is a partition, identified by the
project's id. All other memory of an account, that of shared projects included, is the partition None.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Self

from django.apps import apps
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from memoryproject.accounts.models import OwnedQuerySet, User
from memoryproject.core.bulk import build_id_subquery

# The primary key of a chat or project that is not stored. Queries accept it, unlike None, and match no row.
UNSTORED_ID = -1


class ProjectQuerySet(OwnedQuerySet["Project"]):
    def list_named(self, owner: Any) -> Self:
        """Return the projects that `owner` made and named. Those of end users may be far too many to list."""
        return self.for_user(owner).filter(end_user="").order_by("name", "pk")


class Project(models.Model):
    class Memory(models.TextChoices):
        SHARED = "shared", "Shared: its chats recall your other chats, and they recall its chats"
        ISOLATED = "isolated", "Isolated: its chats recall only each other, and nothing outside recalls them"

    owner = models.ForeignKey(User, models.CASCADE, related_name="projects", db_index=False)
    name = models.CharField(max_length=200)
    instructions = models.TextField(blank=True, help_text="Given to the model in every chat of the project.")
    memory = models.CharField(max_length=8, choices=Memory, default=Memory.SHARED)
    end_user = models.TextField(blank=True, help_text="The `user_id` that an app names the project by, if any.")
    created_at = models.DateTimeField(default=timezone.now)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["owner", "id"], name="project_account"),
            models.Index(fields=["owner", "name"], condition=Q(end_user=""), name="project_by_name"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["owner", "end_user"], condition=~Q(end_user=""), name="end_user_unique"),
            models.CheckConstraint(condition=Q(end_user="") | Q(memory="isolated"), name="end_user_is_isolated"),
        ]

    def __str__(self) -> str:
        return f"Project {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("project", args=[self.pk])

    @property
    def is_isolated(self) -> bool:
        return self.memory == self.Memory.ISOLATED


def get_partition_id(project: Project | None) -> int | None:
    return project.pk if project and project.is_isolated else None


class PartitionedQuerySet[Row: models.Model](OwnedQuerySet[Row]):
    """For a model with a `conversation`, or with a `partition_path`: the lookup from its rows to their partition."""

    @property
    def partition_path(self) -> str:
        return getattr(self.model, "partition_path", "conversation__partition")

    def in_partition(self, partition_id: int | None) -> Self:
        return self.filter(**{self.partition_path: partition_id})

    def exclude_end_users(self, owner: Any) -> Self:
        """Keep the rows of `owner` that are not in an end user's project."""
        isolated_projects = Project.objects.list_named(owner).filter(memory=Project.Memory.ISOLATED)
        in_own_project = Q(**{f"{self.partition_path}__in": list(isolated_projects.values_list("pk", flat=True))})
        return self.for_user(owner).filter(Q(**{self.partition_path: None}) | in_own_project)

    def split_by_partition(self) -> Iterator[tuple[int | None, Self]]:
        """Yield the id of each partition that has some of these rows, with those rows."""
        partition_ids = list(self.order_by().values_list(self.partition_path, flat=True).distinct()[:2])
        if len(partition_ids) == 1:
            yield partition_ids[0], self
        elif partition_ids:
            row_ids = defaultdict(list)
            for partition_id, pk in self.order_by().values_list(self.partition_path, "pk"):
                row_ids[partition_id].append(pk)
            for partition_id, ids in row_ids.items():
                yield partition_id, type(self)(self.model).filter(pk__in=build_id_subquery(ids))


class ProjectKey(models.ForeignKey):
    """Derives its value on insert. `bulk_create` calls this hook too, but would bypass an override of `save`."""

    def pre_save(self, model_instance: Any, add: bool) -> Any:
        if add:
            model_instance.inherit_project()
        return super().pre_save(model_instance, add)


class ProjectRow(models.Model):
    """A row that may belong to a project. If it has a `conversation`, it belongs to that chat's project."""

    project = ProjectKey(Project, models.CASCADE, null=True, blank=True, related_name="+")
    partition = ProjectKey(
        Project, models.CASCADE, null=True, editable=False, related_name="+", help_text="Its project, if isolated."
    )

    partition_path = "partition"

    class Meta:
        abstract = True

    def inherit_project(self) -> None:
        """Set `project` and `partition` from the loaded `conversation` or `project`, which must be up to date."""
        if conversation := getattr(self, "conversation", None):
            self.project_id, self.partition_id = conversation.project_id, conversation.partition_id
        elif self.project:
            self.partition_id = get_partition_id(self.project)


def list_project_models() -> list[type[ProjectRow]]:
    return [model for model in apps.get_models() if issubclass(model, ProjectRow)]
