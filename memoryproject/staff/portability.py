from memoryproject.accounts.registry import register_erased_model

from .models import ContentAccess

register_erased_model(ContentAccess, "staff.reading", title="readings by staff")
