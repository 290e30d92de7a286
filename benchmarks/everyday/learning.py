"""Learns from the stored history in two concurrent rounds of model calls, where a worker would make them one by one.

The first round extracts the facts and writes the digests. The second compares each turn's facts with all earlier ones.
"""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import groupby
from operator import attrgetter
from zoneinfo import ZoneInfo

from django.db import transaction
from django.utils import timezone

from conversations.models import Message
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.database import call_and_release_connection
from memoryproject.llm.errors import InvalidOutputError, ModelDeclinedError, OutputTruncatedError
from usermemory.controls.actions import learn_from_history, pause_learning
from usermemory.facts.comparison import FactLink, apply_links, compare_facts
from usermemory.facts.models import Fact
from usermemory.facts.worker import extract_turn, store_turn
from usermemory.learning.client import ExtractionClient
from usermemory.learning.models import Job
from usermemory.timeline.worker import write_digest


def learn_chats(owner: User, chat_ids: Collection[int], concurrency: int) -> None:
    with transaction.atomic():
        pause_learning(owner, False)
        learn_from_history(owner, Message.objects.filter(conversation__in=chat_ids))
        jobs = Job.objects.for_user(owner)
        jobs.filter(kind=Job.Kind.PROFILE).delete()
        # The lease keeps the server's worker from claiming them.
        jobs.update(leased_until=timezone.now() + timedelta(days=1))
    _run_concurrently("Extracting facts and writing digests", _run_job, jobs.order_by("kind", "pk"), concurrency)

    facts = Fact.objects.for_user(owner).order_by("said_at", "pk")
    turns = [list(group) for _, group in groupby(facts, attrgetter("reply_id"))]
    link_lists = _run_concurrently("Comparing facts", partial(_compare_turn, owner), turns, concurrency)
    with transaction.atomic():
        lock_account(owner.pk)
        apply_links([link for links in link_lists for link in links])
        jobs.delete()
    print(f"Learned {facts.count()} facts.")


def _run_job(job: Job) -> None:
    if job.kind == Job.Kind.DIGEST:
        write_digest(job)
    elif turn := extract_turn(job):
        store_turn(job, turn, links=[])


def _compare_turn(owner: User, facts: list[Fact]) -> list[FactLink]:
    earlier_facts = Fact.objects.for_user(owner).filter(said_at__lt=facts[0].said_at)
    return compare_facts(
        ExtractionClient.for_purpose(owner.pk, "facts"), facts, earlier_facts, ZoneInfo(owner.time_zone)
    )


def _run_concurrently[Item, Output](
    title: str, function: Callable[[Item], Output], items: Iterable[Item], concurrency: int
) -> list[Output]:
    """Return the outputs in the order of `items`, without those for which the model's answer was unusable."""
    items, outputs = list(items), []
    print(f"{title}: {len(items)} tasks.", flush=True)
    with ThreadPoolExecutor(concurrency) as executor:
        for future in [executor.submit(call_and_release_connection, function, item) for item in items]:
            try:
                outputs.append(future.result())
            except (InvalidOutputError, ModelDeclinedError, OutputTruncatedError) as error:
                print(f"Skipped a task: {error}", flush=True)
    return outputs
