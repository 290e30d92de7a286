from django.db import models
from django.utils import timezone

from characters.models import Character
from memoryproject.accounts.models import OwnedQuerySet

from ..models import Chapter


class IndexedText(models.Model):
    """The search keys of a text, as `ranking` encodes them."""

    terms = models.BinaryField(default=bytes)
    vector = models.BinaryField(default=bytes)
    embedder_key = models.PositiveIntegerField(default=0, help_text="Of the vector, or 0 if there is none.")

    owner_path = "chapter__story__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} {self.pk}".capitalize()


class BookPassage(IndexedText):
    """A span of a chapter's current text. A chapter's rows are deleted when that text changes."""

    chapter = models.ForeignKey(Chapter, models.CASCADE, related_name="+")
    start = models.PositiveIntegerField()
    end = models.PositiveIntegerField()
    indexed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["embedder_key"], name="book_passages_by_embedder")]


class SceneMemory(IndexedText):
    """A part of a scene that a character witnessed. It is deleted when `source_text` leaves the chapter."""

    character = models.ForeignKey(Character, models.CASCADE, related_name="+")
    chapter = models.ForeignKey(Chapter, models.CASCADE, related_name="+")
    text = models.TextField()
    source_text = models.TextField(default="", help_text="The chapter's words that `text` was taken from.")

    class Meta:
        verbose_name_plural = "scene memories"
