"""Provenance across partitions: withdrawing the replies that repeat memories which were moved or deleted."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from django.db.models import QuerySet
from django.dispatch import receiver

from conversations.models import Conversation, Version
from conversations.projects.changes import PartitionChanged
from conversations.projects.models import Project
from conversations.provenance.dependencies import find_dependents
from conversations.provenance.keys import PASSAGES_PER_PAGE, SourceKind
from conversations.provenance.messages import sync_conversation_dependents
from conversations.provenance.removals import Reach, Removal
from conversations.provenance.withdrawals import withdraw_dependents
from conversations.signals import foreign_texts_requested, project_deleting
from memoryproject.core.bulk import build_id_subquery
from memoryproject.search.disclosure import RemovedText

from .diary.models import Entry
from .facts.models import Fact
from .profile.models import Item
from .recall.models import Document, Page
from .recall.provenance import iterate_passage_texts
from .timeline.models import Digest

type KeyedText = tuple[int, RemovedText]  # A provenance key, and the text of its source.


def withdraw_crossing_replies(event: PartitionChanged) -> None:
    """Withdraw or restore the replies of the moved chats, and of the chats that recalled a moved memory."""
    pages = Page.objects.filter(document__in=event.filter_moved(Document))
    keys = [key for key, _ in _iterate_texts(event.filter_moved(Fact), event.filter_moved(Entry), pages)]
    keys += map(SourceKind.MESSAGE.build_key, event.messages.values_list("pk", flat=True))
    digests = Digest.objects.filter(conversation__in=event.filter_moved(Conversation))
    keys += map(SourceKind.DIGEST.build_key, digests.values_list("pk", flat=True))
    dependents = Version.objects.filter(pk__in=build_id_subquery(find_dependents(event.owner_id, keys)))
    moved_replies = event.messages.filter(versions__dependencies__len__gt=0)
    chat_ids = {
        *dependents.order_by().values_list("message__conversation", flat=True).distinct(),
        *moved_replies.values_list("conversation", flat=True).distinct(),
    }
    for chat in Conversation.objects.filter(pk__in=build_id_subquery(chat_ids)):
        sync_conversation_dependents(chat)


def delete_crossing_facts(event: PartitionChanged) -> None:
    """Delete the facts that a model saved from the messages of another chat, if that is now in another partition."""
    links = Fact.sources.through.objects.values_list(
        "fact", "fact__partition", "version__message__conversation__partition"
    )
    rows = chain(links.filter(fact__in=event.filter_moved(Fact)), links.filter(version__message__in=event.messages))
    crossing_ids = {pk for pk, partition_id, source_partition_id in rows if partition_id != source_partition_id}
    Fact.objects.filter(pk__in=crossing_ids).exclude(Fact.ADOPTED).only("pk").delete()


@receiver(foreign_texts_requested)
def find_foreign_texts(
    owner_id: int, partition_id: int | None, keys: Collection[int], **kwargs: Any
) -> list[KeyedText]:
    facts = Fact.objects.filter(owner=owner_id, pk__in=build_id_subquery(SourceKind.FACT.select_ids(keys)))
    entries = Entry.objects.filter(owner=owner_id, pk__in=SourceKind.DIARY_ENTRY.select_ids(keys))
    page_ids = {passage_id // PASSAGES_PER_PAGE for passage_id in SourceKind.DOCUMENT_PASSAGE.select_ids(keys)}
    pages = Page.objects.filter(document__owner=owner_id, pk__in=page_ids).exclude(document__partition=partition_id)
    texts = list(_iterate_texts(facts.exclude(partition=partition_id), entries.exclude(partition=partition_id), pages))
    digests = Digest.objects.filter(owner=owner_id, pk__in=SourceKind.DIGEST.select_ids(keys))
    for pk, *parts in digests.exclude(conversation__partition=partition_id).values_list(
        "pk", "conversation__title", "text"
    ):
        texts += [(SourceKind.DIGEST.build_key(pk), RemovedText(part)) for part in parts if part]
    if partition_id is not None:
        items = Item.objects.filter(owner=owner_id, pk__in=SourceKind.PROFILE_ITEM.select_ids(keys))
        texts += [
            (SourceKind.PROFILE_ITEM.build_key(item.pk), RemovedText(item.value, is_memory=True)) for item in items
        ]
    return [(key, text) for key, text in texts if key in keys]


@receiver(project_deleting)
def withdraw_repeating_replies(project: Project, **kwargs: Any) -> None:
    """Handle the facts and diary entries that outlive messages. Documents have a `pre_delete` receiver."""
    facts, entries = Fact.objects.filter(project=project), Entry.objects.filter(project=project)
    removals = [Removal(text, Reach({key})) for key, text in _iterate_texts(facts, entries, Page.objects.none())]
    withdraw_dependents(project.owner_id, removals)


def _iterate_texts(facts: QuerySet[Fact], entries: QuerySet[Entry], pages: QuerySet[Page]) -> Iterator[KeyedText]:
    for pk, content in facts.values_list("pk", "content"):
        yield SourceKind.FACT.build_key(pk), RemovedText(content, is_memory=True)
    for pk, content in entries.values_list("pk", "content"):
        yield SourceKind.DIARY_ENTRY.build_key(pk), RemovedText(content)
    yield from chain.from_iterable(map(iterate_passage_texts, pages.iterator()))
