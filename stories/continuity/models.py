from django.db import models

from ..models import Chapter, ChapterChild


class FlagKind(models.TextChoices):
    CONTRADICTION = "contradiction", "Contradiction"
    KNOWS_TOO_MUCH = "knows_too_much", "Not yet known to them"


class ContinuityFlag(ChapterChild):
    """A sentence that conflicts with the book. It is deleted when either quote leaves its chapter."""

    chapter = models.ForeignKey(Chapter, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=20, choices=FlagKind)
    sentence = models.TextField()
    issue = models.TextField()
    evidence = models.TextField()
    evidence_chapter = models.ForeignKey(
        Chapter, models.CASCADE, null=True, related_name="+", help_text="Empty if the evidence is the writer's note."
    )
