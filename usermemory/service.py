"""The one interface to an account's memory, for replies, the API and the pages.

The `list_*` methods decide what is visible. Every other operation starts from them, so it cannot reach further.
"""

from collections.abc import Iterable
from datetime import date, datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

from characters.models import Character
from conversations.actions.messages import forget_message
from conversations.memory import RetrievalContext
from conversations.models import Message
from conversations.projects.models import PartitionedQuerySet, Project, get_partition_id
from conversations.witnesses import ASSISTANT_WITNESS
from memoryproject.accounts.models import User
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.errors import NotFoundError
from memoryproject.search.ranking.small_talk import classify_turn
from memoryproject.search.text.cues import is_follow_up
from usermemory.recall.index.reader import SearchScope
from usermemory.recall.retriever import SearchHit

from .diary.actions import delete_entry
from .diary.models import Entry
from .facts.actions import add_fact, forget_fact
from .facts.dates import build_overlap_condition
from .facts.index import FactMatch, find_nearest_facts
from .facts.listing import filter_facts, filter_period, find_hidden_fact_ids, order_by_date
from .facts.models import Fact, FactQuerySet
from .facts.states import FactState, resolve_states
from .profile.actions import forget_item
from .profile.models import Change, Item, ItemQuerySet
from .recall.actions import delete_document, forget_passage
from .recall.models import Document, Passage, SearchIndex, VisibilityGroup
from .recall.models.documents import DocumentQuerySet
from .recall.retriever import search_passages
from .summary.actions import forget_part
from .summary.models import SummaryPart
from .timeline import listing
from .timeline.actions import forget_digest
from .timeline.entries import DigestEntry, resolve_entries
from .timeline.models import Digest, DigestQuerySet

FACT_CANDIDATE_COUNT = 20
# A few facts matter whatever the subject is, such as an allergy.
IMPORTANT_FACT_COUNT = 3
# More are loaded, because some turn out to be superseded or closed.
IMPORTANT_CANDIDATE_COUNT = 15
# More pinned facts than fit in the default token budget of a turn's memories. The rest are counted, not loaded.
MAX_PINNED_FACTS = 250
CONVERSATION_HIT_COUNT = 30


class MemoryService:
    """The memory of `owner` that is in the same partition as `project`, whoever witnessed it."""

    def __init__(self, owner: User, project: Project | None = None) -> None:
        self.owner, self.project, self.partition_id = owner, project, get_partition_id(project)

    def filter_partition[Rows: PartitionedQuerySet](self, rows: Rows) -> Rows:
        return rows.for_user(self.owner).in_partition(self.partition_id)

    @cached_property
    def hidden_fact_ids(self) -> set[int]:
        """The facts that a newer one repeats or contradicts. Cached, so use a new service after a change."""
        return find_hidden_fact_ids(self.owner, self.partition_id)

    def list_messages(self) -> QuerySet[Message]:
        return self.filter_partition(Message.objects.all())

    def list_facts(self, include_hidden: bool = False) -> FactQuerySet:
        facts = self.filter_partition(Fact.objects.all())
        return facts if include_hidden else facts.exclude(pk__in=build_id_subquery(self.hidden_fact_ids))

    def list_fact_history(self) -> FactQuerySet:
        """Return the current facts and the superseded ones, without those that were repeated or corrected."""
        facts = self.list_facts(include_hidden=True)
        return facts.exclude(facts.build_redundant_condition() & Q(pk__in=build_id_subquery(self.hidden_fact_ids)))

    def filter_facts(
        self,
        include_hidden: bool = False,
        include_superseded: bool = False,
        open: bool = False,
        after: date | None = None,
        before: date | None = None,
        **field_filters: Any,
    ) -> FactQuerySet:
        """Return the facts for the filters of the Facts page and API. `after` and `before` are inclusive."""
        facts = (
            self.list_fact_history() if include_superseded and not include_hidden else self.list_facts(include_hidden)
        )
        if open:
            facts = facts.filter(self.list_facts(include_hidden=True).build_open_condition())
        return filter_facts(filter_period(facts, after, before, ZoneInfo(self.owner.time_zone)), **field_filters)

    def resolve_fact_states(self, facts: Iterable[Fact]) -> list[FactState]:
        """Return for each of `facts` whether a visible fact has superseded or closed it."""
        known_facts = self.list_facts(include_hidden=True)
        return resolve_states(facts, known_facts, ZoneInfo(self.owner.time_zone), self.hidden_fact_ids)

    def list_profile_items(self, include_removed: bool = False) -> ItemQuerySet:
        items = Item.objects.for_user(self.owner) if self.partition_id is None else Item.objects.none()
        return items if include_removed else items.filter_current()

    def list_diary_entries(self) -> QuerySet[Entry]:
        return self.filter_partition(Entry.objects.all())

    def list_summary_parts(self) -> QuerySet[SummaryPart]:
        return self.filter_partition(SummaryPart.objects.all())

    def list_digests(self) -> DigestQuerySet:
        return self.filter_partition(Digest.objects.all()).filter_usable().filter(conversation__remembers=True)

    def list_conversations(
        self,
        query: str = "",
        *,
        after: datetime | None = None,
        before: datetime | None = None,
        order: listing.Order = "newest",
        limit: int = 10,
    ) -> list[listing.ConversationListing]:
        """Return the `limit` newest or oldest chats of the period or, with `query`, the best matches in that order."""
        digests = self.list_digests().exclude_copies().filter_by_period(after, before)
        if query:
            hits = self.search_messages(query, CONVERSATION_HIT_COUNT, after=after, before=before)
            hit_chat_ids = [hit.passage.conversation_id or 0 for hit in hits if hit.rank.is_relevant]
            digests = digests.filter(conversation__in=listing.rank_conversations(digests, query, hit_chat_ids)[:limit])
        return listing.list_conversations(digests, order, limit, self.build_turn_condition())

    def build_turn_condition(self) -> Q:
        """Match the messages that may be quoted in place of a digest's text."""
        return Q() if settings.MEMORY_SEARCH_BOTH_TYPES else Q(role=Message.Role.USER)

    def list_documents(self) -> DocumentQuerySet:
        return self.filter_partition(Document.objects.all())

    def build_message_scope(self) -> SearchScope:
        """Return the indexed messages that a search may use."""
        return SearchScope(by_user=None if settings.MEMORY_SEARCH_BOTH_TYPES else True, partition_id=self.partition_id)

    def build_document_scope(self) -> SearchScope:
        """Return the indexed form of `list_documents`."""
        return SearchScope(partition_id=self.partition_id)

    def read_memory(self, kind: str, memory_id: int) -> Any:
        """Return the row of this `kind`, or raise a 404 error if it does not exist or is not visible."""
        rows: QuerySet[Any]
        match kind:
            case "message":
                rows = self.list_messages()
            case "fact":
                rows = self.list_facts(include_hidden=True)
            case "profile":
                # A removed item can still be forgotten, which takes its text out of the history.
                rows = self.list_profile_items(include_removed=True)
            case "diary":
                rows = self.list_diary_entries()
            case "summary":
                rows = self.list_summary_parts()
            case "document":
                rows = self.list_documents()
            case "passage":
                rows = Passage.objects.filter(page__document__in=self.list_documents())
            case "digest":
                if entry := resolve_entries(self.list_digests(), [memory_id]).get(memory_id):
                    return entry
                raise Http404
            case _:
                raise NotFoundError(f"There is no kind of memory named {kind!r}.")
        return get_object_or_404(rows, pk=memory_id)

    def search_messages(
        self,
        query: str,
        limit: int,
        *,
        exclude_conversation: int | None = None,
        character: int | None = None,
        role: str | None = None,
        after: datetime | None = None,
        before: datetime | None = None,
    ) -> list[SearchHit]:
        """Return the best passage of each of the `limit` best messages. `character` keeps those that it witnessed."""
        scope = self.build_message_scope()._replace(after=after, before=before)
        if role:
            scope = scope._replace(by_user=role == Message.Role.USER)
        if character:
            scope = scope.filter_groups(Q(witnesses__contains=[character]))
        if exclude_conversation:
            scope = scope.filter_groups(~Q(conversation=exclude_conversation))
        return search_passages(self.owner, query, limit, SearchIndex.Kind.MESSAGES, scope)

    def search_documents(self, query: str, limit: int) -> list[SearchHit]:
        return search_passages(self.owner, query, limit, SearchIndex.Kind.DOCUMENTS, self.build_document_scope())

    def search_facts(self, query: str, limit: int, include_hidden: bool = False) -> list[FactMatch]:
        return find_nearest_facts(self.owner.pk, self.list_facts(include_hidden), query, limit)[:limit]

    def find_facts(
        self,
        query: str = "",
        *,
        type: str = "",
        after: date | None = None,
        before: date | None = None,
        include_superseded: bool = False,
        limit: int = 50,
        vector: np.ndarray | None = None,
    ) -> list[FactState]:
        """Return the facts nearest to `query`, or without one the latest. `after` and `before` are inclusive.

        `vector` is the embedding of `query`, if it is known already.
        """
        facts = self.list_fact_history() if include_superseded else self.list_facts()
        facts = filter_period(facts.filter(type=type) if type else facts, after, before, ZoneInfo(self.owner.time_zone))
        if query:
            matches = find_nearest_facts(self.owner.pk, facts, query, limit, vector)[:limit]
            return self.resolve_fact_states(match.fact for match in matches)
        latest = order_by_date(facts.exclude_copies().defer("embedding"), ZoneInfo(self.owner.time_zone))
        return self.resolve_fact_states(latest[:limit])

    def find_open_plans(
        self, after: date | None = None, before: date | None = None, *, include_events: bool = False, limit: int = 50
    ) -> list[FactState]:
        """Return the open plans and promises that are due from `after` to `before`, the latest `limit` by date.

        With neither bound, those without a due date are included. `include_events` adds the events of that period.
        """
        condition = self.list_facts(include_hidden=True).build_open_condition()
        if after or before:
            condition &= build_overlap_condition("due_date", after, before)
        if include_events:
            condition |= Q(type=Fact.Type.EVENT) & build_overlap_condition("event_date", after, before)
        facts = self.list_facts().filter(condition)
        latest = order_by_date(facts.exclude_copies().defer("embedding"), ZoneInfo(self.owner.time_zone))
        return self.resolve_fact_states(latest[:limit])[::-1]

    def save_fact(self, character: Character | None = None, **fields: Any) -> Fact:
        """Store a fact that `character`, or by default the assistant, knows in every chat."""
        return add_fact(self.owner, character, project=self.project, **fields)

    def forget_memory(self, kind: str, memory_id: int, trigger: str = Change.Trigger.MANUAL) -> None:
        """Forget the row that `read_memory` returns, and all that depends on it. `trigger` is for the audit trail."""
        match memory := self.read_memory(kind, memory_id):
            case Message():
                forget_message(memory)
            case Fact():
                forget_fact(memory)
            case Item():
                forget_item(memory, trigger)
            case Entry():
                delete_entry(memory)
            case SummaryPart():
                forget_part(memory)
            case Document():
                delete_document(memory)
            case DigestEntry():
                forget_digest(self.owner.pk, memory_id)
            case Passage():
                forget_passage(self.owner, memory.pk)


class OwnerMemoryService(MemoryService):
    """Every partition, for the owner's own reading and forgetting by id. Nothing that a model reads comes from it."""

    def filter_partition[Rows: PartitionedQuerySet](self, rows: Rows) -> Rows:
        return rows.for_user(self.owner)


class SpeakerMemoryService(MemoryService):
    """The part of that memory which the speaker of `turn` may know at that position of that chat."""

    def __init__(self, turn: RetrievalContext) -> None:
        super().__init__(turn.owner)
        self.turn, self.visibility = turn, turn.visibility
        self.partition_id = turn.visibility.partition_id

    def list_messages(self) -> QuerySet[Message]:
        messages = Message.objects.visible_to(self.visibility).filter_rememberable()
        return messages.exclude(conversation=self.visibility.chat, position__gte=self.turn.position)

    @cached_property
    def _visible_facts(self) -> FactQuerySet:
        """Built once, because that takes longer than running most queries on it."""
        from_later_messages = Q(conversation=self.visibility.chat, position__gte=self.turn.position)
        return Fact.objects.visible_to(self.visibility).exclude(from_later_messages)

    def list_facts(self, include_hidden: bool = False) -> FactQuerySet:
        return self._visible_facts.all() if include_hidden else self._visible_facts.exclude_hidden()

    def list_fact_history(self) -> FactQuerySet:
        facts = self.list_facts(include_hidden=True)
        return facts.exclude(facts.build_redundant_condition())

    def resolve_fact_states(self, facts: Iterable[Fact]) -> list[FactState]:
        return resolve_states(facts, self.list_facts(include_hidden=True), ZoneInfo(self.owner.time_zone))

    def list_profile_items(self, include_removed: bool = False) -> ItemQuerySet:
        if self.turn.conversation.isolated or not self.visibility.knows_user:
            return Item.objects.none()
        is_later = Q(
            version__message__conversation=self.visibility.chat, version__message__position__gte=self.turn.position
        )
        # The chat was closed to the others after it had fed the profile.
        is_closed = Q(version__message__conversation__isolated=True) | Q(
            version__message__conversation__remembers=False
        )
        barred_sources = Item.sources.through.objects.filter(is_later | is_closed, item__owner=self.owner.pk)
        return super().list_profile_items(include_removed).exclude(written=False, pk__in=barred_sources.values("item"))

    def list_diary_entries(self) -> QuerySet[Entry]:
        entries = Entry.objects.visible_to(self.visibility).filter(character=self.visibility.witness, outdated=False)
        return entries.exclude(conversation=self.visibility.chat, last_position__gte=self.turn.position)

    def list_summary_parts(self) -> QuerySet[SummaryPart]:
        """Return the parts that cover this chat's messages before the prompt window."""
        view, window_start, position = self.visibility, self.turn.window_start, self.turn.position
        parts = SummaryPart.objects.witnessed_in(view.chat, view.witness).witnessed_by_all(view.required_witnesses)
        return parts.filter(
            # When an old reply is regenerated, a part that extends past it is replaced by its children.
            Q(parent=None) | Q(parent__last_position__gte=position) | Q(parent__enters_at__gt=window_start),
            enters_at__lte=window_start,
            first_position__lt=window_start,
            last_position__lt=position,
        )

    def list_digests(self) -> DigestQuerySet:
        digests = Digest.objects.visible_to(self.visibility).filter_usable()
        return digests.exclude(conversation=self.visibility.chat, last_position__gte=self.turn.position)

    def build_turn_condition(self) -> Q:
        return Q(role=Message.Role.USER) if self._quotes_user_only else Q()

    @property
    def _quotes_user_only(self) -> bool:
        # The starter model repeats its own "I don't know" if it is shown one from another chat.
        return not settings.MEMORY_SEARCH_BOTH_TYPES or (self.turn.is_plain_text and self.turn.speaker is None)

    def list_documents(self) -> DocumentQuerySet:
        return super().list_documents().filter(self._build_document_condition())

    def build_message_scope(self) -> SearchScope:
        """Return the messages that the speaker witnessed and does not have in the prompt window."""
        return SearchScope(
            groups=VisibilityGroup.objects.visible_to(self.visibility),
            by_user=self._quotes_user_only or None,
            cutoff=(self.visibility.chat, min(self.turn.window_start, self.turn.position)),
            partition_id=self.partition_id,
        )

    def build_document_scope(self) -> SearchScope:
        return super().build_document_scope().filter_groups(self._build_document_condition())

    def _build_document_condition(self) -> Q:
        """Match this chat's documents, and the partition's if the speaker shares the assistant's knowledge."""
        view = self.visibility
        shares_knowledge = (
            view.includes_other_chats and view.knows_user and set(view.required_witnesses or ()) <= {ASSISTANT_WITNESS}
        )
        return Q(conversation=view.chat) | (Q(conversation=None) if shares_knowledge else Q())

    @cached_property
    def prompt_facts(self) -> FactQuerySet:
        """The current and superseded facts, except those learned from messages in the prompt window."""
        in_window = Q(
            conversation=self.visibility.chat, quoted__isnull=False, position__gte=self.turn.window_start, pinned=False
        )
        return self.list_fact_history().exclude(in_window & ~Q(author=Fact.Author.USER))

    def retrieve_facts(self) -> list[FactMatch]:
        """Return the candidate facts for the reply: those near its cue, the most important and the pinned ones."""
        turn, facts = self.turn, self.prompt_facts
        cue, limit, vector = "", 0, None
        if turn.recent_texts and not classify_turn(turn.recent_texts[-1], turn.prefetch.embeddings).is_clear:
            cue = "\n".join(turn.recent_texts[-3:]) if is_follow_up(turn.recent_texts[-1]) else turn.recent_texts[-1]
            embedding = turn.prefetch.embeddings.get_embedding(cue)
            limit, vector = FACT_CANDIDATE_COUNT, embedding.vector if embedding else None
        return find_nearest_facts(self.owner.pk, facts, cue, limit, vector, IMPORTANT_CANDIDATE_COUNT, MAX_PINNED_FACTS)

    def save_fact(self, character: Character | None = None, **fields: Any) -> Fact:
        """Store a fact that the speaker knows. It belongs to this chat, so an isolated chat keeps it to itself."""
        chat = self.turn.conversation
        parent: dict[str, Any] = {"conversation": chat} if chat.is_stored else {"project": chat.project}
        return add_fact(self.owner, character or self.turn.speaker, **parent, **fields)
