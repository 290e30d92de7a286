from datetime import timedelta

from django.conf import settings

from memoryproject.accounts.models import lock_account
from memoryproject.core.jobs.queue import periodic_poll
from memoryproject.core.jobs.runner import JobRunner

from .models import Story
from .recall.index import enqueue_unindexed_stories
from .writing.runner import handle_failure, run_next_step

JobRunner(
    title="Story runs",
    jobs=Story.objects.all(),
    handle_job=run_next_step,
    handle_failure=handle_failure,
    lock_account=lock_account,
    get_max_attempts=lambda: settings.STORY_STEP_ATTEMPTS,
    lease_duration=timedelta(seconds=settings.STORY_LEASE_SECONDS),
).register()
periodic_poll.connect(enqueue_unindexed_stories)
