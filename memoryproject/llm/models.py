from decimal import Decimal
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.core.validators import MinValueValidator
from django.db import models
from django.utils import timezone

from memoryproject.accounts.models import OwnedQuerySet, User

from . import keys
from .catalog import (
    CLAUDE_CACHE_READ_MULTIPLIER,
    CLAUDE_CACHE_WRITE_MULTIPLIER,
    Model,
    Prices,
    Role,
    Server,
    ServerKind,
)


def _build_dollar_field(help_text: str) -> Any:
    return models.DecimalField(
        max_digits=12, decimal_places=6, null=True, blank=True, validators=[MinValueValidator(0)], help_text=help_text
    )


class Connection(models.Model):
    """A model server that staff have configured."""

    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=20, choices=ServerKind)
    url = models.CharField("address", max_length=500)
    sealed_key = models.TextField(blank=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @property
    def server(self) -> Server:
        return Server(self.kind, self.url, keys.decrypt_key(self.sealed_key))

    @property
    def has_key(self) -> bool:
        return bool(self.sealed_key)


class ListedModel(models.Model):
    """A model on `connection`, or on the server from the environment variables if `connection` is null."""

    connection = models.ForeignKey(Connection, models.CASCADE, null=True, related_name="models", editable=False)
    name = models.CharField(max_length=200)
    offered = models.BooleanField(default=False, help_text="Anyone may choose it, in a preset or through the API.")
    context_tokens = models.PositiveIntegerField(
        "context size", validators=[MinValueValidator(512)], help_text="Tokens of prompt and answer together."
    )
    max_output_tokens = models.PositiveIntegerField(
        "longest answer",
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="Tokens, if it has a limit.",
    )
    input_price = _build_dollar_field("Dollars for a million tokens.")
    output_price = _build_dollar_field("Dollars for a million tokens.")
    cache_read_price = _build_dollar_field(
        "If empty: a tenth of the input price on Claude, and the input price elsewhere."
    )
    cache_write_price = _build_dollar_field(
        "If empty: 1.25 times the input price on Claude, and the input price elsewhere."
    )
    # Boolean fields of `catalog.Model`, as reported by the server's model list.
    reported_capabilities = models.JSONField(default=dict, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["connection", "name"], name="model_listed_once", nulls_distinct=False)
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def source(self) -> str:
        return self.connection.name if self.connection else "Environment"

    def to_model(self, server: Server) -> Model:
        is_claude = server.kind == ServerKind.CLAUDE
        input_price = self.input_price or Decimal(0)
        read_multiplier, write_multiplier = (
            (CLAUDE_CACHE_READ_MULTIPLIER, CLAUDE_CACHE_WRITE_MULTIPLIER) if is_claude else (1, 1)
        )
        prices = Prices(
            input=input_price,
            output=self.output_price or Decimal(0),
            cache_read=input_price * read_multiplier if self.cache_read_price is None else self.cache_read_price,
            cache_write=input_price * write_multiplier if self.cache_write_price is None else self.cache_write_price,
        )
        capabilities = {"reasons_by_default": is_claude, **self.reported_capabilities}
        return Model(self.name, server, self.context_tokens, self.max_output_tokens, prices, **capabilities)


class Assignment(models.Model):
    role = models.CharField(max_length=20, choices=Role, primary_key=True)
    model = models.ForeignKey(ListedModel, models.CASCADE, related_name="assignments")

    def __str__(self) -> str:
        return self.role


class Usage(models.Model):
    """The token counts and cost of one model call. The prompt and response are not stored."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="usage", db_index=False)
    created_at = models.DateTimeField(default=timezone.now)
    purpose = models.CharField(max_length=50)
    model = models.CharField(max_length=200)
    outcome = models.CharField(max_length=20, default="done")
    input_tokens = models.PositiveIntegerField(default=0, help_text="Those read from or written to the cache included.")
    cached_tokens = models.PositiveIntegerField(default=0, help_text="Read from the cache.")
    written_tokens = models.PositiveIntegerField(default=0, help_text="Written to the cache.")
    output_tokens = models.PositiveIntegerField(default=0)
    cost = models.DecimalField(max_digits=16, decimal_places=9, default=0, help_text="Dollars.")
    milliseconds = models.PositiveIntegerField(default=0)
    imported = models.BooleanField(default=False, help_text="Made on another server, so no cap here counts it.")

    objects = OwnedQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "usage"
        indexes = [models.Index(fields=["owner", "created_at"], name="usage_by_owner_and_time")]

    def __str__(self) -> str:
        return f"Call {self.pk}"


class AccountQuota(models.Model):
    """An account's cost cap, and the times of its replies and MCP tool calls for the rate limits."""

    owner = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="quota")
    daily_cost_cap = _build_dollar_field("Dollars a day, from midnight UTC. If empty, DAILY_COST_CAP applies.")
    recent_replies = ArrayField(models.DateTimeField(), default=list, editable=False)
    recent_tool_calls = ArrayField(models.DateTimeField(), default=list, editable=False)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        verbose_name = "allowance"

    def __str__(self) -> str:
        return f"Allowance of account {self.pk}"
