from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse

from memoryproject.accounts.models import OwnedQuerySet, User

SAMPLERS = [
    *["temperature", "top_p", "top_k", "top_a", "min_p"],
    *["frequency_penalty", "presence_penalty", "repetition_penalty", "seed"],
]


def _build_sampler_field(minimum: float, maximum: float) -> models.FloatField[float | None, float | None]:
    return models.FloatField(null=True, blank=True, validators=[MinValueValidator(minimum), MaxValueValidator(maximum)])


class Preset(models.Model):
    """A model choice, sampler values and prompt order. Empty fields use the server's defaults."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="presets")
    name = models.CharField(max_length=200)
    is_default = models.BooleanField("use in chats with characters, unless a chat names another", default=False)
    connection_id = models.BigIntegerField(null=True, blank=True)
    model = models.CharField(max_length=200, blank=True, help_text="Empty means the connection's chat model.")
    context_tokens = models.PositiveIntegerField(
        "context size", null=True, blank=True, validators=[MinValueValidator(1)], help_text="In tokens."
    )
    reply_tokens = models.PositiveIntegerField(
        "reply limit", null=True, blank=True, validators=[MinValueValidator(1)], help_text="In tokens."
    )
    stop = ArrayField(models.TextField(), verbose_name="stop strings", default=list, blank=True)
    temperature = _build_sampler_field(0, 5)
    top_p = _build_sampler_field(0, 1)
    top_k = models.PositiveIntegerField(null=True, blank=True)
    top_a = _build_sampler_field(0, 1)
    min_p = _build_sampler_field(0, 1)
    frequency_penalty = _build_sampler_field(-2, 2)
    presence_penalty = _build_sampler_field(-2, 2)
    repetition_penalty = _build_sampler_field(0, 3)
    seed = models.PositiveBigIntegerField(null=True, blank=True)
    prompts = models.JSONField(default=list, blank=True, help_text="In the order in which they are sent.")
    cache_friendly = models.BooleanField(
        "keep the prompt cache warm",
        default=True,
        help_text="Sends lore that a key set off after the chat, so that the start of the prompt stays the same.",
    )
    remainder = models.JSONField(default=dict, editable=False, help_text="The imported preset's other keys.")

    objects = OwnedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner"], condition=Q(is_default=True), name="one_default_preset")
        ]

    def __str__(self) -> str:
        return f"Preset {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("preset", args=[self.pk])

    @property
    def samplers(self) -> dict[str, float]:
        """The samplers that are set, excluding no-op values, because strict servers reject unknown parameters."""
        no_op_values = {"top_k": 0, "top_a": 0, "min_p": 0, "repetition_penalty": 1}
        return {
            name: value for name in SAMPLERS if (value := getattr(self, name)) not in (None, no_op_values.get(name))
        }
