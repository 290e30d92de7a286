"""The job types that the admin's stuck-work page and `doctor` report on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.utils.module_loading import autodiscover_modules


@dataclass(frozen=True)
class JobType:
    title: str
    # Returns the failed and overdue jobs of all accounts.
    get_stuck: Callable[[], QuerySet]
    # Takes the result of `get_stuck`, makes those jobs due now and resets their attempt counts.
    retry: Callable[[Any], object]


_job_types: dict[str, JobType] = {}


def register_job_type(name: str, job_type: JobType) -> None:
    _job_types[name] = job_type


def load_job_types() -> dict[str, JobType]:
    """Import every app's `tasks` module and return the registered job types by name."""
    autodiscover_modules("tasks")
    return dict(sorted(_job_types.items()))
