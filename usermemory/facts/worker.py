"""The job that extracts and stores the facts of one turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from uuid import UUID
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import F, Q

from characters.models import Character
from conversations.models import Conversation, Message
from conversations.remembered import list_remembered
from conversations.witnesses import ASSISTANT_WITNESS
from memoryproject.search.text.terms import extract_terms
from usermemory.learning.client import ExtractionClient
from usermemory.learning.context import STOP_TERMS, load_context
from usermemory.learning.models import Job
from usermemory.learning.quotes import quotes_overlap
from usermemory.learning.scheduling import complete_job

from .comparison import FactLink, apply_links, compare_facts
from .dates import DATE_FIELDS
from .extraction import VerifiedFact, extract_facts
from .index import index_facts
from .instructions import TurnLine
from .models import Fact, FactQuerySet, TurnMessage
from .turns import ContextSource, Source


@dataclass
class ExtractedTurn:
    """What the model made of one turn, before it is stored."""

    client: ExtractionClient
    witnesses: list[int]
    version_ids: list[int]
    context_version_ids: list[int]
    requested_facts: list[Fact]  # Stored already, by "remember that".
    facts: list[Fact] = field(default_factory=list)
    context_facts: list[Fact] = field(default_factory=list)  # Those of `facts` that rely on the context.
    request_updates: dict[UUID, dict[str, str]] = field(default_factory=dict)  # The type and dates, by origin.
    secrets: list[str] = field(default_factory=list)


def learn_facts(job: Job) -> None:
    if not (turn := extract_turn(job)):
        with transaction.atomic():
            complete_job(job)
        return
    own_origins = Fact.objects.filter(sources__in=turn.version_ids).exclude(Fact.ADOPTED).values("origin")
    # A fact from `save_memory` is both new and known: it may replace an older fact, and the turn's own may repeat it.
    own_origins = own_origins.exclude(author=Fact.Author.TOOL)
    saved_facts = Fact.objects.filter(reply=job.turn, author=Fact.Author.TOOL)
    known_facts = _filter_known_facts(turn.witnesses, job.conversation).exclude(origin__in=own_origins)
    zone = ZoneInfo(job.owner.time_zone)
    new_facts = [*turn.facts, *turn.requested_facts, *saved_facts]
    store_turn(job, turn, compare_facts(turn.client, new_facts, known_facts, zone))


def extract_turn(job: Job) -> ExtractedTurn | None:
    """Call the model on the job's turn. Return None if nothing may be learned from it."""
    if not (messages := _load_turn_messages(job)):
        return None
    client = ExtractionClient.for_purpose(job.owner_id, "facts", partition_id=job.conversation.partition_id)
    zone, witnesses = ZoneInfo(job.owner.time_zone), _get_common_witnesses(messages)
    context = [] if client.quotes_only else load_context(messages[0], witnesses)
    version_ids, context_ids = ([message.current_id for message in group] for group in (messages, context))
    lines, context_lines = ([_build_line(message, zone) for message in group] for group in (messages, context))
    injected_memories = [memory.description.text for memory in list_remembered(messages[-1]) if memory.description]
    stored_facts = Fact.objects.filter(sources__in=version_ids)
    requested_facts = list(stored_facts.filter(author=Fact.Author.REQUEST))
    corrected_facts = list(stored_facts.filter(Fact.ADOPTED, revision__gt=0, sources__current_of=F("quoted")))

    verified_facts, secrets = extract_facts(client, lines, injected_memories, context_lines)
    turn = ExtractedTurn(client, witnesses, version_ids, context_ids, requested_facts, secrets=secrets)
    for verified in verified_facts:
        fact = _build_fact(verified, messages, job)
        if request := next((other for other in requested_facts if quotes_overlap(fact.quote, other.quote)), None):
            if (verified.dates or fact.is_plan) and not verified.fact.uses_context:
                turn.request_updates[request.origin] = {name: getattr(fact, name) for name in ["type", *DATE_FIELDS]}
        elif not any(_is_superseded_by(fact, corrected) for corrected in corrected_facts):
            turn.facts.append(fact)
            if verified.fact.uses_context:
                turn.context_facts.append(fact)
    index_facts(turn.facts)
    return turn


@transaction.atomic
def store_turn(job: Job, turn: ExtractedTurn, links: Sequence[FactLink]) -> None:
    """Store `turn` and complete `job`, unless one of the messages that the model saw has changed."""
    if not complete_job(job, [*turn.version_ids, *turn.context_version_ids]):
        return
    Fact.objects.bulk_create(turn.facts)
    Source.objects.bulk_create(Source(fact=fact, version_id=pk) for fact in turn.facts for pk in turn.version_ids)
    ContextSource.objects.bulk_create(
        ContextSource(fact=fact, version_id=pk) for fact in turn.context_facts for pk in turn.context_version_ids
    )
    for fact in turn.requested_facts:
        copies = Fact.objects.filter(owner=job.owner_id, origin=fact.origin, author=Fact.Author.REQUEST)
        # "Remember that" pins a fact before a model has checked it for secrets.
        if any(quotes_overlap(secret, fact.quote) for secret in turn.secrets):
            copies.delete()
        elif fields := turn.request_updates.get(fact.origin):
            copies.update(**fields)
    apply_links(links)


def _is_superseded_by(fact: Fact, corrected: Fact) -> bool:
    """Return whether `fact` is a new extraction of what the owner has corrected in `corrected`."""
    corrected_terms = extract_terms(corrected.content) - STOP_TERMS
    shared_terms = corrected_terms & extract_terms(fact.content)
    return fact.quoted_id == corrected.quoted_id and 2 * len(shared_terms) >= len(corrected_terms) > 0


def _build_line(message: Message, zone: ZoneInfo) -> TurnLine:
    version, sent_on = message.current, message.created_at.astimezone(zone).date()
    by_user = message.role == Message.Role.USER
    by_character = not by_user and not message.is_witnessed_by_assistant
    return TurnLine(by_user, version.name, version.content, sent_on, by_character)


def _load_turn_messages(job: Job) -> list[Message]:
    """Return the messages of the job's turn that facts may be extracted from."""
    members = TurnMessage.objects.filter(conversation=job.conversation_id, turn=job.turn)
    # A separate query: with stale statistics, Postgres would join by scanning every message id on the server.
    message_ids = list(members.values_list("message", flat=True))
    turn = Message.objects.filter(pk__in=message_ids)
    # A reply tends to repeat what it answers, and would bring a forgotten message back.
    if turn.filter(Q(forgotten=True) | Q(current__forgotten=True), role=Message.Role.USER).exists():
        return []
    # These facts were retained when the turn's reply was forgotten, and would be extracted twice.
    if Fact.objects.filter(sources__message__in=message_ids, author=Fact.Author.MODEL, pinned=False).exists():
        return []
    messages = list(turn.filter_rememberable().select_related("current", "owner").order_by("position"))
    return messages if _get_common_witnesses(messages) else messages[-1:]


def _get_common_witnesses(messages: Sequence[Message]) -> list[int]:
    last_witnesses = messages[-1].witnesses if messages else []
    return [pk for pk in last_witnesses if all(pk in message.witnesses for message in messages)]


def _filter_known_facts(witnesses: Sequence[int], chat: Conversation) -> FactQuerySet:
    speakers = [*Character.objects.filter(pk__in=witnesses), *([None] if ASSISTANT_WITNESS in witnesses else [])]
    known = reduce(
        or_, (Fact.objects.visible_to(chat.get_visibility_scope(speaker)) for speaker in speakers), Fact.objects.none()
    )
    # In a group, a fact that is superseded for one member may be current for another.
    return known if len(speakers) > 1 else known.exclude_hidden()


def _build_fact(verified: VerifiedFact, messages: Sequence[Message], job: Job) -> Fact:
    quoted = messages[verified.line_index]
    return Fact(
        **verified.fact.model_dump(include={"quote", "content", "type", "tags", "importance"}),
        **verified.dates,
        verbatim=verified.verbatim,
        owner_id=job.owner_id,
        conversation=job.conversation,
        witnesses=_get_common_witnesses(messages),
        reply=Message.objects.filter(pk=job.turn).only("pk").first(),
        position=messages[-1].position,
        quoted=quoted,
        said_at=quoted.created_at,
    )
