"""Stores the facts that a reply's `save_memory` calls asked for.

They are stored when the reply ends, because making a version current deletes every fact of its message.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import transaction

from conversations.models import Message, Version
from conversations.provenance.keys import KIND_COUNT, SourceKind
from conversations.provenance.replies import PromptSources, list_removed_texts
from conversations.witnesses import get_witness_id
from memoryproject.accounts.models import lock_account
from memoryproject.core.bulk import build_id_subquery
from memoryproject.search.disclosure import DisclosureDetector, RemovedText, ReplyContext
from usermemory.facts.actions import add_fact
from usermemory.facts.models import Fact
from usermemory.facts.turns import Source

from .actions import list_turn_requests
from .writing import SAVED_IMPORTANCE


@contextmanager
def save_facts(reply: Version, contents: Sequence[str], sources: PromptSources) -> Iterator[None]:
    """Wrap the block that ends `reply`. A continuation takes over the facts of the version that it continues."""
    with transaction.atomic():
        lock_account(reply.owner_id)
        links = Source.objects.filter(
            version__current_of=reply.message_id, fact__reply=reply.message_id, fact__author=Fact.Author.TOOL
        )
        inherited_ids = list(links.values_list("fact", flat=True)) if reply.content else []
        links.filter(fact__in=inherited_ids).delete()
        yield
        messages = Message.objects.select_related("current__speaker", "conversation", "owner")
        if not (message := messages.filter(pk=reply.message_id).first()):
            return
        inherited_facts = Fact.objects.filter(pk__in=inherited_ids)
        Source.objects.bulk_create(Source(fact=fact, version=message.current) for fact in inherited_facts)
        new_contents = [content for content in contents if all(fact.content != content for fact in inherited_facts)]
        if new_contents and message.current_id == reply.pk and not (message.is_forgotten or message.hidden):
            _store_facts(message, new_contents, sources)


def _store_facts(reply: Message, contents: Sequence[str], sources: PromptSources) -> None:
    """Give each fact the turn as its source, and any earlier message whose text it repeats."""
    witness = get_witness_id(reply.current.speaker)
    requests = [request for request in list_turn_requests(reply) if witness in request.witnesses]
    is_edited = bool(requests) and requests[0].current_id not in sources.history
    if is_edited or any(request.is_forgotten for request in requests):
        return  # The user's message changed while the reply was being written.
    request_ids = [request.current_id for request in requests]
    detector = DisclosureDetector(embedding_budget=0)
    context = ReplyContext(background=tuple(request.current.content for request in requests))
    removed_texts = list_removed_texts(reply, sources)
    earlier_texts = _load_prompt_texts(reply.current, sources)

    def repeats_text(content: str, text: RemovedText) -> bool:
        return bool(detector.detect_disclosure(content, text, lambda: context).spans)

    for content in dict.fromkeys(contents):
        if any(repeats_text(content, text) for text in removed_texts):
            continue
        repeated_ids = {pk for pk, text in earlier_texts.items() if repeats_text(content, RemovedText(text))}
        fact = add_fact(
            reply.owner,
            reply.current.speaker,
            content=content,
            importance=SAVED_IMPORTANCE,
            author=Fact.Author.TOOL,
            conversation=reply.conversation,
            reply=reply,
            position=reply.position,
        )
        fact.sources.add(reply.current_id, *request_ids, *repeated_ids)
        # It quotes nothing, so only these links remove it with a forgotten message once it is pinned or edited.
        fact.context_sources.add(*request_ids, *repeated_ids)


def _load_prompt_texts(reply: Version, sources: PromptSources) -> dict[int, str]:
    """Return, by version id, the messages in memory that the prompt held or that its memories were made from."""
    decoded_keys = [divmod(key, KIND_COUNT) for key in reply.dependencies or ()]
    message_ids = [source_id for source_id, kind in decoded_keys if kind == SourceKind.MESSAGE]
    in_memory = Message.objects.filter_rememberable().filter(owner=reply.owner_id)
    recalled = in_memory.filter(pk__in=build_id_subquery(message_ids))
    in_history = in_memory.filter(current__in=build_id_subquery(sources.history))
    return {pk: text for rows in (recalled, in_history) for pk, text in rows.values_list("current", "current__content")}
