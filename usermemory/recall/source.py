"""Past messages and documents, as memory sources for a reply."""

from collections.abc import Collection
from typing import Literal

from django.conf import settings

from conversations.actions.messages import forget_messages
from conversations.memory import Memory, MemoryDescription, RetrievalContext
from conversations.models import Conversation, Message
from memoryproject.accounts.models import User
from usermemory.service import SpeakerMemoryService

from . import actions, formatting, provenance
from .index.texts import load_passage_texts
from .models import Passage, SearchIndex
from .portable_references import resolve_document_refs, resolve_excerpt_refs
from .prefetch import get_prefetched_cache, start_prefetch
from .relevance import open_turn_retriever, select_relevant_passages
from .secrets import find_account_secrets, redact_passages
from .selection import select_quoted_passages

MAX_DOCUMENT_PASSAGES = 5


class MessageSource:
    name = "recall"
    title = "Recalled messages"
    slot: Literal["system", "turn"] = "turn"
    max_tokens = settings.RECALL_TOKENS
    render_section = staticmethod(formatting.render_recall_section)
    resolve_keys = staticmethod(provenance.resolve_excerpt_keys)
    find_secrets = staticmethod(find_account_secrets)

    def prefetch_candidates(self, predicted_turn: RetrievalContext) -> None:
        start_prefetch(predicted_turn, SpeakerMemoryService(predicted_turn).build_message_scope())

    def find_memories(self, turn: RetrievalContext, token_budget: int) -> list[Memory]:
        if turn.max_results == 0:
            return []
        scope = SpeakerMemoryService(turn).build_message_scope()
        # The starter model is normally shown only the user's messages, but a text to repeat is usually a reply.
        widens_scope = bool(scope.by_user) and settings.MEMORY_SEARCH_BOTH_TYPES and turn.classify_intent().repeat > 0
        scope = scope._replace(by_user=None) if widens_scope else scope
        with open_turn_retriever(turn, SearchIndex.Kind.MESSAGES, scope) as retriever:
            if not retriever:
                return []
            if not widens_scope:
                retriever.cache = get_prefetched_cache(turn) or retriever.cache
            passages = select_quoted_passages(retriever, turn, token_budget)
        return formatting.build_quotations(passages, turn)

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        excerpts = resolve_excerpt_refs(refs, Passage.objects.for_user(owner))
        hits = {ref: excerpt.hit for ref, excerpt in excerpts.items()}
        chats = Conversation.objects.with_labels().in_bulk({hit.conversation_id for hit in hits.values()})
        return {
            ref: MemoryDescription(
                f"{hit.speaker}, in “{chat.label}”", excerpts[ref].transcript, hit.url, hit.created_at
            )
            for ref, hit in hits.items()
            if (chat := chats.get(hit.conversation_id))
        }

    def forget_ref(self, owner: User, ref: int) -> None:
        """Forget every message that the excerpt shows."""
        for excerpt in resolve_excerpt_refs([ref], Passage.objects.for_user(owner)).values():
            passage_ids = [passage.passage_id for passage in excerpt.passages]
            forget_messages(owner.pk, Message.objects.filter(passages__in=passage_ids))


class DocumentSource:
    name = "documents"
    title = "Documents"
    slot: Literal["system", "turn"] = "turn"
    max_tokens = settings.DOCUMENT_TOKENS
    render_section = staticmethod(formatting.render_documents_section)
    resolve_keys = staticmethod(provenance.resolve_passage_keys)

    def find_memories(self, turn: RetrievalContext, token_budget: int) -> list[Memory]:
        scope = SpeakerMemoryService(turn).build_document_scope()
        with open_turn_retriever(turn, SearchIndex.Kind.DOCUMENTS, scope) as retriever:
            hits = select_relevant_passages(retriever, turn.recent_texts, MAX_DOCUMENT_PASSAGES) if retriever else []
        texts = redact_passages(hits, turn.get_redactor()) if hits else {}
        redacted_hits = [hit._replace(text=texts[hit.passage_id]) for hit in hits if hit.passage_id in texts]
        return [formatting.format_document_passage(hit, turn) for hit in redacted_hits]

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        passage_ids = resolve_document_refs(refs, Passage.objects.for_user(owner))
        passages = load_passage_texts(SearchIndex.Kind.DOCUMENTS, [*passage_ids.values()])
        descriptions = {
            passage.passage_id: MemoryDescription(f"{passage.name}, page {passage.page}", passage.text, passage.url)
            for passage in passages
        }
        return {ref: descriptions[pk] for ref, pk in passage_ids.items() if pk in descriptions}

    def forget_ref(self, owner: User, ref: int) -> None:
        for passage_id in resolve_document_refs([ref], Passage.objects.for_user(owner)).values():
            actions.forget_passage(owner, passage_id)


past_messages = MessageSource()
documents = DocumentSource()
