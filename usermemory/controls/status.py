"""The status of an account's learning jobs, for the Controls page and the API."""

from typing import Any

from django.db.models import Count, Min, Q
from django.utils import timezone

from memoryproject.accounts.models import User
from usermemory.learning.models import Job

MAX_PROBLEMS = 10


def get_learning_status(owner: User) -> dict[str, Any]:
    jobs = Job.objects.for_user(owner)
    # A profile job that is scheduled for when its chat is idle does not count as pending.
    is_pending = Q(due_at__lte=timezone.now()) | (~Q(error="") & Q(due_at__isnull=False))
    counts = jobs.aggregate(
        pending=Count("pk", filter=is_pending),
        failed=Count("pk", filter=Q(due_at=None)),
        from_history=Count("pk", filter=Q(requested=True)),
    )
    problems = jobs.exclude(error="").values("kind", "error").annotate(count=Count("pk"), retry_at=Min("due_at"))
    labelled = [row | {"kind": Job.Kind(row["kind"]).label} for row in problems.order_by("-count")[:MAX_PROBLEMS]]
    return counts | {"paused": owner.learning_paused, "problems": labelled}
