"""The product's settings with a temporary DATA_DIR and without the developer's keys and service URLs."""

import os
import tempfile

for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "OPENAI_", "MEMORY_")) or name in {"DATABASE_URL", "REDIS_URL"}:
        del os.environ[name]

# The product creates this directory itself, with the permissions that Postgres requires.
os.environ["DATA_DIR"] = os.path.join(tempfile.gettempdir(), f"memoryproject-test-{os.urandom(6).hex()}")
# Otherwise Celery runs Django's system checks each time that a test loads the tasks.
os.environ["CELERY_SKIP_CHECKS"] = "1"

from memoryproject.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise each test client lists every static file.
WHITENOISE_AUTOREFRESH = True
# Tests of the retrieval timeout override this; the others must not depend on machine load.
MEMORY_DEADLINE_SECONDS = 60
