"""The tools that read memory. Each reaches only what `memory` may list."""

from dataclasses import replace
from itertools import chain, zip_longest
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import F
from django.db.models.functions import Left

from memoryproject.core.errors import NotFoundError
from memoryproject.search.text.passages import split_passages
from usermemory.recall.portable_references import MIN_PORTABLE_REF, encode_page_offset
from usermemory.recall.secrets import MARGIN_CHARACTERS
from usermemory.recall.source import documents
from usermemory.service import SpeakerMemoryService
from usermemory.timeline.source import timeline

from .arguments import ListConversations, ListFacts, ReadConversation, ReadDocument, SearchMemory
from .items import build_fact_items, build_message_items, build_passage_items, format_instant, format_speaker
from .resolver import read_messages
from .results import ResultItem, ToolResult

MAX_SEARCHED_FACTS, MAX_SEARCHED_PASSAGES = 5, 3
# More than `estimate_tokens` counts for any text, so a message that is loaded only in part is always truncated.
MAX_CHARACTERS_PER_TOKEN = 5
DIGEST_TOKENS = 120
EMPTY_SUMMARY = "Nothing was found."


def search_memory(memory: SpeakerMemoryService, arguments: SearchMemory) -> ToolResult:
    query, limit, zone = arguments.query, arguments.limit, ZoneInfo(memory.owner.time_zone)
    (start, end), (first_day, last_day) = arguments.get_instants(zone), arguments.get_days(zone)
    message_hits = memory.search_messages(query, limit, after=start, before=end)
    states = memory.find_facts(
        query, after=first_day, before=last_day, include_superseded=True, limit=min(limit, MAX_SEARCHED_FACTS)
    )
    # A document's text has no date.
    document_hits = [] if start or end else memory.search_documents(query, min(limit, MAX_SEARCHED_PASSAGES))
    groups = [
        build_message_items([hit.passage for hit in message_hits], memory),
        build_fact_items(states),
        build_passage_items([hit.passage for hit in document_hits], memory),
    ]
    ordered_groups = [[replace(item, display_order=index) for item in group] for index, group in enumerate(groups)]
    # Interleaved, so that a small token budget still holds the best of each kind.
    items = [item for item in chain.from_iterable(zip_longest(*ordered_groups)) if item]
    return ToolResult("The closest matches follow. Some may be unrelated." if items else EMPTY_SUMMARY, items)


def list_conversations(memory: SpeakerMemoryService, arguments: ListConversations) -> ToolResult:
    start, end = arguments.get_instants(ZoneInfo(memory.owner.time_zone))
    listings = memory.list_conversations(
        arguments.query, after=start, before=end, order=arguments.order, limit=arguments.limit
    )
    redactor, items = memory.turn.get_redactor(), []
    for listing in listings:
        attributes = {
            "conversation_id": listing.conversation_id,
            "title": listing.format_title(redactor),
            "started": format_instant(listing.started_at, memory),
            "ended": format_instant(listing.ended_at, memory),
            "note": "the present chat" if listing.conversation_id == memory.visibility.chat else "",
        }
        references = {(timeline.name, entry.ref): entry.format_text() for entry in listing.entries}
        text = listing.format_text(redactor, memory.owner.time_zone, DIGEST_TOKENS)
        items.append(ResultItem("conversation", attributes, text, references))
    summary = f"{arguments.order.capitalize()} first."
    if len(items) == arguments.limit:
        summary += " There may be more."
    return ToolResult(summary if items else EMPTY_SUMMARY, items)


def read_conversation(memory: SpeakerMemoryService, arguments: ReadConversation) -> ToolResult:
    visible = memory.list_messages().filter(conversation=arguments.conversation_id)
    anchors = visible.filter(pk=arguments.message_id) if arguments.message_id else visible
    anchor_position = anchors.order_by("-position").values_list("position", flat=True).first()
    if anchor_position is None:
        subject = "message with this message_id in a conversation" if arguments.message_id else "conversation"
        raise NotFoundError(f"Memory has no {subject} with this conversation_id.")
    max_characters = settings.MAX_TOOL_RESULT_TOKENS * MAX_CHARACTERS_PER_TOKEN
    rows = visible.values("pk", "position", "role", "created_at", "current", name=F("current__name")).annotate(
        text=Left("current__content", max_characters)
    )
    # One more than the limit on each side, as context for redaction and to tell whether the chat goes on.
    earlier = list(rows.filter(position__lt=anchor_position).order_by("-position")[: arguments.limit])[::-1]
    loaded = [*earlier, *rows.filter(position__gte=anchor_position).order_by("position")[: arguments.limit + 1]]
    texts = memory.turn.get_redactor().redact_messages(row["text"] for row in loaded)
    # Nearest to the anchor first, and at equal distance the later message, which answers it.
    indexes = sorted(range(len(loaded)), key=lambda index: (abs(index - len(earlier)), -index))[: arguments.limit]
    items = []
    for index in indexes:
        row = loaded[index]
        attributes = {
            "message_id": row["pk"],
            "date": format_instant(row["created_at"], memory),
            "by": format_speaker(row["role"], row["name"]),
        }
        references = {(read_messages.name, row["current"]): row["text"]}
        items.append(
            ResultItem("message", attributes, texts[index], references, display_order=index, message_id=row["pk"])
        )
    sentences = [f"Conversation {arguments.conversation_id}."]
    if min(indexes, default=0) > 0:
        first_id = visible.order_by("position").values_list("pk", flat=True).first()
        sentences.append(f"It has earlier messages, from message_id {first_id} on.")
    if max(indexes, default=0) < len(loaded) - 1:
        sentences.append("It has later messages.")
    return ToolResult(" ".join(sentences), items)


def list_facts(memory: SpeakerMemoryService, arguments: ListFacts) -> ToolResult:
    first_day, last_day = arguments.get_days(ZoneInfo(memory.owner.time_zone))
    states = memory.find_facts(
        arguments.query,
        type=arguments.type,
        after=first_day,
        before=last_day,
        include_superseded=arguments.include_superseded,
        limit=settings.MAX_TOOL_RESULTS + 1,
    )
    summary = "Closest first. Some may be unrelated." if arguments.query else "Latest first."
    if len(states) > settings.MAX_TOOL_RESULTS:
        summary += " There are more: narrow the query, type or period."
    return ToolResult(summary if states else EMPTY_SUMMARY, build_fact_items(states[: settings.MAX_TOOL_RESULTS]))


def read_document(memory: SpeakerMemoryService, arguments: ReadDocument) -> ToolResult:
    if not (document := memory.list_documents().filter(pk=arguments.document_id).first()):
        raise NotFoundError("Memory has no document with this document_id.")
    if not (page := document.pages.filter(number=arguments.page).first()):
        raise NotFoundError(f"This document has pages 1 to {document.page_count}.")
    text, redactor = page.text, memory.turn.get_redactor()
    spans = split_passages(text)
    next_starts = [*(start for start, _ in spans[1:]), len(text)]
    parts, references = [], {}
    for (start, stop), next_start in zip(spans, next_starts, strict=True):
        if start > settings.MAX_TOOL_RESULT_TOKENS * MAX_CHARACTERS_PER_TOKEN:
            parts.append("[…]")
            break
        if start in page.forgotten:
            parts.append("[…] ")
            continue
        prefix, suffix = text[max(start - MARGIN_CHARACTERS, 0) : start], text[stop : stop + MARGIN_CHARACTERS]
        parts.append(redactor.redact_passage(text[start:stop], prefix, suffix) + text[stop:next_start])
        references[documents.name, MIN_PORTABLE_REF + encode_page_offset(page.pk, start)] = text[start:stop]
    attributes = {
        "document_id": document.pk,
        "document": document.name,
        "added": format_instant(document.created_at, memory),
    }
    item = ResultItem("page", attributes, "".join(parts), references if text else {})
    return ToolResult(f"Page {page.number} of {document.page_count}.", [item])
