import uuid
from functools import partial
from pathlib import PurePath
from typing import Any, Self

from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models import Q
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.urls import reverse
from django.utils import timezone

from memoryproject.accounts.models import OwnedQuerySet, User


class Role(models.TextChoices):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"


def random_path(row: models.Model, name: str) -> str:
    """Return a random path, which reveals nothing about the content and changes whenever the content does."""
    return f"characters/{uuid.uuid4().hex}"


class CharacterQuerySet(OwnedQuerySet["Character"]):
    def filter_by_search(self, query: str = "", tag: str = "") -> Self:
        characters = self.filter(tags__contains=[tag]) if tag else self
        for word in query.split():
            matches_word = Q()
            for field in ["name", "nickname", "tags", "creator", "creator_notes", "description"]:
                matches_word |= Q(**{f"{field}__icontains": word})
            characters = characters.filter(matches_word)
        return characters


class Character(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="characters")
    name = models.CharField(max_length=200)
    nickname = models.CharField(max_length=200, blank=True, help_text="Stands for {{char}} in place of the name.")
    knows_user = models.BooleanField(
        "knows the real me",
        default=False,
        help_text="In one-to-one chats, it shares the assistant's memory of you and adds to your profile.",
    )
    description = models.TextField(blank=True)
    personality = models.TextField(blank=True)
    scenario = models.TextField(blank=True)
    first_mes = models.TextField("greeting", blank=True)
    alternate_greetings = ArrayField(models.TextField(blank=True), default=list, blank=True)
    group_only_greetings = ArrayField(models.TextField(blank=True), default=list, blank=True)
    mes_example = models.TextField("example dialogue", blank=True, help_text="Left out when space runs short.")
    system_prompt = models.TextField(
        blank=True, help_text="Replaces the preset's main prompt. {{original}} brings that back."
    )
    post_history_instructions = models.TextField(
        "post-history instructions", blank=True, help_text="Follows the chat. {{original}} brings back the preset's."
    )
    depth_prompt = models.TextField(blank=True, help_text="A reminder that stays near the end of the chat.")
    depth_prompt_depth = models.PositiveIntegerField("messages from the end", default=4)
    depth_prompt_role = models.CharField("sent as", max_length=9, choices=Role, default=Role.SYSTEM)
    talkativeness = models.FloatField(
        default=0.5,
        validators=[MinValueValidator(0), MaxValueValidator(1)],
        help_text="From 0 to 1: the chance of speaking in a group without being addressed.",
    )
    creator = models.TextField(blank=True)
    character_version = models.TextField("version", blank=True)
    creator_notes = models.TextField("creator's notes", blank=True, help_text="Never sent to the model.")
    tags = ArrayField(models.TextField(), default=list, blank=True)
    # Card data is stripped from both images. The thumbnail is WebP.
    image = models.FileField(upload_to=random_path, blank=True, editable=False)
    thumbnail = models.FileField(upload_to=random_path, blank=True, editable=False)
    archive = models.FileField(
        upload_to=random_path, blank=True, editable=False, help_text="A ZIP of a CHARX's other members."
    )
    source_name = models.CharField(
        max_length=255, blank=True, editable=False, help_text="The imported file's name, by which chat logs know it."
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = CharacterQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Character {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("character", args=[self.pk])

    @property
    def prompt_name(self) -> str:
        """The value of {{char}}."""
        return self.nickname or self.name

    @property
    def avatar_url(self) -> str:
        """A URL that changes with the picture, or with the initial shown instead, so that browsers can cache it."""
        version = PurePath(self.thumbnail.name).stem[:12] if self.thumbnail.name else self.name[:1].encode().hex()
        return f"{reverse('character_avatar', args=[self.pk])}?v={version}"


class CardRemainder(models.Model):
    """The keys of an imported card that map to no character field. They can be large, and only exports read them."""

    character = models.OneToOneField(Character, models.CASCADE, primary_key=True, related_name="remainder")
    card = models.JSONField(default=dict)

    owner_path = "character__owner"
    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Card remainder {self.pk}"


def delete_on_commit(*files: Any) -> None:
    for file in filter(None, files):
        transaction.on_commit(partial(file.storage.delete, file.name))


@receiver(post_delete, sender=Character)
def _delete_files(instance: Character, **kwargs: Any) -> None:
    delete_on_commit(instance.image, instance.thumbnail, instance.archive)
