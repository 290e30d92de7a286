"""Compute five metrics of the ledger's effect on model-drafted chapters."""

from typing import Any

from django.db.models import Avg, Count, Q, QuerySet

from .costs import summarize_charges
from .models import Chapter, Charge, Story
from .reviews import PASS_THRESHOLD


def compute_dashboard(stories: QuerySet[Story]) -> dict[str, Any]:
    chapters = Chapter.objects.filter(story__in=stories).filter_published()
    drafted = chapters.filter(Q(with_continuity__isnull=False) | ~Q(written_by=""))
    callback_usage = drafted.filter(number__gt=4, ledger__complete=True).aggregate(
        value=Avg("ledger__callbacks_used"), sample=Count("id")
    )
    is_revised = Q(voice_review__revision_applied=True)
    review_counts = drafted.filter(voice_review__lowest_score__isnull=False).aggregate(
        sample=Count("id"),
        passed=Count("id", filter=Q(voice_review__lowest_score__gte=PASS_THRESHOLD) & ~is_revised),
        revised=Count("id", filter=is_revised),
    )
    sample_size = review_counts["sample"]
    pass_rate = 100 * review_counts["passed"] / sample_size if sample_size else None
    revision_rate = 100 * review_counts["revised"] / sample_size if sample_size else None
    quality = _compare_continuity(drafted, "quality_review__score")
    connection = _compare_continuity(drafted, "feedback__connection")
    return {
        "quality_gain": _check_target(quality, minimum=0.5),
        "callbacks_a_chapter": _check_target(callback_usage, minimum=1),
        "voice_pass_rate": _check_target({"value": pass_rate, "sample": sample_size}, minimum=80.01),
        "connection_gain": _check_target(connection, minimum=0.01),
        "revision_rate": _check_target({"value": revision_rate, "sample": sample_size}, minimum=10, maximum=50),
        "cost": summarize_charges(Charge.objects.filter(story__in=stories)),
    }


def _compare_continuity(chapters: QuerySet[Chapter], field: str) -> dict[str, Any]:
    """Return the mean of `field` with and without the continuity block, and the difference as `value`."""
    averages = chapters.filter(with_continuity__isnull=False).aggregate(
        with_block=Avg(field, filter=Q(with_continuity=True)),
        without_block=Avg(field, filter=Q(with_continuity=False)),
        sample=Count(field),
    )
    comparable = None not in averages.values()
    return averages | {"value": averages["with_block"] - averages["without_block"] if comparable else None}


def _check_target(metric: dict[str, Any], minimum: float, maximum: float = float("inf")) -> dict[str, Any]:
    value = None if metric["value"] is None else round(metric["value"], 2)
    return metric | {"value": value, "on_target": None if value is None else minimum <= value <= maximum}
