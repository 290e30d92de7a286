from memoryproject.accounts.registry import register_erased_model

from .models import Job

register_erased_model(Job, "learning.job", title="learning jobs")
