from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.urls import reverse

from conversations.models import Conversation
from conversations.witnesses import WitnessedQuerySet
from memoryproject.accounts.models import User
from usermemory.learning.refs import RevisionedModel

MAX_PART_CHARACTERS = 4_000


class SummaryPart(RevisionedModel):
    """The summary of one range of a chat's messages, all of which have the same witnesses.

    Its only sources are the rememberable messages in that range. When the summary grows too long, adjacent parts are
    condensed into a parent. The children remain, so that a changed message invalidates only one range.
    """

    owner = models.ForeignKey(User, models.CASCADE, related_name="summary_parts")
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="summary_parts")
    witnesses = ArrayField(models.BigIntegerField())
    first_position = models.PositiveIntegerField()
    last_position = models.PositiveIntegerField()
    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children")
    text = models.TextField(max_length=MAX_PART_CHARACTERS, blank=True)
    edited = models.BooleanField(default=False, help_text="By the user, so no model changes it.")
    own_text = models.TextField(blank=True, help_text="The sentences of the text that the user wrote.")
    outdated = models.BooleanField(
        default=False,
        help_text="One of its messages changed after the edit. Only the user's sentences are left, as a note.",
    )
    enters_at = models.PositiveIntegerField(default=0, help_text="Until the window starts here, its children stand in.")

    objects = WitnessedQuerySet.as_manager()

    class Meta:
        ordering = ["last_position", "outdated"]

    def __str__(self) -> str:
        return f"Summary part {self.pk}"

    @property
    def is_upcoming(self) -> bool:
        """Whether the part enters the prompt only after the window next moves."""
        return max(self.first_position + 1, self.enters_at) > self.conversation.window_start

    def get_absolute_url(self) -> str:
        return f"{reverse('chat_summary', args=[self.conversation_id])}#part-{self.pk}"
