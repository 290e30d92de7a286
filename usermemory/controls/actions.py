from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from math import ceil

from django.conf import settings
from django.contrib.postgres.aggregates import ArrayAgg
from django.db import transaction
from django.db.models import Count, F, Q, QuerySet, Sum
from django.db.models.functions import Least, Length
from django.db.models.lookups import Exact
from django.http import Http404

from conversations.actions.messages import forget_message, forget_messages
from conversations.models import Conversation, Message
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.bulk import build_id_subquery
from memoryproject.llm.routing import resolve_model
from memoryproject.llm.tokens import estimate_tokens
from usermemory.facts import instructions, turns
from usermemory.facts.models import Fact, TurnMessage
from usermemory.learning import scheduling as learning_jobs
from usermemory.learning.client import MAX_INPUT_TOKENS
from usermemory.learning.models import Job
from usermemory.profile import scheduling
from usermemory.profile.actions import clear_profile
from usermemory.profile.models import MessageAnalysisState
from usermemory.service import MemoryService
from usermemory.summary.models import SummaryPart
from usermemory.timeline import actions as digests

CHARACTERS_PER_TOKEN = 3.5
# (input, output) tokens besides the chat text: the context, a turn's comparison and a batch's yes/no call.
TURN_TOKENS, BATCH_TOKENS = (800, 160), (3_700, 150)
# The interval is prime, so that the sample does not correlate with the alternation of roles.
MAX_UNSAMPLED_MESSAGES, SAMPLE_INTERVAL = 5_000, 97


@dataclass(frozen=True)
class Estimate:
    messages: int
    turns: int
    chats: int
    cost: Decimal
    model: str
    host: str


def estimate_learning(owner: User, messages: QuerySet[Message]) -> Estimate:
    """Estimate the cost of `learn_from_history`. It assumes no prompt caching, so it is an upper estimate."""
    messages, model = messages.filter(owner=owner), resolve_model("fast")
    facts, profile = _measure_unlearned(owner, messages)
    turn_count = max(facts["replies"], facts["chats"])
    batch_count = profile["count"] // settings.PROFILE_MESSAGES_A_CALL + profile["chats"]
    instruction_tokens = sum(estimate_tokens(part.text) for part in instructions.build_instructions())
    text_tokens = ceil((facts["size"] + 2 * profile["size"]) / CHARACTERS_PER_TOKEN)
    input_tokens = text_tokens + turn_count * (instruction_tokens + TURN_TOKENS[0]) + batch_count * BATCH_TOKENS[0]
    cost = model.compute_cost(input_tokens, turn_count * TURN_TOKENS[1] + batch_count * BATCH_TOKENS[1])
    cost += model.compute_cost(*digests.estimate_digest_tokens(owner.pk, messages))
    return Estimate(max(facts["count"], profile["count"]), turn_count, facts["chats"], cost, model.name, model.host)


def _measure_unlearned(owner: User, messages: QuerySet[Message]) -> tuple[dict[str, int], dict[str, int]]:
    """Return the counts and sizes of the unlearned `messages` for (facts, profile). A long history is sampled."""
    counts = {"count": Count("pk"), "replies": Count("pk", filter=Q(role=Message.Role.ASSISTANT))}
    chats = {"chats": Count("conversation", distinct=True)}
    size = {"size": Sum(Least(Length("current__content"), int(MAX_INPUT_TOKENS * CHARACTERS_PER_TOKEN)), default=0)}
    pending = messages.filter(forgotten=False, hidden=False, in_turn=None).exclude(role=Message.Role.SYSTEM)
    sample_ids = ArrayAgg("pk", filter=Exact(F("pk") % SAMPLE_INTERVAL, 0), default=[])
    totals = pending.aggregate(**counts, **chats, sample=sample_ids)
    is_small = totals["count"] <= MAX_UNSAMPLED_MESSAGES
    measured = messages if is_small else Message.objects.filter(pk__in=build_id_subquery(totals.pop("sample")))
    facts = turns.filter_unlearned(measured).aggregate(**counts, **chats, **size)
    profile = scheduling.filter_unlearned(owner.pk, measured).aggregate(**counts, **chats, **size)
    if is_small:
        return facts, profile
    scale = totals["count"] / max(facts["count"], 1)
    profile = {name: round(value * scale) for name, value in profile.items()}
    profile["chats"] = min(profile["chats"], totals["chats"])
    return totals | {"size": round(facts["size"] * scale)}, profile


@transaction.atomic
def learn_from_history(owner: User, messages: QuerySet[Message]) -> int:
    """Enqueue facts, profile and digest jobs for the unlearned `messages`, and return the number of turns."""
    learning_jobs.check_learning_enabled(owner)
    lock_account(owner.pk)
    messages = messages.filter(owner=owner)
    scheduling.queue_history_for_analysis(owner.pk, messages)
    digests.queue_history_digests(owner.pk, messages)
    return turns.queue_history_turns(owner.pk, messages)


@transaction.atomic
def stop_learning_history(owner: User) -> None:
    """Cancel the jobs of `learn_from_history`. Stored results remain, and the rest can be requested again."""
    lock_account(owner.pk)
    jobs = Job.objects.for_user(owner).filter(requested=True)
    # Joined in Python: with stale statistics on these new rows, Postgres would choose a nested loop.
    turn_ids = set(jobs.filter(kind=Job.Kind.FACTS).values_list("turn", flat=True))
    members = TurnMessage.objects.for_user(owner).values_list("pk", "turn")
    TurnMessage.objects.filter(pk__in=build_id_subquery(pk for pk, turn in members if turn in turn_ids)).delete()
    chat_ids = list(jobs.filter(kind=Job.Kind.PROFILE).values_list("conversation", flat=True))
    MessageAnalysisState.objects.filter(conversation__in=chat_ids, analysed=False).delete()
    jobs.delete()


@transaction.atomic
def pause_learning(owner: User, paused: bool) -> None:
    lock_account(owner.pk)
    owner.learning_paused = paused
    owner.save(update_fields=["learning_paused"])
    Job.objects.filter(owner=owner).enqueue_due()


@transaction.atomic
def forget_match(request_message: Message, kind: str, row_id: int, trigger: str) -> None:
    """Forget a memory that was offered under `request_message`, and that message too, since it names the memory."""
    lock_account(request_message.owner_id)
    with suppress(Http404):  # Forgetting an earlier match may have removed this one.
        MemoryService(request_message.owner, request_message.conversation.project).forget_memory(kind, row_id, trigger)
    forget_message(request_message)


@transaction.atomic
def forget_everything(owner: User, trigger: str) -> None:
    """Erase the profile, its history, facts, summaries and the message index. Chats and end users remain."""
    lock_account(owner.pk)
    chats = Conversation.objects.exclude_end_users(owner)
    Fact.objects.exclude_end_users(owner).only("pk").delete()
    for model in (TurnMessage, SummaryPart):
        model.objects.filter(conversation__in=chats).only("pk").delete()
    # First, so that no reply is left to check against the profile's items.
    forget_messages(owner.pk, Message.objects.filter(conversation__in=chats), keep_adopted=True)
    clear_profile(owner, trigger)
    Job.objects.filter(conversation__in=chats).delete()
