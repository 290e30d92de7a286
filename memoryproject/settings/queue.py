# Job state is in Postgres and the periodic poll re-enqueues lost tasks, so the broker needs no redelivery.
CELERY_TASK_DEFAULT_QUEUE = "model"
# Indexing and the periodic poll have their own queue, so that they never wait behind a model call.
CELERY_TASK_ROUTES = {f"{app}.tasks.*": {"queue": "index"} for app in ["memoryproject.core", "usermemory.recall"]}
CELERY_TASK_ROUTES["stories.recall.index.*"] = {"queue": "index"}
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 1, "socket_timeout": 2}
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BEAT_SCHEDULER = "memoryproject.core.scheduler:ClockSafeScheduler"
CELERY_BEAT_SCHEDULE = {
    "periodic_poll": {"task": "memoryproject.core.tasks.poll_due_jobs", "schedule": 15, "options": {"expires": 60}}
}
