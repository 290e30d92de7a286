from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator
from django.db import models
from django.urls import reverse

from memoryproject.accounts.models import OwnedQuerySet, User

from .cards import Character, Role


class Lorebook(models.Model):
    class Dialect(models.TextChoices):
        CARD = "card"
        WORLD = "world"

    owner = models.ForeignKey(User, models.CASCADE, related_name="lorebooks")
    name = models.CharField(max_length=200, blank=True)
    description = models.TextField(blank=True)
    embedded_in = models.OneToOneField(
        Character, models.CASCADE, null=True, blank=True, related_name="book", help_text="It travels in this card."
    )
    characters = models.ManyToManyField(Character, blank=True, related_name="linked_lorebooks")
    everywhere = models.BooleanField("on for all character chats", default=False)
    scan_depth = models.PositiveIntegerField(
        null=True, blank=True, help_text="How many of the last messages are searched for keys. Empty means 2."
    )
    token_budget = models.PositiveIntegerField(
        null=True, blank=True, help_text="For this book. All lore together gets a quarter of the context at most."
    )
    recursive_scanning = models.BooleanField(
        null=True, blank=True, help_text="Whether its entries can set off others. By default they can."
    )
    dialect = models.CharField(max_length=5, choices=Dialect, default=Dialect.CARD, editable=False)
    remainder = models.JSONField(default=dict, editable=False, help_text="The imported book's other keys.")

    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Lorebook {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("lorebook", args=[self.pk])

    @property
    def label(self) -> str:
        return self.name or (f"{self.embedded_in.name}’s lore" if self.embedded_in else "Untitled lorebook")


class LoreEntry(models.Model):
    # The values of both enums match SillyTavern's.
    class Logic(models.IntegerChoices):
        ANY = 0, "Any of them is present"
        NOT_ALL = 1, "Not all are present"
        NONE = 2, "None is present"
        ALL = 3, "All are present"

    class Position(models.IntegerChoices):
        BEFORE_CHARACTER = 0, "Before the character"
        AFTER_CHARACTER = 1, "After the character"
        BEFORE_NOTE = 2, "Before the author's note"
        AFTER_NOTE = 3, "After the author's note"
        AT_DEPTH = 4, "In the chat, at a depth"
        BEFORE_EXAMPLES = 5, "Before the example dialogue"
        AFTER_EXAMPLES = 6, "After the example dialogue"
        OUTLET = 7, "In a named outlet"

    book = models.ForeignKey(Lorebook, models.CASCADE, related_name="entries")
    comment = models.TextField("title", blank=True)
    keys = ArrayField(models.TextField(blank=True), default=list, blank=True)
    content = models.TextField(blank=True)
    enabled = models.BooleanField(default=True)
    constant = models.BooleanField("always on, without a key", default=False)
    secondary_keys = ArrayField(models.TextField(blank=True), default=list, blank=True)
    selective = models.BooleanField("use the secondary keys", default=True)
    logic = models.PositiveSmallIntegerField("secondary keys pass when", choices=Logic, default=Logic.ANY)
    scan_depth = models.PositiveIntegerField(null=True, blank=True, help_text="Empty means the book's.")
    case_sensitive = models.BooleanField(null=True, blank=True)
    whole_words = models.BooleanField("match whole words", null=True, blank=True)
    position = models.PositiveSmallIntegerField(choices=Position, default=Position.BEFORE_CHARACTER)
    depth = models.PositiveIntegerField(default=4, help_text="Messages from the end, when it is in the chat.")
    role = models.CharField("sent as", max_length=9, choices=Role, default=Role.SYSTEM)
    outlet = models.TextField(blank=True, help_text="{{outlet::NAME}} in a preset or card places it.")
    order = models.FloatField(default=100, help_text="Higher is admitted first and printed last.")
    priority = models.FloatField(null=True, blank=True, help_text="If set, admits it in place of the order.")
    ignore_budget = models.BooleanField("ignore the token budget", default=False)
    probability = models.FloatField(default=100, validators=[MaxValueValidator(100)], help_text="In percent.")
    use_probability = models.BooleanField("roll the probability", default=True)
    group = models.TextField(blank=True, help_text="One entry of a group is used. Commas separate several groups.")
    group_weight = models.PositiveIntegerField(default=100)
    group_override = models.BooleanField("wins its group", default=False)
    sticky = models.PositiveIntegerField(default=0, help_text="Stays for this many messages.")
    cooldown = models.PositiveIntegerField(default=0, help_text="Then rests for this many.")
    delay = models.PositiveIntegerField(default=0, help_text="Waits until the chat has this many.")
    exclude_recursion = models.BooleanField("other entries cannot set it off", default=False)
    prevent_recursion = models.BooleanField("it sets off no other entry", default=False)
    delay_until_recursion = models.PositiveIntegerField(
        "recursion level", default=0, help_text="Above 0, only other entries set it off, lower levels first."
    )
    remainder = models.JSONField(default=dict, editable=False, help_text="The imported entry's other keys.")

    owner_path = "book__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "lore entries"

    def __str__(self) -> str:
        return f"Lore entry {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("lore_entry", args=[self.book_id, self.pk])

    @property
    def owner_id(self) -> int:
        return self.book.owner_id

    @property
    def label(self) -> str:
        return self.comment or ", ".join(self.keys[:3]) or "Untitled entry"
