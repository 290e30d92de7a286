"""Finds the decision that ended a discussion. A search misses it, because it seldom repeats the subject."""

import re
from datetime import timedelta

from memoryproject.search.text.terms import fold_text

from .index.reader import IndexReader
from .index.texts import PassageText, load_passage_texts
from .models import SearchIndex

_DECISION_QUESTION = re.compile(
    r"\b(?:did|have|had|was|were|what)\b.{0,60}\b(?:decid|decision|cho(?:se|ose|ice)|settle|pick|agree|conclu|end up"
    r"|go(?:ing)? (?:with|for))|\b(?:entschied|beschloss|decidi|elegi|решил|выбрал)|決め|决定"
)
_DECISION = re.compile(
    r"\b(?:decided|chose|settled|picked|opted|agreed|(?:go|going|went|stick|sticking) (?:with|for)|let['’]?s (?:do|use"
    r"|take|get)|(?:i|we)(?:['’]ll| will) (?:do|use|take|get|buy|book|order)|it is,? then|changed (?:my|our) minds?"
    r"|entschieden|beschlossen|nehmen? wir|decidid?[oi]|me quedo con|решил[аи]?|выбрал[аи]?)\b"
    r"|\bit is[.!]|にします|決め|决定"
)
# Beyond these limits, the chat has probably changed its subject.
MAX_DISTANCE, MAX_DELAY = 24, timedelta(days=2)
_LATER_PASSAGES = """
    SELECT passage.id FROM conversations_message later, LATERAL (
        SELECT id FROM recall_passage WHERE message_id = later.id AND start = 0 AND {in_scope} OFFSET 0
    ) passage
    WHERE later.conversation_id = %(chat)s AND later.position BETWEEN %(first)s AND %(last)s
        AND later.role = 'user' AND later.created_at <= %(until)s
    ORDER BY later.position
"""


def find_decision(best: PassageText, question: str, reader: IndexReader) -> PassageText | None:
    """If `question` asks about a decision, return the last decision that the user stated after the `best` hit."""
    if not _DECISION_QUESTION.search(fold_text(question[-300:])):
        return None
    bounds = {"first": best.position + 1, "last": best.position + MAX_DISTANCE, "until": best.created_at + MAX_DELAY}
    later_ids = [pk for (pk,) in reader.fetch_rows(_LATER_PASSAGES, chat=best.conversation_id, **bounds)]
    later_passages = load_passage_texts(SearchIndex.Kind.MESSAGES, later_ids, reader)
    return next((passage for passage in reversed(later_passages) if _DECISION.search(fold_text(passage.text))), None)
