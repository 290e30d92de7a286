from django.db import models
from django.utils import timezone

from memoryproject.accounts.models import OwnedQuerySet

from ..models import MAX_NAME_LENGTH, Chapter, Story


class Autosave(models.Model):
    """The unpublished text of an editor. Two editors that diverge get a row each, so neither overwrites the other."""

    story = models.ForeignKey(Story, models.CASCADE, related_name="autosaves")
    chapter = models.ForeignKey(
        Chapter, models.CASCADE, null=True, related_name="autosaves", help_text="Empty for a chapter with no plan yet."
    )
    title = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    content = models.TextField(blank=True)
    base_checksum = models.CharField(max_length=64, help_text="Of the published text that the editor started from.")
    revision = models.PositiveIntegerField(default=0)
    updated_at = models.DateTimeField(default=timezone.now)

    owner_path = "story__owner"
    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Autosave {self.pk}"
