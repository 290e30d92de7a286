import os
import sys

from celery import Celery

from memoryproject.paths import SOURCE_ROOT

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memoryproject.settings")

# Celery's Django integration prepends the working directory to sys.path, where any package could shadow one of ours.
# The `celery` command relies on that entry to find the apps of a checkout, so SOURCE_ROOT replaces it.
_import_path = [*sys.path, str(SOURCE_ROOT)]
app = Celery("memoryproject")
sys.path[:] = _import_path
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
app.autodiscover_tasks()
