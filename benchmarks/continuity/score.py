"""Reads the book's opening into a ledger, checks each later chapter against that opening, and counts the flags.

The later chapters depend only on the opening, so they are checked concurrently and no planted error enters the codex.
A request holds only the book's text, never a label.
"""

import json
from argparse import Namespace
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from django.db import transaction

from memoryproject.accounts.models import User
from memoryproject.core.database import call_and_release_connection
from memoryproject.llm.catalog import Model
from memoryproject.llm.errors import ModelError
from memoryproject.llm.routing import build_model, find_best_match, load_routes, resolve_model
from stories.continuity.checking import check_text
from stories.models import Chapter, Story
from stories.recall.index import index_next_batch
from stories.writing.extracting import extract_segment
from stories.writing.reviewing import review_text

DIRECTORY = Path(__file__).parent
MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class LabelledPassage:
    chapter: int
    kind: str
    text: str
    # The planted sentence and what it conflicts with. Both are empty for a clean passage.
    error: str
    reason: str


def load_opening() -> list[tuple[str, str]]:
    """Return the title and text of each chapter that establishes the facts."""
    parts = (DIRECTORY / "opening.md").read_text().split("\n## ")[1:]
    return [(title, text.strip()) for title, _, text in (part.partition("\n") for part in parts)]


def load_passages() -> list[LabelledPassage]:
    return [LabelledPassage(**json.loads(line)) for line in (DIRECTORY / "passages.jsonl").read_text().splitlines()]


def call_with_retries(function, *arguments):
    """Retry a failed call, as a story run does."""
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            return call_and_release_connection(function, *arguments)
        except ModelError as error:
            print(f"Attempt {attempt} failed: {error}", flush=True)
    raise SystemExit("The model failed each time, so there is no score.")


def read_opening(story: Story, model: Model) -> None:
    for number, (title, text) in enumerate(load_opening(), 1):
        chapter = Chapter.objects.create(story=story, number=number, title=title, content=text, published=True)
        while story.chapters.without_ledger().exists():
            save_result = call_with_retries(extract_segment, story, chapter, model)
            with transaction.atomic():
                save_result(story)
        print(f"Read chapter {number}. The codex has {story.codex.count()} entries.", flush=True)
    while index_next_batch(story.pk):
        pass


def find_flagged(story: Story, passages: list[LabelledPassage], model: Model, in_review: bool) -> dict:
    """Check `passages` as one chapter. Map each flagged one to its flags, each with whether it hits the error."""
    text, number = "\n\n".join(passage.text for passage in passages), story.chapters.count() + 1
    flags = review_text(story, number, text, model)[1] if in_review else check_text(story, number, text, model)

    def is_overlapping(first: str, second: str) -> bool:
        first_start, second_start = text.index(first), text.index(second)
        return max(first_start, second_start) < min(first_start + len(first), second_start + len(second))

    return {
        passage: [flag | {"is_hit": is_overlapping(flag["sentence"], passage.error)} for flag in passage_flags]
        for passage in passages
        if (passage_flags := [flag for flag in flags if is_overlapping(flag["sentence"], passage.text)])
    }


def score_story(story: Story, model: Model, in_review: bool = False, concurrency: int = 8) -> dict:
    chapters = defaultdict(list)
    for passage in load_passages():
        chapters[passage.chapter].append(passage)
    with ThreadPoolExecutor(concurrency) as executor:
        results = executor.map(
            lambda passages: call_with_retries(find_flagged, story, passages, model, in_review), chapters.values()
        )
        return {passage: flags for result in results for passage, flags in result.items()}


def print_report(flagged: dict, show_errors: bool) -> None:
    outcomes = defaultdict(list)
    for passage in load_passages():
        flags = flagged.get(passage, [])
        is_flagged = any(flag["is_hit"] for flag in flags) if passage.error else bool(flags)
        group = "errors found" if passage.error else "clean passages flagged"
        outcomes[group, ""].append(is_flagged)
        outcomes[group, passage.kind].append(is_flagged)
        if show_errors and is_flagged != bool(passage.error):
            print(f"Missed: {passage.error} ({passage.reason})" if passage.error else f"False flag: {flags[0]}")
    for (group, kind), values in sorted(outcomes.items()):
        label = f"  {kind}" if kind else group.capitalize()
        print(f"{label:<28}{sum(values):>3} of {len(values):<3} {sum(values) / len(values):.1%}")
    stray_count = sum(not flag["is_hit"] for passage, flags in flagged.items() if passage.error for flag in flags)
    print(f"Flags on another sentence of a passage with an error: {stray_count}")


def select_models(arguments: Namespace) -> list[Model]:
    """Return the model that reads the opening and the model that checks."""
    models = [resolve_model("fast"), resolve_model("review")]
    if arguments.connection is not None or arguments.model:
        offered = [listed for listed in load_routes().offered if arguments.connection in (None, listed.connection_id)]
        if not (listed := find_best_match(arguments.model, offered) if arguments.model else next(iter(offered), None)):
            raise SystemExit("No such model is offered. Settings, Models lists those that are.")
        models = [build_model(listed)] * 2
    return [replace(model, context_tokens=arguments.context_tokens or model.context_tokens) for model in models]


def run_benchmark(arguments: Namespace, is_temporary: bool) -> None:
    reading_model, checking_model = select_models(arguments)
    staff = User.objects.filter(is_staff=True).order_by("pk")
    if not (owner := User.objects.create(username="benchmark") if is_temporary else staff.first()):
        raise SystemExit("There is no staff account to bill the calls to.")
    print(f"Ledger by {reading_model.name}, check by {checking_model.name}", flush=True)
    story = Story.objects.create(owner=owner, title="High Water at Orlo")
    try:
        read_opening(story, reading_model)
        flagged = score_story(story, checking_model, arguments.in_review, arguments.concurrency)
    finally:
        story.delete()
    print_report(flagged, arguments.show_errors)
