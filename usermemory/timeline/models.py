from datetime import datetime
from typing import Self

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from conversations.models import Conversation, Message, MessageQuerySet
from conversations.witnesses import WitnessedQuerySet
from memoryproject.accounts.models import User
from usermemory.learning.refs import RevisionedModel

# Bounds the input of one model call, and the provenance keys that a reply stores for one digest.
MAX_POSITION_COUNT = 60
IS_USABLE = Q(forgotten=False, has_sources=True)


class DigestQuerySet(WitnessedQuerySet["Digest"]):
    def filter_usable(self) -> Self:
        return self.filter(IS_USABLE)

    def filter_by_period(self, after: datetime | None, before: datetime | None) -> Self:
        """Keep the digests that overlap the half-open interval. None leaves that side open."""
        return self.filter(Q(ended_at__gte=after) if after else Q(), Q(started_at__lt=before) if before else Q())

    def exclude_copies(self) -> Self:
        """Keep only the oldest of a digest and its fork copies. Filter by visibility first."""
        return self.filter(Q(origin=None) | ~Exists(self.filter(origin=OuterRef("origin"), pk__lt=OuterRef("pk"))))


class Digest(RevisionedModel):
    """One segment of a chat: consecutive messages of one local day that have the same witnesses.

    Its sources are the rememberable messages in its range. While `text` is empty, the chat's title and the first and
    last sources are read in its place, and are never copied. `revision` rises whenever a source is removed.
    """

    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="digests", db_index=False)
    witnesses = ArrayField(models.BigIntegerField())
    first_position = models.PositiveIntegerField()
    last_position = models.PositiveIntegerField()
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    text = models.TextField(blank=True)
    written_at = models.DateTimeField(null=True, help_text="When a model wrote the text.")
    has_sources = models.BooleanField(default=True, help_text="False while none of its messages is rememberable.")
    forgotten = models.BooleanField(default=False, help_text="The row remains so that its range gets no new digest.")
    hides_title = models.BooleanField(
        default=False, help_text="The chat's title may reveal removed text, or messages with other witnesses."
    )
    origin = models.UUIDField(null=True, help_text="Shared with the copies that forks made.")
    created_at = models.DateTimeField(default=timezone.now)

    objects = DigestQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["owner"], name="digest_owner"),
            models.Index(fields=["owner", "-started_at"], condition=IS_USABLE, name="digest_usable"),
            models.Index(fields=["conversation", "last_position"], name="digest_range"),
            models.Index(fields=["origin"], condition=Q(origin__isnull=False), name="digest_origin"),
        ]

    def __str__(self) -> str:
        return f"Digest {self.pk}"

    def filter_sources(self) -> MessageQuerySet:
        messages = Message.objects.filter_rememberable().filter(conversation=self.conversation_id)
        return messages.filter(position__range=(self.first_position, self.last_position), witnesses=self.witnesses)


def filter_outer_sources() -> MessageQuerySet:
    """Return `Digest.filter_sources` as a subquery of a query for digests."""
    return Message.objects.filter_rememberable().filter(
        conversation=OuterRef("conversation"),
        position__range=(OuterRef("first_position"), OuterRef("last_position")),
        witnesses=OuterRef("witnesses"),
    )
