from django.db import models
from django.db.models import Q
from django.urls import reverse

from memoryproject.accounts.models import OwnedQuerySet, User


class Persona(models.Model):
    """The user's identity in role-play chats."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="personas")
    name = models.CharField(max_length=200, help_text="Stands for {{user}}.")
    description = models.TextField(blank=True, help_text="What characters are told about you.")
    is_default = models.BooleanField("use in new chats with characters", default=False)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner"], condition=Q(is_default=True), name="one_default_persona")
        ]

    def __str__(self) -> str:
        return f"Persona {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("persona", args=[self.pk])
