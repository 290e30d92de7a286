"""Grouping messages into turns, and updating a turn's facts when its messages change."""

import copy
from collections.abc import Collection, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from conversations.models import Conversation, Message
from memoryproject.core.bulk import build_id_subquery
from memoryproject.search.disclosure import DisclosureDetector, RemovedText
from usermemory.learning.models import Job
from usermemory.learning.scheduling import enqueue_fact_jobs

from .models import Fact, TurnMessage

Source = Fact.sources.through
ContextSource = Fact.context_sources.through


def add_message_to_turn(message: Message) -> None:
    """Record a new `message`. A user message has no turn until a reply completes it and enqueues the facts job."""
    chat_id = message.conversation_id
    turn = None if message.role == Message.Role.USER else message.pk
    TurnMessage.objects.bulk_create(
        [TurnMessage(message=message, conversation_id=chat_id, turn=turn)], ignore_conflicts=True
    )
    if turn and message.current.content:
        open_members = TurnMessage.objects.filter(
            conversation=chat_id, turn=None, message__position__lt=message.position
        )
        Fact.objects.filter(author=Fact.Author.REQUEST, quoted__in=open_members.values("message")).update(reply=message)
        open_members.update(turn=turn)
        enqueue_fact_jobs(message.owner_id, [(chat_id, turn)])


def filter_unlearned(messages: QuerySet[Message]) -> QuerySet[Message]:
    return messages.filter_rememberable().filter(in_turn=None)  # type: ignore[attr-defined]


def queue_history_turns(owner_id: int, messages: QuerySet[Message]) -> int:
    """Group the unlearned `messages` into turns, enqueue a job for each, and return the number of turns."""
    rows = filter_unlearned(messages).order_by("conversation", "position").values_list("conversation", "pk", "role")
    members, turns = [], []
    for chat_id, group in groupby(rows, itemgetter(0)):
        chat_rows, pending_ids = list(group), []
        for _, pk, role in chat_rows:
            pending_ids.append(pk)
            if role == Message.Role.ASSISTANT or pk == chat_rows[-1][1]:
                for message_id in pending_ids:
                    members.append(TurnMessage(message_id=message_id, conversation_id=chat_id, turn=pk))
                turns.append((chat_id, pk))
                pending_ids = []
    TurnMessage.objects.bulk_create(members, batch_size=5000)
    enqueue_fact_jobs(owner_id, turns, requested=True)
    return len(turns)


def invalidate_facts(owner_id: int, messages: QuerySet[Message]) -> None:
    """Delete the facts of each turn that contains or relies on `messages`, and enqueue extraction from what remains."""
    context_fact_ids = set(ContextSource.objects.filter(version__message__in=messages).values_list("fact", flat=True))
    context_facts = Fact.objects.filter(pk__in=build_id_subquery(context_fact_ids)).exclude(Fact.ADOPTED)
    changed: list[Any] = [messages, context_facts.values("quoted")]
    turns = {
        turn
        for members in changed
        for turn in TurnMessage.objects.filter(message__in=members, turn__isnull=False).values_list(
            "conversation", "turn"
        )
    }
    context_facts.only("pk").delete()
    if turns:
        turn_filter = {"conversation__in": {chat_id for chat_id, _ in turns}, "turn__in": [turn for _, turn in turns]}
        members = TurnMessage.objects.filter(message__in=Message.objects.filter_rememberable(), **turn_filter)
        remaining = list(members.order_by("turn").values_list("conversation", "turn", "message"))
        Job.objects.filter(kind=Job.Kind.FACTS, **turn_filter).delete()
        enqueue_fact_jobs(owner_id, dict.fromkeys((chat_id, turn) for chat_id, turn, _ in remaining if turn))
        # Facts extracted while one message was hidden are replaced by those of the whole turn.
        partial_sources = Source.objects.filter(version__message__in=[pk for *_, pk in remaining])
        _delete_unadopted_facts(partial_sources.filter(fact__author=Fact.Author.MODEL, fact__pinned=False), messages)
    _delete_unadopted_facts(Source.objects.filter(version__message__in=messages), messages)


def _delete_unadopted_facts(sources: QuerySet, changed_messages: QuerySet[Message]) -> None:
    """Delete the facts of `sources`. An adopted fact stays, and loses its quote if that text is gone."""
    if not (fact_ids := set(sources.values_list("fact", flat=True))):
        return
    # A fact that was spared when its sibling was forgotten could not be extracted again.
    is_spared = Q(quoted__forgotten=True) & ~Q(quoted__in=changed_messages)
    facts = Fact.objects.filter(pk__in=fact_ids).exclude(is_spared)
    facts.exclude(Fact.ADOPTED).only("pk").delete()
    quoted_source = Source.objects.filter(fact=OuterRef("pk"), version=OuterRef("quoted__current"))
    still_quoted = facts.filter(Exists(quoted_source), quoted__forgotten=False)
    Fact.objects.filter(pk__in=facts.exclude(pk__in=still_quoted.values("pk")).values("pk")).update(quote="")


def delete_quoting_facts(owner_id: int, messages: QuerySet[Message]) -> None:
    """Delete the facts that quote or rely on forgotten messages, even if adopted, with their fork copies."""
    relies_on_messages = Q(pk__in=ContextSource.objects.filter(version__message__in=messages).values("fact"))
    # Two queries: with OR, Postgres would pass over all the account's facts, those of its end users included.
    origins = {
        origin
        for condition in (Q(quoted__in=messages), relies_on_messages)
        for origin in Fact.objects.filter(Fact.ADOPTED, condition, owner=owner_id).values_list("origin", flat=True)
    }
    Fact.objects.filter(owner=owner_id, origin__in=origins).only("pk").delete()


def delete_redundant_copies(messages: QuerySet[Message]) -> None:
    """Delete the adopted facts of deleted messages if a fork has them too, so that no detached copy remains."""
    other_copies = Fact.objects.filter(origin=OuterRef("origin"), quoted__isnull=False).exclude(quoted__in=messages)
    Fact.objects.filter(Fact.ADOPTED, Exists(other_copies), quoted__in=messages).only("pk").delete()


def delete_revealing_facts(messages: QuerySet[Message], removed: Sequence[RemovedText]) -> None:
    """Delete the facts of withdrawn messages' turns that reveal `removed`. The other facts of those turns stay."""
    detector = DisclosureDetector(embedding_budget=0)
    own_ids, context_ids = (
        set(table.objects.filter(version__message__in=messages).values_list("fact", flat=True))
        for table in (Source, ContextSource)
    )
    revealing_ids, unquoted_ids = [], []
    facts = Fact.objects.filter(pk__in=build_id_subquery(own_ids | context_ids))
    adopted_ids = set(facts.filter(Fact.ADOPTED).values_list("pk", flat=True))
    for pk, content, quote, role in facts.values_list("pk", "content", "quote", "quoted__role"):
        # Two facts from the user's messages may share a name, and forgetting one must not delete the other.
        is_revealing = any(
            detector.is_restated(content, text)
            if text.is_memory and role == Message.Role.USER and pk not in context_ids
            else detector.find_spans(content, text)
            for text in removed
        )
        if is_revealing and pk not in adopted_ids:
            revealing_ids.append(pk)
        elif any(detector.find_spans(quote, text) for text in removed):
            unquoted_ids.append(pk)
    Fact.objects.filter(pk__in=revealing_ids).only("pk").delete()
    Fact.objects.filter(pk__in=unquoted_ids).update(quote="")


def list_saved_texts(version_ids: Collection[int], **kwargs: object) -> list[tuple[int, str]]:
    """Return (version id, content) for each unadopted fact that one of these replies saved with `save_memory`."""
    links = Source.objects.filter(version__in=build_id_subquery(version_ids), version__message=F("fact__reply"))
    return list(links.filter(fact__author=Fact.Author.TOOL, fact__pinned=False).values_list("version", "fact__content"))


def copy_to_fork(
    original: Conversation, fork: Conversation, pairs: Sequence[tuple[Message, Message]], **kwargs: object
) -> None:
    """Copy the facts of each turn that `fork` contains completely. An incomplete turn waits for a new reply."""
    copies = {message.pk: copied for message, copied in pairs}
    versions = {message.current_id: copied.current_id for message, copied in pairs}
    positions = {message.position: copied.position for message, copied in pairs}
    members = [member for member in TurnMessage.objects.filter(conversation=original) if member.message_id in copies]
    last_id = pairs[-1][0].pk
    # A turn whose reply was deleted is identified by its last message.
    fork_turns = {
        member.turn: copies[member.message_id].pk for member in members if member.turn and member.turn <= last_id
    }
    fork_turns |= {turn: copies[turn].pk for turn in fork_turns if turn in copies}
    TurnMessage.objects.bulk_create(
        TurnMessage(message=copies[member.message_id], conversation=fork, turn=fork_turns.get(member.turn or 0))
        for member in members
    )
    pending_turns = Job.objects.filter(kind=Job.Kind.FACTS, conversation=original).values_list("turn", flat=True)
    enqueue_fact_jobs(fork.owner_id, [(fork.pk, fork_turns[turn]) for turn in pending_turns if turn in fork_turns])

    incomplete_ids = {member.message_id for member in members if member.turn not in fork_turns}
    facts = {}
    for fact in Fact.objects.filter(conversation=original, position__lte=max(positions)):
        if fact.quoted_id in incomplete_ids and fact.author == Fact.Author.MODEL:
            continue
        facts[fact.pk] = fact_copy = copy.copy(fact)
        fact_copy.pk, fact_copy.conversation, fact_copy.position = None, fork, positions.get(fact.position or 0, 0)
        fact_copy.reply, fact_copy.quoted = copies.get(fact.reply_id or 0), copies.get(fact.quoted_id or 0)
    Fact.objects.bulk_create(facts.values(), batch_size=1000)
    tables: list[Any] = [Source, ContextSource]
    for table in tables:
        links = table.objects.filter(fact__conversation=original)
        # A fact from `save_memory` may have sources in other chats, which its copy shares.
        table.objects.bulk_create(
            table(fact=facts[fact_id], version_id=versions.get(version_id, version_id))
            for fact_id, version_id, chat_id in links.values_list("fact", "version", "version__message__conversation")
            if fact_id in facts and (version_id in versions or chat_id != original.pk)
        )
