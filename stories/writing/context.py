"""The context that each step of a story run receives."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from memoryproject.core.jobs.lease import Lease, LeaseLostError
from memoryproject.llm.catalog import Model

from ..models import Chapter, Story
from ..prompts.requests import request_output

# Stores a step's result. It is called with the locked, reloaded story.
SaveCallback = Callable[[Story], None]


class StepContext:
    def __init__(self, lease: Lease[Story]) -> None:
        self.lease = lease
        self.story = lease.job
        self.step = self.story.step
        self.purpose = f"story {self.step}"
        chapters = self.story.chapters.filter(number=self.story.step_chapter or 0)
        self.chapter_id = chapters.values_list("pk", flat=True).first()

    def load_chapter(self) -> Chapter:
        if chapter := Chapter.objects.filter(story=self.story, pk=self.chapter_id or 0).first():
            return chapter
        raise LeaseLostError

    def request_output[Output: BaseModel](
        self, model: Model, output_model: type[Output], max_tokens: int, texts: Mapping[str, str], **fixed_context: Any
    ) -> tuple[Output, dict[str, str]]:
        return request_output(self.story, self.step, model, output_model, max_tokens, texts, **fixed_context)

    @contextmanager
    def lock_story(self) -> Iterator[Story]:
        """Open a transaction and yield the locked, reloaded story, or raise LeaseLostError."""
        with self.lease.open_transaction():
            yield self.lease.row.get()
