from typing import Any

from celery.beat import Scheduler


class ClockSafeScheduler(Scheduler):
    """Celery's scheduler waits for the wall clock to pass `last_run_at` again after the clock is set back."""

    def tick(self, *args: Any, **kwargs: Any) -> float:
        for entry in self.schedule.values():
            if entry.last_run_at > (now := entry.default_now()):
                entry.last_run_at = now - entry.schedule.run_every
                self.populate_heap()
        return super().tick(*args, **kwargs)
