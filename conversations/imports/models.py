import uuid
from collections.abc import Container
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from characters.models import Character
from memoryproject.accounts.models import OwnedQuerySet, User
from memoryproject.core.jobs.models import JobQuerySet, JobState

from ..models import Conversation
from .formats.parsed import ParsedLine


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    UNDOING = "undoing"


ACTIVE_STATUSES = [Status.QUEUED, Status.RUNNING, Status.UNDOING]


def random_path(row: models.Model, name: str) -> str:
    return f"imports/{uuid.uuid4().hex}"


def _build_array_field(help_text: str) -> Any:
    return ArrayField(models.BigIntegerField(), default=list, help_text=help_text)


class ImportQuerySet(JobQuerySet["Import"], OwnedQuerySet["Import"]):  # type: ignore[override]
    job_type = "imports"
    queue_fields = ("owner",)
    pending_condition = Q(status__in=ACTIVE_STATUSES)


class Import(JobState):
    owner = models.ForeignKey(User, models.CASCADE, related_name="imports")
    upload = models.FileField(upload_to=random_path, blank=True, help_text="Deleted when the job ends.")
    file_name = models.CharField(max_length=255, blank=True, help_text="Cleared when the job ends.")
    redacted_members = models.JSONField(default=dict, help_text="The kind of each overwritten ZIP member, by offset.")
    status = models.CharField(max_length=7, choices=Status, default=Status.QUEUED)
    error = models.TextField(blank=True)
    progress = models.FloatField(default=0, help_text="From 0 to 1.")
    programs = ArrayField(models.TextField(), default=list, help_text="Where its chats came from.")
    conversations = models.PositiveIntegerField(default=0, help_text="New ones, and those that gained messages.")
    messages = models.PositiveIntegerField(default=0, help_text="New ones.")
    added = models.JSONField(default=dict, help_text="How many of each other kind of thing arrived.")
    left_out = models.JSONField(default=dict, help_text="How many of each kind of thing did not.")
    created_at = models.DateTimeField(default=timezone.now)

    cursor = models.PositiveIntegerField(default=0, help_text="The number of stored steps. A new worker resumes here.")

    objects = ImportQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["due_at"], condition=Q(status__in=ACTIVE_STATUSES), name="imports_at_work")]

    def __str__(self) -> str:
        return f"Import {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("import", args=[self.pk])

    @property
    def active(self) -> bool:
        return self.status in ACTIVE_STATUSES

    @property
    def label(self) -> str:
        return f"From {' and '.join(self.programs)}" if self.programs else self.file_name or "Import"


class Skip(models.Model):
    """An item that an import skipped or changed, with the reason."""

    job = models.ForeignKey(Import, models.CASCADE, related_name="skipped")
    conversation = models.ForeignKey(
        Conversation, models.CASCADE, null=True, related_name="+", help_text="The chat that `name` refers to."
    )
    character = models.ForeignKey(
        Character, models.CASCADE, null=True, related_name="+", help_text="The character that `name` refers to."
    )
    name = models.TextField()
    reason = models.TextField()

    owner_path = "job__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        verbose_name = "line of an import report"
        verbose_name_plural = "lines of import reports"

    def __str__(self) -> str:
        return f"Skip {self.pk}"


class ImportedChatRecord(models.Model):
    """The lines of a chat that one import stored. The row outlives their messages, so a re-import skips them.

    A key that is hashed from text is deleted with that text, and replaced by a fallback hashed from dates and order.
    """

    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    job = models.ForeignKey(Import, models.CASCADE, null=True, related_name="chats", help_text="Empty once undone.")
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, related_name="+")
    chat = models.BigIntegerField(help_text="A random id shared by the records of one chat.")
    keys = _build_array_field("The keys that identify the chat in an export.")
    source_line_keys = _build_array_field("For each key hashed from text, the key of the line with that text.")
    fallback_chat_keys = _build_array_field("Replace `keys` when all source lines are deleted.")
    family = models.BigIntegerField(null=True)
    family_line_key = models.BigIntegerField(default=0, help_text="The line that `family` is hashed from.")
    fallback_family = models.BigIntegerField(default=0, help_text="Replaces `family` when that line is deleted.")
    lines = _build_array_field("The key of each line.")
    fallback_keys = _build_array_field("For each line keyed by its text, the key to use after it is deleted.")
    messages = _build_array_field("For each line, the message that it became, or 0 if it only gained versions.")
    version_counts = _build_array_field("For each line, how many versions it had.")
    selected_indexes = _build_array_field("For each line, the version that was selected.")
    versions = _build_array_field("Versions added to the messages of an earlier import.")
    forgotten = _build_array_field("Lines that had been forgotten when the import was undone.")
    edited = _build_array_field("Lines that had been edited by then.")

    objects = OwnedQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "fingerprints of imported chats"
        indexes = [
            GinIndex(fields=["keys"], fastupdate=False, name="trace_keys"),
            models.Index(fields=["owner", "chat"], name="trace_chat"),
            models.Index(fields=["owner", "family"], condition=Q(family__isnull=False), name="trace_family"),
        ]

    def __str__(self) -> str:
        return f"Imported chat record {self.pk}"

    def append_line(self, line: ParsedLine, message_id: int, version_count: int, selected_index: int) -> None:
        self.lines.append(line.key)
        self.fallback_keys += [line.fallback_key] if line.fallback_key else []
        self.messages.append(message_id)
        self.version_counts.append(version_count)
        self.selected_indexes.append(selected_index)

    def drop_text_keys_except(self, line_keys: Container[int]) -> None:
        """Replace each key that is hashed from the text of a line outside `line_keys` with its fallback key."""
        if self.fallback_keys:
            key_pairs = zip(self.lines, self.fallback_keys, strict=False)
            self.lines = [key if key in line_keys else fallback for key, fallback in key_pairs]
        if self.source_line_keys:
            key_sources = zip(self.keys, self.source_line_keys, strict=False)
            retained = {key: line_key for key, line_key in key_sources if line_key in line_keys}
            self.keys, self.source_line_keys = [*retained] or self.fallback_chat_keys, [*retained.values()]
        if self.family_line_key and self.family_line_key not in line_keys:
            self.family, self.family_line_key = self.fallback_family or None, 0


class ImportedRowRecord(models.Model):
    """The rows of one table that one import stored, from assets such as cards or from an account export."""

    job = models.ForeignKey(Import, models.CASCADE, related_name="rows")
    source = models.CharField(max_length=32, blank=True, help_text="The exported account, if it was one.")
    table = models.CharField(max_length=100)
    keys = _build_array_field("For each row, its id in the export, or the fingerprint of its file's name.")
    fallback_keys = _build_array_field("Replace `keys` when the row is deleted.")
    ids = _build_array_field("For each row, its id here.")
    is_created = models.BooleanField(default=True, help_text="False if the rows already existed; undo then keeps them.")

    owner_path = "job__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "fingerprints of other imported things"

    def __str__(self) -> str:
        return f"Imported row record {self.pk}"
