from django.db import models
from django.utils import timezone

from conversations.models import Message
from conversations.projects.models import Project
from memoryproject.accounts.models import OwnedQuerySet, User


class ForgetProposal(models.Model):
    """The matches of `forget_memory`, until the owner confirms or dismisses them. It holds no query and no text."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    end_user_project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="+")
    reply = models.OneToOneField(Message, models.CASCADE, null=True, related_name="+")
    client = models.CharField(max_length=100, blank=True, help_text="The name of the MCP client's token.")
    references = models.JSONField(default=list, help_text="[source name, ref] for each match.")
    created_at = models.DateTimeField(default=timezone.now)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["owner", "end_user_project"], name="proposal_owner")]

    def __str__(self) -> str:
        return f"Proposal {self.pk}"
