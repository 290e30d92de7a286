from typing import Self
from uuid import uuid4

from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils import timezone

from memoryproject.accounts.models import OwnedQuerySet, User
from memoryproject.core.jobs.models import JobQuerySet, JobState

from .ledger.names import MAX_NAME_LENGTH

MAX_NOTES_LENGTH = 20_000
MAX_ALIASES = 50


class Status(models.TextChoices):
    IDLE = "idle"
    WORKING = "working"
    FAILED = "failed"


class Step(models.TextChoices):
    BIBLE = "bible", "Writing the bible"
    OUTLINE = "outline", "Outlining"
    DRAFT = "draft", "Drafting"
    VOICE = "voice", "Reviewing the voices"
    REVISION = "revision", "Revising"
    QUALITY = "quality", "Reviewing the quality"
    LEDGER = "ledger", "Updating the ledger"


class ChargeKind(models.TextChoices):
    """The model calls that answer a request, outside any run."""

    CHECK = "check", "Checking continuity"
    ASK = "ask", "Answering a question"
    SUGGESTION = "suggestion", "Suggesting text"


class ReviewMode(models.TextChoices):
    GATE = "gate", "Gate: revise once, then publish"
    ADVISORY = "advisory", "Advisory: record only"
    OFF = "off", "Off"


class StoryQuerySet(JobQuerySet["Story"], OwnedQuerySet["Story"]):  # type: ignore[override]
    job_type = "stories"
    pending_condition = Q(status=Status.WORKING)
    failed_condition = Q(status=Status.FAILED)
    retry_values = {"status": Status.WORKING, "error": ""}


class Story(JobState):
    """A book. Its row is also the job that runs its next step."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="stories")
    title = models.CharField(max_length=MAX_NAME_LENGTH)
    premise = models.TextField(max_length=MAX_NOTES_LENGTH, blank=True)
    chapter_count = models.PositiveIntegerField(
        "chapters", default=12, validators=[MinValueValidator(1)], help_text="How many the finished book has."
    )
    open_ended = models.BooleanField(
        "the book goes on after these",
        default=False,
        help_text="It grows as you ask for more, and no ending is planned.",
    )
    chapter_words = models.PositiveIntegerField(
        "words a chapter", default=3000, validators=[MinValueValidator(100), MaxValueValidator(10_000)]
    )
    voice_review = models.CharField(max_length=10, choices=ReviewMode, default=ReviewMode.GATE)
    use_continuity = models.BooleanField("write with the continuity block", default=True)
    setting = models.TextField(max_length=MAX_NOTES_LENGTH, blank=True)
    themes = models.TextField(max_length=MAX_NOTES_LENGTH, blank=True)
    style = models.TextField(max_length=MAX_NOTES_LENGTH, blank=True, help_text="Point of view, tense and manner.")
    has_bible = models.BooleanField(default=False, editable=False)
    imported = models.BooleanField(default=False, editable=False)
    set_aside = models.JSONField(default=list, editable=False, help_text="Parts of the file that are not chapters.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    status = models.CharField(max_length=10, choices=Status, default=Status.IDLE, editable=False)
    error = models.TextField(blank=True, editable=False)
    target = models.PositiveIntegerField(
        default=0, editable=False, help_text="The run ends when every chapter up to this one has its ledger entry."
    )
    includes_planning = models.BooleanField(
        default=False, editable=False, help_text="The run also completes bible and outline."
    )
    step = models.CharField(max_length=10, choices=Step, blank=True, editable=False)
    step_chapter = models.PositiveIntegerField(null=True, editable=False)

    objects = StoryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "stories"
        indexes = [models.Index(fields=["due_at"], condition=Q(status="working"), name="stories_at_work")]

    def __str__(self) -> str:
        return f"Story {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("story", args=[self.pk])

    @property
    def working(self) -> bool:
        return self.status == Status.WORKING


class ChapterQuerySet(OwnedQuerySet["Chapter"]):
    def filter_published(self) -> Self:
        return self.filter(published=True)

    def with_ledger_state(self) -> Self:
        return self.annotate(has_ledger=Exists(LedgerEntry.objects.filter(chapter=OuterRef("pk"), complete=True)))

    def without_ledger(self) -> Self:
        return self.filter_published().exclude(ledger__complete=True)

    def without_codex(self) -> Self:
        return self.filter(ledger__complete=True, ledger__has_codex=False)

    def without_text(self) -> Self:
        return self.defer("content", "draft", "pending", "versions")


class Chapter(models.Model):
    """An outline entry, which has `content` once it is published. Published chapters precede all others."""

    story = models.ForeignKey(Story, models.CASCADE, related_name="chapters", db_index=False)
    number = models.PositiveIntegerField(editable=False)
    salt = models.UUIDField(default=uuid4, editable=False, help_text="Makes its thread ids unique across servers.")
    title = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    plan = models.TextField(max_length=MAX_NOTES_LENGTH, blank=True)
    point_of_view = models.CharField(
        max_length=MAX_NAME_LENGTH, blank=True, default="", help_text="Through whose eyes it is told."
    )
    has_generated_plan = models.BooleanField(
        default=False, editable=False, help_text="The model wrote the plan, and the user has not changed or moved it."
    )
    published = models.BooleanField(default=False, editable=False)
    content = models.TextField(blank=True)
    words = models.PositiveIntegerField(default=0, editable=False)
    written_by = models.CharField(
        max_length=200, blank=True, editable=False, help_text="The model, unless the text is the writer's own."
    )
    with_continuity = models.BooleanField(null=True, editable=False, help_text="Whether its draft had the block.")
    needs_look = models.BooleanField(default=False, help_text="An earlier chapter has changed since.")
    review_error = models.TextField(blank=True, editable=False)
    ledger_error = models.TextField(blank=True, editable=False)
    versions = models.JSONField(default=list, editable=False, help_text="The texts it had before, newest first.")
    last_deleted_version = models.PositiveIntegerField(
        default=0, editable=False, help_text="Prevents the reuse of version ids, which open pages may still post."
    )

    stage = models.CharField(
        max_length=10, choices=Step, blank=True, editable=False, help_text="The draft's next step."
    )
    draft = models.TextField(blank=True, editable=False)
    pending = models.JSONField(
        default=dict, editable=False, help_text="The results of completed steps, until publication."
    )

    has_ledger: bool  # Set by with_ledger_state().
    owner_path = "story__owner"
    objects = ChapterQuerySet.as_manager()

    class Meta:
        ordering = ["number"]
        constraints = [
            # Deferred, because one UPDATE renumbers all later chapters.
            models.UniqueConstraint(
                fields=["story", "number"], name="one_chapter_a_number", deferrable=models.Deferrable.DEFERRED
            )
        ]

    def __str__(self) -> str:
        return f"Chapter {self.number} of story {self.story_id}"

    def get_absolute_url(self) -> str:
        return reverse("story_chapter", args=[self.story_id, self.number])

    @property
    def brief(self) -> str:
        """The plan with its point of view, as prompts show it."""
        point_of_view = self.point_of_view and f"Point of view: {self.point_of_view}"
        return "\n".join(filter(None, [self.plan, point_of_view]))

    @property
    def label(self) -> str:
        return self.title or f"Chapter {self.number}"


class CastMember(models.Model):
    story = models.ForeignKey(Story, models.CASCADE, related_name="cast")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    aliases = ArrayField(models.CharField(max_length=MAX_NAME_LENGTH), default=list, blank=True, size=MAX_ALIASES)
    description = models.TextField(max_length=MAX_NOTES_LENGTH, blank=True, help_text="Who they are when we meet them.")
    voice = models.TextField(max_length=MAX_NOTES_LENGTH, blank=True, help_text="How they talk.")
    found_in = models.ForeignKey(
        Chapter,
        models.SET_NULL,
        null=True,
        editable=False,
        related_name="newcomers",
        help_text="The chapter that the description dates from, unless that is the story's start.",
    )
    edited = models.BooleanField(
        default=False, editable=False, help_text="If set, a rebuild does not change this member."
    )

    owner_path = "story__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Cast member {self.pk}"

    @property
    def awaits_description(self) -> bool:
        return bool(self.found_in_id) and not self.edited and not self.description


class ChapterChild(models.Model):
    """A row that belongs to one chapter, through its `chapter` field."""

    owner_path = "chapter__story__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} {self.pk}".capitalize()


class LedgerEntry(ChapterChild):
    chapter = models.OneToOneField(Chapter, models.CASCADE, related_name="ledger")
    data = models.JSONField(default=dict, help_text="As read from the chapter.")
    corrections = models.JSONField(default=dict, help_text="The user's merge patch, which persists across rebuilds.")
    complete = models.BooleanField(default=False)
    parsed_offset = models.PositiveIntegerField(
        default=0, help_text="The characters processed so far. A long chapter takes several calls."
    )
    previous_reading = models.JSONField(
        default=dict, help_text="The threads from before a rebuild, so that it keeps their ids. Empty once complete."
    )
    previous_checksums = models.JSONField(
        default=dict, help_text="Word checksums by thread id, of a rebuild that release 0.1.0 left unfinished."
    )
    callbacks_used = models.PositiveIntegerField(default=0)
    scenes = models.JSONField(default=list, help_text="The span of each scene, and who was present in it.")
    has_codex = models.BooleanField(default=False, help_text="Its reading also recorded codex details and scenes.")

    class Meta:
        verbose_name_plural = "ledger entries"


class VoiceReview(ChapterChild):
    chapter = models.OneToOneField(Chapter, models.CASCADE, related_name="voice_review")
    data = models.JSONField()
    lowest_score = models.FloatField(null=True)
    flags_count = models.PositiveIntegerField(default=0)
    revision_applied = models.BooleanField(default=False)
    outdated = models.BooleanField(default=False, help_text="The writer has changed the chapter since.")


class QualityReview(ChapterChild):
    chapter = models.OneToOneField(Chapter, models.CASCADE, related_name="quality_review")
    data = models.JSONField()
    score = models.FloatField(help_text="Out of 10.")


class Revision(ChapterChild):
    """The replacements that the revision step made. Deleted when the chapter's text next changes."""

    chapter = models.OneToOneField(Chapter, models.CASCADE, related_name="revision")
    before = models.TextField()
    replacements = models.JSONField()


class Pacing(models.TextChoices):
    SLOW = "slow", "Too slow"
    RIGHT = "right", "Just right"
    FAST = "fast", "Too fast"


class Tone(models.TextChoices):
    DARK = "dark", "Too dark"
    RIGHT = "right", "Just right"
    LIGHT = "light", "Too light"


class Feedback(ChapterChild):
    """The reader's ratings from the checkpoint after a chapter."""

    chapter = models.OneToOneField(Chapter, models.CASCADE, related_name="feedback")
    pacing = models.CharField(max_length=5, choices=Pacing, blank=True)
    tone = models.CharField(max_length=5, choices=Tone, blank=True)
    connection = models.PositiveSmallIntegerField(
        "connection to the characters",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(5)],
        help_text="From 1, distant, to 5, close.",
    )
    note = models.TextField(max_length=2000, blank=True)

    class Meta:
        verbose_name_plural = "feedback"


class Charge(models.Model):
    """The cost of one model call for a story."""

    story = models.ForeignKey(Story, models.CASCADE, related_name="charges")
    step = models.CharField(max_length=10, choices=Step.choices + ChargeKind.choices)
    cost = models.DecimalField(max_digits=16, decimal_places=9, help_text="Dollars.")

    owner_path = "story__owner"
    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Charge {self.pk}"
