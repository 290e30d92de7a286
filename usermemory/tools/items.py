"""Converts stored memories to result items."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from conversations.models import Message
from usermemory.facts.source import facts
from usermemory.facts.states import FactState, format_fact
from usermemory.recall.index.texts import PassageText
from usermemory.recall.secrets import redact_passages
from usermemory.recall.source import documents
from usermemory.service import SpeakerMemoryService

from .resolver import read_messages
from .results import ResultItem


def format_instant(value: datetime, memory: SpeakerMemoryService) -> str:
    return value.astimezone(ZoneInfo(memory.owner.time_zone)).strftime("%Y-%m-%dT%H:%M")


def format_speaker(role: str, name: str) -> str:
    return f"{name} (the user)" if name and role == Message.Role.USER else name or role


def build_fact_items(states: Sequence[FactState]) -> list[ResultItem]:
    return [
        ResultItem(
            "fact",
            {"id": state.fact.pk, "type": state.fact.type, "date": state.timeline_date},
            format_fact(state, datetime.now(state.zone).date()),
            {(facts.name, state.fact.ref): state.fact.content},
        )
        for state in states
    ]


def build_message_items(hits: Sequence[PassageText], memory: SpeakerMemoryService) -> list[ResultItem]:
    texts = redact_passages(hits, memory.turn.get_redactor())
    messages = memory.list_messages().filter(pk__in=[hit.message_id for hit in hits if hit.message_id])
    version_ids = dict(messages.values_list("pk", "current"))
    return [
        ResultItem(
            "message" if hit.is_whole else "message_excerpt",
            {
                "message_id": hit.message_id,
                "conversation_id": hit.conversation_id,
                "date": format_instant(hit.created_at, memory),
                "by": format_speaker(hit.role, hit.name),
            },
            texts[hit.passage_id],
            {(read_messages.name, version_ids[hit.message_id]): hit.text},
            message_id=hit.message_id,
        )
        for hit in hits
        if hit.passage_id in texts and hit.message_id in version_ids
    ]


def build_passage_items(hits: Sequence[PassageText], memory: SpeakerMemoryService) -> list[ResultItem]:
    texts = redact_passages(hits, memory.turn.get_redactor())
    return [
        ResultItem(
            "passage",
            {"document_id": hit.document_id, "document": hit.name, "page": hit.page},
            texts[hit.passage_id],
            {(documents.name, hit.passage_id): hit.text},
        )
        for hit in hits
        if hit.passage_id in texts
    ]
