from django.conf import settings
from django.db import models


class FormSubmission(models.Model):
    """A form POST that is running or was applied. It holds neither the submitted values nor the response body."""

    digest = models.CharField(max_length=64, primary_key=True, help_text="An HMAC of the key, URL and values.")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    applied = models.BooleanField(default=False)
    redirect_path = models.TextField(blank=True, help_text="Without its query string, which may hold search terms.")

    def __str__(self) -> str:
        return "Form submission"
