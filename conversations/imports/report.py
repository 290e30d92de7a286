"""Accumulate the report of a running import."""

from collections import Counter

from memoryproject.core.text import sanitize_text

from .formats.parsed import SkippedItem
from .models import Import, Skip

MAX_SKIPPED_ITEMS = 1000


class Report:
    def __init__(self, job: Import) -> None:
        self.job = job
        self.added, self.left_out = Counter(job.added), Counter(job.left_out)
        self._skip_count = job.skipped.count()
        self._skips: list[Skip] = []

    def add_skipped(self, skipped: SkippedItem, **related_ids: int | None) -> None:
        if self._skip_count >= MAX_SKIPPED_ITEMS:
            self.left_out[f"Faults past the first {MAX_SKIPPED_ITEMS:,}, which are not named"] += 1
            return
        self._skip_count += 1
        name, reason = sanitize_text(skipped.name)[-500:], sanitize_text(skipped.reason)[:500]
        self._skips.append(Skip(job=self.job, name=name, reason=reason, **related_ids))

    def add_program(self, program: str) -> None:
        if program not in self.job.programs:
            self.job.programs.append(program)

    def save(self) -> None:
        Skip.objects.bulk_create(self._skips)
        self._skips = []
        self.job.added, self.job.left_out = dict(+self.added), dict(+self.left_out)
        self.job.save(update_fields=["programs", "conversations", "messages", "added", "left_out", "cursor"])
