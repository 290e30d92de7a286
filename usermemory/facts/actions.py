"""The owner's actions on facts. Each action also applies to the fact's fork copies."""

from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from django.contrib.postgres.fields import ArrayField
from django.db import transaction
from django.db.models import F, Func, Q, QuerySet, UUIDField, Value
from django.utils import timezone

from characters.models import Character
from conversations.actions.history import lock_conversation
from conversations.models import Message
from conversations.projects.lookup import refresh_project
from conversations.provenance.dependencies import backfill_dependencies
from conversations.provenance.keys import SourceKind
from conversations.provenance.removals import Removal
from conversations.provenance.withdrawals import withdraw_dependents
from conversations.witnesses import get_witness_id
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError
from memoryproject.search.disclosure import RemovedText
from memoryproject.search.text.secrets import contains_secret
from usermemory.learning.forgetting import ForgottenMemory, build_reach, fact_corrected, forget_memory

from .dates import is_before
from .index import INDEX_FIELDS, index_facts
from .models import MAX_FACT_CHARACTERS, Fact, TurnMessage, clean_tags
from .relative_days import find_relative_day
from .requests import parse_remember_request
from .turns import Source


def add_fact(owner: User, character: Character | None = None, **fields: Any) -> Fact:
    """Create a fact that `character`, or by default the assistant, knows in every chat."""
    defaults = {"witnesses": [get_witness_id(character)], "author": Fact.Author.USER}
    fact = Fact(owner=owner, **defaults | _clean_fields(fields))
    _check_dates(fact)
    index_facts([fact])
    with transaction.atomic():
        lock_account(owner.pk)
        if fact.conversation:
            lock_conversation(fact.conversation)
        elif fact.project:
            refresh_project(fact.project)
        fact.save()
    return fact


@transaction.atomic
def update_fact(fact: Fact, closed: bool | None = None, **fields: Any) -> Fact:
    old_content = _lock_fact(fact).content
    changes = {name: value for name, value in _clean_fields(fields).items() if value != getattr(fact, name)}
    for name, value in changes.items():
        setattr(fact, name, value)
    _check_dates(fact)
    if changes.keys() - {"pinned"}:
        index_facts([fact])
        changes |= {"author": Fact.Author.USER, **{name: getattr(fact, name) for name in INDEX_FIELDS}}
    if "content" in changes:
        changes |= {"revision": F("revision") + 1, "verbatim": False, **_retract_old_content(fact, old_content)}
    Fact.objects.filter(owner=fact.owner_id, origin=fact.origin).update(**changes)
    if closed or (closed is not None and fact.is_plan):
        return set_plan_closed(fact, closed)
    return _lock_fact(fact)


@transaction.atomic
def set_plan_closed(fact: Fact, closed: bool) -> Fact:
    """Close or reopen the plan `fact`. Reopening also overrides the later turns that closed it."""
    if not _lock_fact(fact).is_plan:
        raise ApplicationError(
            f"Only a plan or a promise can be closed or reopened, not a {fact.type}.", code="not_a_plan"
        )
    facts = Fact.objects.filter(owner=fact.owner_id)
    facts.filter(origin=fact.origin).update(closed_at=(fact.closed_at or timezone.now()) if closed else None)
    if not closed:
        remaining = Func(F("closes"), Value(fact.origin), function="array_remove", output_field=ArrayField(UUIDField()))
        facts.exclude(closes=[]).filter(closes__contains=[fact.origin]).update(closes=remaining)
    return _lock_fact(fact)


def _check_dates(fact: Fact) -> None:
    if is_before(fact.valid_until, start := fact.valid_from or fact.event_date):
        raise ApplicationError(
            f"The fact would end ({fact.valid_until}) before it starts ({start}).", code="invalid_date_range"
        )


def _retract_old_content(fact: Fact, old_content: str) -> dict[str, list[UUID]]:
    """Remove `old_content` from the profile and replies, and return the fields that hide the fact's duplicates."""
    duplicates = _filter_duplicates(fact)
    memory = _build_forgotten_memory(fact)
    removed = RemovedText(old_content, retained=fact.content, is_memory=True)
    withdraw_dependents(fact.owner_id, [Removal(removed, build_reach(memory))])
    fact_corrected.send(Fact, owner_id=fact.owner_id, removed=removed, version_ids=memory.version_ids)
    origins = set(duplicates.values_list("origin", flat=True)) - {fact.origin}
    return {"hides": [*origins.union(fact.hides)], "repeats": [*origins.union(fact.repeats)]}


@transaction.atomic
def forget_fact(fact: Fact) -> None:
    """Delete `fact` and its duplicates, forget its source messages, and withdraw the replies that reveal it."""
    memory = _build_forgotten_memory(_lock_fact(fact))
    # Old replies' dependencies are resolved through these rows.
    backfill_dependencies(fact.owner_id)
    _filter_duplicates(fact).only("pk").delete()
    forget_memory(memory)


def _build_forgotten_memory(fact: Fact) -> ForgottenMemory:
    duplicates = _filter_duplicates(fact)
    rows = list(duplicates.values_list("pk", "content"))
    # An adopted fact outlives an edit of its message, whose new text is not its source.
    current_sources = Source.objects.filter(fact__in=duplicates, version__current_of__isnull=False)
    return ForgottenMemory(
        fact.owner_id,
        texts=[content for _, content in rows],
        keys=[SourceKind.FACT.build_key(pk) for pk, _ in rows],
        version_ids=list(current_sources.values_list("version", flat=True)),
    )


def _filter_duplicates(fact: Fact) -> QuerySet[Fact]:
    """Return `fact`, its fork copies, and the learned facts that repeat its current or earlier content."""
    origins = [fact.origin, *fact.repeats]
    is_relearned = Q(origin__in=fact.hides, quoted=fact.quoted_id, quoted__isnull=False)
    is_repeat = (Q(origin__in=origins) | Q(repeats__overlap=origins) | is_relearned) & ~Fact.ADOPTED
    return Fact.objects.filter(Q(origin=fact.origin) | is_repeat, owner=fact.owner_id, partition=fact.partition_id)


def pin_if_requested(message: Message) -> None:
    """Pin the text that follows "remember that" in `message`, verbatim and without a model call."""
    if not (requested_text := parse_remember_request(message.current.content)) or contains_secret(requested_text):
        return
    if Fact.objects.filter(Fact.ADOPTED, sources=message.current_id, quoted=message).exists():
        return  # The owner has corrected the fact that this request made.
    message_date = message.created_at.astimezone(ZoneInfo(message.owner.time_zone)).date()
    fact = Fact(
        owner_id=message.owner_id,
        conversation=message.conversation,
        witnesses=message.witnesses,
        content=" ".join(requested_text.split())[:MAX_FACT_CHARACTERS],
        event_date=find_relative_day(requested_text, message_date),
        importance=1,
        pinned=True,
        verbatim=True,
        author=Fact.Author.REQUEST,
        reply=Message.objects.filter(pk__in=TurnMessage.objects.filter(message=message).values("turn")).first(),
        position=message.position,
        quote=requested_text,
        quoted=message,
        said_at=message.created_at,
    )
    index_facts([fact], embed=False)
    fact.save()
    fact.sources.add(message.current_id)


def _lock_fact(fact: Fact) -> Fact:
    lock_account(fact.owner_id)
    return refresh_or_raise(fact, "This fact is gone: it was forgotten, or its message changed.")


def _clean_fields(fields: dict[str, Any]) -> dict[str, Any]:
    if "content" in fields:
        fields["content"] = " ".join(fields["content"].split())
        if contains_secret(fields["content"]):
            raise ApplicationError(
                "This looks like a password, key or card number, and those are never kept. Leave it out.",
                code="contains_secret",
            )
    return fields | ({"tags": clean_tags(fields["tags"])} if "tags" in fields else {})
