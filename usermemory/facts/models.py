import uuid
from collections.abc import Iterable
from typing import Any, Self

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Exists, F, Func, OuterRef, Q
from django.urls import reverse
from django.utils import timezone
from pgvector.django import HalfVectorField

from conversations.models import Conversation, Message, Version
from conversations.projects.models import ProjectRow
from conversations.witnesses import WITNESSED_BY_ASSISTANT, WitnessedQuerySet
from memoryproject.accounts.models import OwnedQuerySet, User
from usermemory.learning.refs import RevisionedModel
from usermemory.recall.models.index import LiteralField

from .dates import validate_partial_date

MAX_FACT_CHARACTERS = 500
# The columns that retrieval reads from every fact. They are a tenth of the size of a row.
COVERING_INDEX_FIELDS = [
    *["id", "conversation", "witnesses", "position", "quoted", "origin", "author", "pinned"],
    *["importance", "said_at", "embedder", "signs"],
]


def keep_adopted(collector: Any, field: Any, facts: models.QuerySet, using: str) -> None:
    """On deleting a chat, detach its adopted facts unless the chat is isolated, and delete its other facts."""
    is_retained = Fact.ADOPTED & Q(conversation__isolated=False)
    models.SET_NULL(collector, field, facts.filter(is_retained), using)
    models.CASCADE(collector, field, facts.exclude(is_retained), using)


def _build_date_field(help_text: str) -> models.CharField:
    return models.CharField(
        max_length=10, default="", blank=True, db_collation="C", validators=[validate_partial_date], help_text=help_text
    )


def _unnest_origins(array: F | Func) -> Func:
    return Func(array, function="unnest", output_field=models.UUIDField())


class FactQuerySet(WitnessedQuerySet["Fact"]):
    def build_hidden_condition(self, newer: FactQuerySet) -> Q:
        """Return a condition that matches the facts that one of `newer` repeats or contradicts."""
        origins = newer.exclude(hides=[]).order_by().values_list(_unnest_origins(F("hides")))
        return Q(origin__in=origins, pinned=False, author__in=Fact.MODEL_AUTHORS)

    def build_redundant_condition(self) -> Q:
        """Match the hidden facts that are no history, because another in this queryset repeats or corrects them."""
        redundant = Func(F("repeats"), F("corrects"), function="array_cat")
        origins = self.exclude(hides=[]).order_by().values_list(_unnest_origins(redundant))
        return Q(origin__in=origins, pinned=False, author__in=Fact.MODEL_AUTHORS)

    def build_open_condition(self) -> Q:
        """Match the plans and promises that neither the owner nor a fact in this queryset has closed."""
        closed_origins = self.exclude(closes=[]).order_by().values_list(_unnest_origins(F("closes")))
        return Q(type__in=Fact.PLAN_TYPES, closed_at=None) & ~Q(origin__in=closed_origins)

    def exclude_hidden(self) -> Self:
        """Exclude the facts that another in this queryset hides. Filter by the speaker's visibility first."""
        return self.exclude(self.build_hidden_condition(self))

    def exclude_copies(self) -> Self:
        return self.exclude(Exists(self.filter(origin=OuterRef("origin"), pk__lt=OuterRef("pk"))))


class Fact(RevisionedModel, ProjectRow):
    class Type(models.TextChoices):
        FACT = "fact"
        PREFERENCE = "preference"
        EVENT = "event"
        RELATIONSHIP = "relationship"
        PROMISE = "promise"
        PLAN = "plan"

    class Author(models.TextChoices):
        MODEL = "model", "Learned"
        REQUEST = "request", "You asked for it in a chat"
        TOOL = "tool", "Saved by a model"
        USER = "user", "Written by you"

    PLAN_TYPES = [Type.PROMISE, Type.PLAN]
    MODEL_AUTHORS = [Author.MODEL, Author.TOOL]
    # Facts that the owner wrote, edited or pinned. They outlive their source.
    ADOPTED = Q(author=Author.USER) | Q(author__in=MODEL_AUTHORS, pinned=True)

    owner = models.ForeignKey(User, models.CASCADE, related_name="facts", db_index=False)
    conversation = models.ForeignKey(Conversation, keep_adopted, null=True, related_name="+")
    witnesses = ArrayField(models.BigIntegerField())
    content = models.CharField(max_length=MAX_FACT_CHARACTERS)
    type = models.CharField(max_length=12, choices=Type, default=Type.FACT)
    tags = ArrayField(models.CharField(max_length=40), size=10, default=list, blank=True)
    importance = models.FloatField(default=0.7)
    pinned = models.BooleanField(default=False)
    author = models.CharField(max_length=7, choices=Author, default=Author.MODEL)
    verbatim = models.BooleanField(default=False, help_text="The content is the user's own words, so “I” is the user.")
    saved_by = models.CharField(max_length=100, default="", blank=True, help_text="The client that saved it, if any.")

    # Partial dates, which `dates.py` describes.
    event_date = _build_date_field("When it happened or will happen.")
    valid_from = _build_date_field("When it became true.")
    valid_until = _build_date_field("When it stopped or will stop being true.")
    due_date = _build_date_field("When a plan or promise is due.")
    closed_at = models.DateTimeField(null=True, default=None, help_text="When the owner closed this plan.")

    reply = models.ForeignKey(Message, models.SET_NULL, null=True, related_name="+")
    position = models.PositiveIntegerField(null=True, help_text="Of the last message that it was made from.")
    sources = models.ManyToManyField(Version, related_name="+")
    context_sources = models.ManyToManyField(Version, related_name="+", help_text="Earlier messages that it relies on.")
    quote = models.TextField(blank=True)
    quoted = models.ForeignKey(Message, models.SET_NULL, null=True, related_name="+")
    said_at = models.DateTimeField(default=timezone.now)
    last_accessed = models.DateTimeField(null=True)

    origin = models.UUIDField(default=uuid.uuid4, db_index=True, help_text="Shared with the copies that forks made.")
    hides = ArrayField(models.UUIDField(), default=list, help_text="Origins of what it repeats or contradicts.")
    repeats = ArrayField(models.UUIDField(), default=list, help_text="Those of them that say the same.")
    corrects = ArrayField(models.UUIDField(), default=list, help_text="Those of them that were never true.")
    closes = ArrayField(models.UUIDField(), default=list, help_text="Origins of the plans that it reports as over.")

    terms = ArrayField(models.IntegerField(), default=list, editable=False)
    embedding = HalfVectorField(null=True, editable=False)
    signs = models.GeneratedField(
        expression=Func("embedding", function="binary_quantize"), output_field=LiteralField("varbit"), db_persist=True
    )
    embedder = models.IntegerField(default=0, db_index=True, editable=False)

    objects = FactQuerySet.as_manager()

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(importance__range=(0, 1)), name="importance_0_to_1")]
        indexes = [
            models.Index(fields=["owner", "partition"], condition=~Q(hides=[]), name="facts_that_hide"),
            models.Index(fields=["owner", "partition"], condition=~Q(closes=[]), name="facts_that_close"),
            models.Index(
                fields=["owner", "partition"],
                condition=Q(type__in=["promise", "plan"]) | ~Q(event_date=""),
                name="facts_plans_and_events",
            ),
            models.Index(
                fields=["owner", "-pinned", "-said_at", "-id"], condition=Q(partition=None), name="facts_as_listed"
            ),
            models.Index(fields=["owner", "partition"], include=COVERING_INDEX_FIELDS, name="facts_at_a_glance"),
            # A partial index, because filtering on `witnesses` would double the query time.
            models.Index(
                fields=["owner", "partition"],
                include=COVERING_INDEX_FIELDS,
                condition=WITNESSED_BY_ASSISTANT,
                name="facts_of_the_assistant",
            ),
            GinIndex(fields=["terms"], condition=Q(partition=None), fastupdate=False, name="fact_terms"),
        ]

    def __str__(self) -> str:
        return f"Fact {self.pk}"

    @property
    def is_plan(self) -> bool:
        return self.type in self.PLAN_TYPES

    @property
    def is_replaceable(self) -> bool:
        """Whether a newer fact can hide it."""
        return self.author in self.MODEL_AUTHORS and not self.pinned

    def get_absolute_url(self) -> str:
        return reverse("fact", args=[self.pk])


class TurnMessage(models.Model):
    """A source message for facts. A turn is a reply and the user's messages since the previous reply."""

    message = models.OneToOneField(Message, models.CASCADE, primary_key=True, related_name="in_turn")
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="+", db_index=False)
    # No foreign key, since a turn outlives its reply.
    turn = models.BigIntegerField(null=True, help_text="The id of the reply. Empty until there is one.")

    owner_path = "conversation__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["conversation", "turn"], name="turn_messages")]

    def __str__(self) -> str:
        return f"Message {self.pk} of turn {self.turn}"


def clean_tags(tags: Iterable[str]) -> list[str]:
    cleaned = (" ".join(tag.lower().strip("#, ").split())[:40] for tag in tags)
    return list(dict.fromkeys(filter(None, cleaned)))[:10]
