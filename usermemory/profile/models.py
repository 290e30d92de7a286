from datetime import UTC
from typing import Any, Self

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from conversations.models import Conversation, Message, Version
from memoryproject.accounts.models import OwnedQuerySet, User
from usermemory.learning.refs import RevisionedModel


class Profile(models.Model):
    """The counters of a profile. Its content is in `Item`."""

    owner = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    total_updates = models.PositiveIntegerField(default=0)
    last_analysis_at = models.DateTimeField(null=True)
    cleared_at = models.DateTimeField(null=True, help_text="Nothing that was stored before is analysed again.")

    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Profile {self.pk}"


class ItemQuerySet(OwnedQuerySet["Item"]):
    def filter_current(self) -> Self:
        return self.filter(removed=False).exclude(expires_at__lte=timezone.now()).order_by("pk")

    def filter_made_from(self, messages: models.QuerySet[Message]) -> Self:
        """Keep the items that quote one of `messages` or rely on it as context."""
        tables: list[Any] = [Item.sources.through, Item.context_sources.through]
        quoting, relying = (table.objects.filter(version__message__in=messages).values("item") for table in tables)
        return self.filter(Q(pk__in=quoting) | Q(pk__in=relying))

    def filter_from_closed_chats(self) -> Self:
        """Return the learned items that no prompt uses, because their chat was later isolated or hidden."""
        chat = "sources__message__conversation"
        return self.filter(Q(**{f"{chat}__isolated": True}) | Q(**{f"{chat}__remembers": False}), written=False)


class Item(RevisionedModel):
    class Kind(models.TextChoices):
        TEXT = "text", "Free text"
        NAME = "name"
        ROLE = "role"
        PREFERENCE = "preference"
        PATTERN = "pattern"
        CONTEXT = "context"
        INTEREST = "interest"

    SINGLE = [Kind.TEXT, Kind.NAME, Kind.ROLE]
    KEYED = [Kind.PREFERENCE, Kind.CONTEXT]
    # The fields that the history stores and restores.
    STATE = ["kind", "key", "value", "data", "written", "verbatim", "expires_at"]

    owner = models.ForeignKey(User, models.CASCADE, related_name="profile_items")
    kind = models.CharField(max_length=10, choices=Kind)
    key = models.CharField(max_length=100, blank=True)
    value = models.TextField()
    data = models.JSONField(null=True, blank=True, help_text="A preference as it was given, if that was not text.")
    written = models.BooleanField(default=False, help_text="By the user, so no model changes it.")
    verbatim = models.BooleanField(default=False, help_text="The value is a sentence of the user's.")
    expires_at = models.DateTimeField(null=True, blank=True)
    removed = models.BooleanField(default=False, help_text="It lives on in the history, and can be restored.")
    said_on = models.DateField(null=True, default=None, help_text="Set if a verbatim value mentions a time.")
    sources = models.ManyToManyField(Version, related_name="+")
    context_sources = models.ManyToManyField(Version, related_name="+", help_text="Earlier messages that it relies on.")
    updated_at = models.DateTimeField(default=timezone.now)

    objects = ItemQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["expires_at"], condition=Q(removed=False, expires_at__isnull=False), name="expiring")
        ]

    def __str__(self) -> str:
        return f"Profile item {self.pk}"

    @property
    def slot(self) -> tuple[str, str]:
        """The item's identity: a profile has at most one item for each slot."""
        if self.kind in self.SINGLE:
            return self.kind, ""
        keyed = self.kind in self.KEYED and self.key
        return self.kind, (self.key if keyed else self.value).casefold()

    def get_absolute_url(self) -> str:
        return f"{reverse('profile')}#item-{self.pk}"

    def get_state(self) -> dict[str, Any] | None:
        if self.removed or self.pk is None:
            return None
        state = {name: getattr(self, name) for name in self.STATE}
        return state | {"expires_at": self.expires_at and self.expires_at.astimezone(UTC).isoformat()}


class Change(models.Model):
    """The audit trail: one item's state before and after. Both are blanked when the item is forgotten."""

    class Type(models.TextChoices):
        INITIAL = "initial"
        ADDITION = "addition"
        MODIFICATION = "modification"
        REMOVAL = "removal"
        MANUAL = "manual"

    class Trigger(models.TextChoices):
        CHAT = "chat"
        MANUAL = "manual"
        API = "api", "API"
        SYSTEM = "system"

    owner = models.ForeignKey(User, models.CASCADE, related_name="profile_changes")
    item = models.ForeignKey(Item, models.SET_NULL, null=True, related_name="changes")
    update = models.PositiveIntegerField(help_text="Shared by changes that were made together.")
    before = models.JSONField(null=True)
    after = models.JSONField(null=True)
    blanked = models.BooleanField(default=False)
    summary = models.CharField(max_length=200, help_text="Never holds the item's text.")
    type = models.CharField("change type", max_length=12, choices=Type)
    trigger = models.CharField(max_length=6, choices=Trigger)
    trigger_id = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Profile change {self.pk}"


class MessageAnalysisState(models.Model):
    """A user message that is queued for profile analysis, or was analysed."""

    message = models.OneToOneField(Message, models.CASCADE, primary_key=True, related_name="analysis_state")
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="+", db_index=False)
    analysed = models.BooleanField(default=False)

    owner_path = "conversation__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["conversation", "analysed"], name="readings_of_chat")]

    def __str__(self) -> str:
        return f"Analysis state of message {self.pk}"
