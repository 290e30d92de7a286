import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memoryproject.settings")
django.setup(set_prefix=False)

from memoryproject.accounts.body_limit import BodyLimitMiddleware  # noqa: E402
from memoryproject.core.handler import SyncMiddlewareASGIHandler  # noqa: E402
from memoryproject.core.interpreter import GarbageCollectionMiddleware, tune_interpreter  # noqa: E402

tune_interpreter()
application = GarbageCollectionMiddleware(BodyLimitMiddleware(SyncMiddlewareASGIHandler()))
