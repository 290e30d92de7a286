"""The search index. Its rows are deleted with their sources by ON DELETE CASCADE, which the migrations add in SQL."""

from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Func, Q
from pgvector.django import HalfVectorField

from conversations.models import Conversation, Message
from conversations.projects.models import Project
from conversations.witnesses import WitnessedQuerySet
from memoryproject.accounts.models import OwnedQuerySet, User

from .documents import Page

_SQL_CASCADE: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False}


class LiteralField(models.TextField):
    """A column of type `column_type`, read and written as its literal.

    It serves `varbit` columns: pgvector's BitField has a fixed length, and the embedder's dimension is a setting.
    """

    def __init__(self, column_type: str, **options: Any) -> None:
        self.column_type = column_type
        super().__init__(**options)

    def db_type(self, connection: Any) -> str:
        return self.column_type

    def deconstruct(self) -> Any:
        name, path, _, options = super().deconstruct()
        return name, path, [self.column_type], options


class SearchIndex(models.Model):
    """The index of one partition's messages, or of its documents. It is the unit of search and of worker scheduling."""

    class Kind(models.TextChoices):
        MESSAGES = "messages"
        DOCUMENTS = "documents"

    owner = models.ForeignKey(User, related_name="+", **_SQL_CASCADE)
    partition = models.ForeignKey(Project, models.CASCADE, null=True, related_name="+")
    kind = models.CharField(max_length=9, choices=Kind)
    size = models.IntegerField(default=0, help_text="The passage count.")
    embedder = models.IntegerField(db_index=True, help_text="The key of the embedder that its vectors use.")
    enqueue_sequence = models.BigIntegerField(default=0, help_text="Only the task with the latest value re-enqueues.")
    last_group_number = models.IntegerField(default=0, help_text="Group numbers are never reused.")
    has_gaps = models.BooleanField(default=False, help_text="Messages were stored while MEMORY_ENABLED was off.")

    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["id"], condition=Q(has_gaps=True), name="search_index_gaps")]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "kind", "partition"], nulls_distinct=False, name="search_index_unique"
            )
        ]

    def __str__(self) -> str:
        return f"Search index {self.pk}"


class VisibilityGroup(models.Model):
    """The passages of one chat that have the same witnesses. A search computes its scope from these few rows."""

    search_index = models.ForeignKey(SearchIndex, related_name="groups", **_SQL_CASCADE)
    owner = models.ForeignKey(User, related_name="+", **_SQL_CASCADE)
    conversation = models.ForeignKey(Conversation, null=True, related_name="+", **_SQL_CASCADE)
    number = models.IntegerField(help_text="Sequential within its index, so that a small bitmap can hold a set.")
    size = models.IntegerField(default=0, help_text="The passage count. An empty group is deleted.")
    witnesses = ArrayField(models.BigIntegerField())

    partition_path = "search_index__partition"
    objects = WitnessedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["search_index", "conversation"], name="visibility_group_chat")]

    def __str__(self) -> str:
        return f"Visibility group {self.pk}"


class Passage(models.Model):
    """A span of a message or of a document's page. It stores offsets and hashes, and none of the text."""

    search_index = models.ForeignKey(SearchIndex, related_name="passages", **_SQL_CASCADE)
    owner = models.ForeignKey(User, related_name="+", **_SQL_CASCADE)
    conversation = models.ForeignKey(Conversation, null=True, related_name="+", **_SQL_CASCADE)
    message = models.ForeignKey(Message, null=True, related_name="passages", **_SQL_CASCADE)
    version_id = models.BigIntegerField(null=True)
    page = models.ForeignKey(Page, null=True, related_name="passages", **_SQL_CASCADE)
    created_at = models.DateTimeField()
    position = models.IntegerField(help_text="Of its message in the chat, or its own on the page.")
    start = models.IntegerField()
    stop = models.IntegerField()
    traits = models.IntegerField(help_text="Bits of text.traits.Trait.")
    passage_count = models.IntegerField(help_text="How many passages its message has.")
    group_number = models.IntegerField(help_text="The number of its VisibilityGroup.")
    terms = ArrayField(models.IntegerField())

    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["search_index", "created_at"], name="passage_time"),
            models.Index(fields=["message"], condition=Q(message__isnull=False), name="passage_message"),
            models.Index(fields=["page"], condition=Q(page__isnull=False), name="passage_page"),
            models.Index(
                fields=["conversation", "position"],
                condition=Q(start=0, page__isnull=True),
                name="passage_neighbours",
            ),
            # Every search would have to scan the pending list.
            GinIndex(
                "terms",
                Func("group_number", template="ARRAY[%(expressions)s]", output_field=ArrayField(models.IntegerField())),
                fastupdate=False,
                name="passage_terms",
            ),
        ]

    def __str__(self) -> str:
        return f"Passage {self.pk}"


class Vector(models.Model):
    # Copied from the passage, so that an index-only scan can apply a scope.
    SCOPE_FIELDS = ["group_number", "position", "traits", "created_at"]

    passage = models.OneToOneField(Passage, primary_key=True, related_name="vector", **_SQL_CASCADE)
    search_index = models.ForeignKey(SearchIndex, related_name="+", **_SQL_CASCADE)
    embedder = models.IntegerField()
    signs = LiteralField("varbit")
    values = HalfVectorField()
    tokens = models.BinaryField(help_text="The embedder's ids of the content tokens.")
    group_number = models.IntegerField()
    position = models.IntegerField()
    traits = models.IntegerField()
    created_at = models.DateTimeField()

    owner_path = "search_index__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(
                fields=["search_index", "embedder", "group_number"],
                include=["passage", "created_at", "position", "traits", "signs"],
                name="vector_signs",
            )
        ]

    def __str__(self) -> str:
        return f"Vector {self.pk}"


class IndexJob(models.Model):
    """A message or page whose terms are pending, or a passage whose vector is pending.

    Any change to the text deletes the job, so if the job still exists, the worker's copy of the text is current.
    """

    class Stage(models.IntegerChoices):
        LIVE_TERMS = 0
        LIVE_VECTOR = 1
        TERMS = 2
        VECTOR = 3

    MAX_ATTEMPTS = 3

    search_index = models.ForeignKey(SearchIndex, related_name="jobs", **_SQL_CASCADE)
    message = models.ForeignKey(Message, null=True, related_name="+", **_SQL_CASCADE)
    page = models.ForeignKey(Page, null=True, related_name="jobs", **_SQL_CASCADE)
    passage = models.ForeignKey(Passage, null=True, related_name="+", **_SQL_CASCADE)
    stage = models.SmallIntegerField(choices=Stage)
    attempts = models.SmallIntegerField(default=0)

    owner_path = "search_index__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["search_index", "stage", "id"], name="job_next"),
            models.Index(fields=["message"], condition=Q(message__isnull=False), name="job_message"),
            models.Index(fields=["page"], condition=Q(page__isnull=False), name="job_page"),
            models.Index(fields=["passage"], condition=Q(passage__isnull=False), name="job_passage"),
        ]

    def __str__(self) -> str:
        return f"Index job {self.pk}"
