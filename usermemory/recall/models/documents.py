from typing import Self

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils import timezone

from conversations.models import Conversation
from conversations.projects.models import PartitionedQuerySet, ProjectRow
from memoryproject.accounts.models import User


class DocumentQuerySet(PartitionedQuerySet["Document"]):
    def with_progress(self) -> Self:
        """Annotate `indexing`: whether any of its index jobs are pending."""
        pending_pages = Page.objects.filter(document=OuterRef("pk"), jobs__isnull=False)
        return self.annotate(indexing=Exists(pending_pages))


class Document(ProjectRow):
    """The text of an uploaded file. The file itself is not stored."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="documents")
    conversation = models.ForeignKey(
        Conversation,
        models.CASCADE,
        null=True,
        related_name="documents",
        help_text="The one chat that may use it. Without one, it belongs to the account.",
    )
    name = models.CharField(max_length=255)
    page_count = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=timezone.now)

    objects = DocumentQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["owner"], condition=models.Q(partition=None), name="document_shared")]

    def __str__(self) -> str:
        return f"Document {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("document", args=[self.pk])


class Page(models.Model):
    document = models.ForeignKey(Document, models.CASCADE, related_name="pages", db_index=False)
    number = models.PositiveIntegerField()
    text = models.TextField(blank=True)
    forgotten = ArrayField(models.IntegerField(), default=list, help_text="Where its forgotten passages start.")

    owner_path = "document__owner"
    partition_path = "document__partition"
    objects = PartitionedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["document", "number"], name="page_number")]

    def __str__(self) -> str:
        return f"Page {self.pk}"
