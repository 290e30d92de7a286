from django.db import models

from memoryproject.accounts.models import OwnedQuerySet, User

READ_CONTENT = "staff.read_content"


class ContentAccess(models.Model):
    """Records that a staff member viewed another account's content. It identifies the rows, not their text."""

    reader = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    description = models.CharField(max_length=200)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        verbose_name = "reading"
        permissions = [("read_content", "Can read other people's content")]

    def __str__(self) -> str:
        return f"Reading {self.pk}"
