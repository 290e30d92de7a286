from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from conversations.models import Conversation
from memoryproject.accounts.models import OwnedQuerySet, User
from memoryproject.core.jobs.models import JobQuerySet, JobState


class LearningJobQuerySet(JobQuerySet["Job"], OwnedQuerySet["Job"]):  # type: ignore[override]
    job_type = "learning"
    queue_fields = ("owner", "kind", "partition_key")
    queue_order = ("requested", "pk")
    retry_values = {"error": ""}

    def filter_pending(self) -> Self:
        """Exclude the jobs that MEMORY_ENABLED or `learning_paused` disables. Pausing does not apply to summaries."""
        if not settings.MEMORY_ENABLED:
            return self.none()
        return self.filter(Q(owner__learning_paused=False) | Q(kind=Job.Kind.SUMMARY))

    def filter_stuck(self) -> Self:
        # Jobs for stored history are expected to wait for a long time.
        return super().filter_stuck().filter_pending().filter(Q(requested=False) | self.failed_condition)


class Job(JobState):
    """Pending extraction of facts, profile items, a summary or a digest. Storing the result deletes it."""

    class Kind(models.IntegerChoices):
        FACTS = 1, "facts"
        PROFILE = 2, "profile"
        SUMMARY = 3, "summary"
        DIGEST = 4, "digest"

    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="+", db_index=False)
    kind = models.PositiveSmallIntegerField(choices=Kind)
    partition_key = models.BigIntegerField(default=0, db_default=0, help_text="The partition of its chat, or 0.")
    turn = models.BigIntegerField(default=0, help_text="For facts, the id of the turn's reply. For a digest, its id.")
    requested = models.BooleanField(default=False, help_text="Set for stored history, which runs after live chats.")
    error = models.TextField(blank=True)

    objects = LearningJobQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["conversation", "kind", "turn"], name="learning_job_once")]
        indexes = [
            models.Index(fields=["owner", "kind", "partition_key", "requested", "id"], name="learning_job_next"),
            models.Index(
                fields=["owner", "kind", "partition_key"],
                condition=Q(leased_until__isnull=False),
                name="learning_job_running",
            ),
        ]

    def __str__(self) -> str:
        return f"Job {self.pk}"
