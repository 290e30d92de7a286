import threading
from datetime import timedelta

from django.conf import settings

from memoryproject.accounts.models import lock_account
from memoryproject.core.jobs.runner import JobRunner

from .job import handle_failure, run_import
from .models import Import

import_runner = JobRunner(
    title="Imports",
    jobs=Import.objects.all(),
    handle_job=run_import,
    handle_failure=handle_failure,
    lock_account=lock_account,
    lease_duration=timedelta(seconds=20),
    # Each heartbeat stores the progress that the page shows.
    heartbeat_seconds=0.5,
    # Keeps the worker's other threads free for model calls.
    semaphore=threading.Semaphore(max(1, settings.BACKGROUND_MODEL_CALLS // 2)),
)
import_runner.register()
