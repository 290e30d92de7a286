from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import F
from django.urls import reverse

from memoryproject.accounts.models import OwnedQuerySet

from ..ledger.entries import MAX_TEXT_LENGTH
from ..models import MAX_ALIASES, MAX_NAME_LENGTH, CastMember, Chapter, Story
from ..quotes import MAX_QUOTE_LENGTH

MAX_ATTRIBUTE_LENGTH = 100


class CodexKind(models.TextChoices):
    PERSON = "person"
    PLACE = "place"
    OBJECT = "object"
    RULE = "rule"
    EVENT = "event"


class CodexEntry(models.Model):
    story = models.ForeignKey(Story, models.CASCADE, related_name="codex")
    kind = models.CharField(max_length=10, choices=CodexKind, default=CodexKind.OBJECT)
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    aliases = ArrayField(models.CharField(max_length=MAX_NAME_LENGTH), default=list, blank=True, size=MAX_ALIASES)
    description = models.TextField(max_length=MAX_TEXT_LENGTH, blank=True, help_text="What holds in every chapter.")
    member = models.OneToOneField(
        CastMember, models.SET_NULL, null=True, editable=False, related_name="+", help_text="Its names follow theirs."
    )
    edited = models.BooleanField(default=False, editable=False, help_text="If set, it stays when it has no details.")
    is_from_start = models.BooleanField(
        default=False, editable=False, help_text="The user added it. Other entries exist from their first detail on."
    )

    owner_path = "story__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "codex entries"

    def __str__(self) -> str:
        return f"Codex entry {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("story_codex_entry", args=[self.story_id, self.pk])


class CodexDetailQuerySet(OwnedQuerySet["CodexDetail"]):
    def in_reading_order(self) -> models.QuerySet:
        """Return the details that are not removed, each with its chapter's `number`, which is None from the start."""
        details = self.filter(is_removed=False).annotate(number=F("chapter__number"))  # type: ignore[no-redef]
        return details.order_by(F("number").asc(nulls_first=True), F("offset").asc(nulls_last=True), "pk")


class CodexDetail(models.Model):
    """The value of one attribute of an entry, from a point in the book until a later detail changes it."""

    entry = models.ForeignKey(CodexEntry, models.CASCADE, related_name="details")
    chapter = models.ForeignKey(
        Chapter, models.CASCADE, null=True, blank=True, related_name="+", help_text="Empty if it holds from the start."
    )
    attribute = models.CharField(max_length=MAX_ATTRIBUTE_LENGTH, help_text="Such as age, holder or left arm.")
    value = models.TextField(max_length=MAX_TEXT_LENGTH)
    quote = models.TextField(max_length=MAX_QUOTE_LENGTH, blank=True, help_text="The chapter's words that show it.")
    offset = models.PositiveIntegerField(null=True, editable=False, help_text="Of the quote in the chapter.")
    edited = models.BooleanField(default=False, editable=False, help_text="If set, a rebuild does not change it.")
    is_removed = models.BooleanField(
        default=False, editable=False, help_text="The user deleted it. The row stops a rebuild from adding it again."
    )

    number: int | None  # Set by in_reading_order().
    owner_path = "entry__story__owner"
    objects = CodexDetailQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Codex detail {self.pk}"
