from django.db import models
from django.db.models import Q

from conversations.models import Conversation, Message, Version
from conversations.projects.models import Project
from memoryproject.accounts.models import OwnedQuerySet, User


class ClientChat(models.Model):
    """A chat as another program has it. It outlives its conversation, so that deleted text is not stored again."""

    # The `speaker_key` of role-play with a character whose name is not known.
    UNNAMED_CHARACTER = -1
    # The `key_digest` of the row that holds the turns that were sent with memory off. It has no conversation.
    WITHOUT_MEMORY_KEY = 0

    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    conversation = models.OneToOneField(Conversation, models.SET_NULL, null=True, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="+")
    speaker_key = models.BigIntegerField(help_text="The witness id of the assistant or character that replies.")
    key_digest = models.BigIntegerField(null=True, help_text="The keyed hash of the client's id for the chat.")

    is_streaming = False  # `find_chat_match` annotates it: a reply is being written in the conversation.
    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["key_digest"], condition=Q(key_digest__isnull=False), name="client_chat_key")]

    def __str__(self) -> str:
        return f"Client chat {self.pk}"


class Fingerprint(models.Model):
    """The keyed hash of a text that a client may resend.

    A row with a `slot` is a version of a message, and one without is an injected note, or a turn that was sent with
    memory off.
    """

    chat = models.ForeignKey(ClientChat, models.CASCADE, related_name="fingerprints")
    digest = models.BigIntegerField(db_index=True)
    slot = models.PositiveIntegerField(null=True, help_text="The message's index in the chat, without gaps.")
    role = models.CharField(max_length=9, choices=Message.Role)
    # Unconstrained, because the row must remain after the version is deleted.
    version = models.ForeignKey(
        Version, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    is_generated = models.BooleanField(default=False, help_text="This server wrote the text.")
    is_selected = models.BooleanField(default=True, help_text="The client last had this version of the message.")
    is_dropped = models.BooleanField(default=False, help_text="The client no longer has the message.")

    owner_path = "chat__owner"
    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Fingerprint {self.pk}"
