import uuid

from django.contrib.postgres.fields import ArrayField
from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from characters.models import Character
from conversations.models import Conversation, Message
from conversations.projects.models import ProjectRow
from conversations.witnesses import WitnessedQuerySet
from memoryproject.accounts.models import OwnedQuerySet, User
from memoryproject.core.jobs.models import JobQuerySet, JobState

from .dates import format_relative_date


class Size(models.TextChoices):
    SMALL = "small"
    MEDIUM = "medium"
    LARGE = "large"


def new_key() -> str:
    return str(uuid.uuid4())


class Entry(ProjectRow):
    """What a character wrote about a chat. A change to a source marks it `outdated` and does not delete it."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    character = models.ForeignKey(Character, models.CASCADE, related_name="diary", db_index=False)
    witnesses = ArrayField(models.BigIntegerField(), help_text="Only its writer.")
    key = models.CharField(max_length=200, default=new_key, help_text="Its id in cards and in the API.")
    content = models.TextField()
    size = models.CharField(max_length=6, choices=Size, blank=True)
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, related_name="+")
    source_chat = models.CharField(max_length=255, blank=True)
    first_position = models.PositiveIntegerField(default=0)
    last_position = models.PositiveIntegerField(default=0)
    outdated = models.BooleanField(default=False, help_text="Its source has changed, so it stays out of prompts.")
    as_imported = models.JSONField(default=dict, help_text="Its other keys in the card that it came from.")
    created_at = models.DateTimeField(default=timezone.now)

    objects = WitnessedQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "id"]
        verbose_name_plural = "entries"
        constraints = [models.UniqueConstraint(fields=["character", "key"], name="diary_key")]

    def __str__(self) -> str:
        return f"Diary entry {self.pk}"

    def get_absolute_url(self) -> str:
        return f"{reverse('diary', args=[self.character_id])}?entry={self.pk}"

    @property
    def age(self) -> str:
        return format_relative_date(self.created_at, timezone.now())


class Source(models.Model):
    """A message that an entry was written from."""

    entry = models.ForeignKey(Entry, models.CASCADE, related_name="sources")
    message = models.ForeignKey(Message, models.CASCADE, related_name="+")
    version = models.ForeignKey(
        "conversations.Version",
        models.CASCADE,
        null=True,
        related_name="+",
        help_text="Empty once the owner has kept the entry although this message is hidden or forgotten.",
    )

    owner_path = "entry__owner"
    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Diary source {self.pk}"


class DiaryJobQuerySet(JobQuerySet["Job"], OwnedQuerySet["Job"]):  # type: ignore[override]
    job_type = "diary"
    pending_condition = Q(status="writing")
    failed_condition = Q(status="failed")
    retry_values = {"status": "writing", "error": ""}


class Job(JobState):
    """A request for a worker to write an entry. The row remains until the user dismisses its outcome."""

    class Status(models.TextChoices):
        WRITING = "writing"
        DONE = "done"
        FAILED = "failed"

    character = models.ForeignKey(Character, models.CASCADE, related_name="+")
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="+")
    size = models.CharField(max_length=6, choices=Size)
    whole = models.BooleanField(default=False)
    before = models.PositiveIntegerField(null=True, help_text="Only messages before this position are read.")
    rewrites = models.OneToOneField(Entry, models.CASCADE, null=True, related_name="rewriting")
    status = models.CharField(max_length=7, choices=Status, default=Status.WRITING)
    error = models.TextField(blank=True)
    parts_read = models.PositiveIntegerField(default=0)
    parts = models.PositiveIntegerField(default=0)

    owner_path = "character__owner"
    objects = DiaryJobQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["due_at"], condition=Q(status="writing"), name="diary_due")]
        constraints = [
            models.UniqueConstraint(
                fields=["conversation", "character"], condition=Q(rewrites=None), name="one_new_entry_at_a_time"
            )
        ]

    def __str__(self) -> str:
        return f"Diary job {self.pk}"


class DiarySchedule(models.Model):
    """The interval of a character's automatic entries. Without a row, they are disabled."""

    character = models.OneToOneField(Character, models.CASCADE, related_name="diary_schedule")
    every = models.PositiveSmallIntegerField(validators=[MinValueValidator(2)], help_text="In messages.")
    size = models.CharField(max_length=6, choices=Size, default=Size.SMALL)

    owner_path = "character__owner"
    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Diary schedule {self.pk}"
