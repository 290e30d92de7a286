"""The earlier messages that a model sees beside the ones it learns from, and whether a memory relies on them."""

from collections.abc import Iterable, Sequence

from django.db.models import Exists, OuterRef

from conversations.models import Message
from memoryproject.search.text.terms import count_words, extract_terms

EXCHANGE_COUNT = 2
# An exchange in a group has a reply from each member.
MAX_CONTEXT_MESSAGES = 8
MAX_SHORT_ANSWER_WORDS = 4
# These occur in nearly every memory, so they do not discriminate.
STOP_TERMS = extract_terms("user assistant Nutzer usuario")


def load_context(message: Message, witnesses: Sequence[int]) -> list[Message]:
    """Return what is in memory of the two exchanges before `message` and was seen by all `witnesses`, oldest first."""
    earlier = Message.objects.filter(conversation=message.conversation_id, position__lt=message.position)
    earlier = earlier.exclude(role=Message.Role.SYSTEM).select_related("current").order_by("-position")
    is_rememberable = Exists(Message.objects.filter_rememberable().filter(pk=OuterRef("pk")))
    exchanges: list[list[Message]] = []
    for row in earlier.annotate(is_rememberable=is_rememberable)[:MAX_CONTEXT_MESSAGES]:
        if not exchanges or (exchanges[0][0].role == Message.Role.USER and row.role != Message.Role.USER):
            exchanges.insert(0, [])
        exchanges[0].insert(0, row)
    return [
        row
        for exchange in exchanges[-EXCHANGE_COUNT:]
        # A reply tends to repeat what it answers, and would bring a forgotten message back.
        if not any(row.role == Message.Role.USER and row.is_excluded_from_memory for row in exchange)
        for row in exchange
        if row.is_rememberable and set(witnesses) <= set(row.witnesses)  # type: ignore[attr-defined]
    ]


def has_question(text: str) -> bool:
    return any(mark in text for mark in "?？؟")


def relies_on_context(memory_text: str, own_text: str, context_texts: Iterable[str], is_answer: bool) -> bool:
    """Return whether `memory_text` shows that it was made from more than `own_text`, whatever the model reports.

    It does if it takes a word from `context_texts`, or adds any word to a short answer.
    """
    added_terms = extract_terms(memory_text) - extract_terms(own_text) - STOP_TERMS
    if added_terms and is_answer and count_words(own_text) <= MAX_SHORT_ANSWER_WORDS:
        return True
    return any(not added_terms.isdisjoint(extract_terms(text)) for text in context_texts)
