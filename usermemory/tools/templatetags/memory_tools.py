from collections.abc import Mapping
from typing import Any, NamedTuple

from django import template
from django.utils.text import Truncator

from conversations.models import ToolStatus, Version
from conversations.tools import ToolStep

from ..proposals import list_pending_proposals

register = template.Library()
MAX_QUERY_LENGTH = 80


class StepLabels(NamedTuple):
    running: str
    complete: str
    counted_nouns: tuple[str, str] | None = None  # Singular and plural.


_LABELS = {
    "search_memory": StepLabels("Searching memory", "Searched memory", ("result", "results")),
    "list_conversations": StepLabels("Listing earlier chats", "Listed earlier chats", ("chat", "chats")),
    "read_conversation": StepLabels("Reading a chat", "Read a chat", ("message", "messages")),
    "list_facts": StepLabels("Looking up facts", "Looked up facts", ("fact", "facts")),
    "read_document": StepLabels("Reading a document", "Read a page of a document"),
    "save_memory": StepLabels("Saving a fact", "Saved a fact"),
    "forget_memory": StepLabels("Looking for what to forget", "Looked for what to forget", ("match", "matches")),
}
_UNKNOWN_LABELS = StepLabels("Calling an unknown tool", "Called an unknown tool")


@register.simple_tag
def describe_tool_step(step: ToolStep | Mapping[str, Any]) -> str:
    """`step` is a running reply's step, or an item of `Version.tool_calls`, which has no arguments."""
    record, query = (step.build_record(), step.arguments.get("query")) if isinstance(step, ToolStep) else (step, None)
    labels = _LABELS.get(record["name"], _UNKNOWN_LABELS)
    subject = f": “{Truncator(query).chars(MAX_QUERY_LENGTH)}”" if query and isinstance(query, str) else ""
    if record["status"] == ToolStatus.RUNNING:
        return labels.running + subject
    if record["status"] != ToolStatus.COMPLETE:
        return f"{labels.running}{subject} · {record['status']}"
    if not labels.counted_nouns:
        return labels.complete
    count = record["result_count"]
    return f"{labels.complete}{subject} · {count or 'no'} {labels.counted_nouns[count != 1]}"


@register.filter
def proposes_forgetting(version: Version) -> bool:
    return any(call["name"] == "forget_memory" and call["status"] == ToolStatus.COMPLETE for call in version.tool_calls)


@register.inclusion_tag("tools/proposals.html", takes_context=True)
def forget_proposals(context: template.Context) -> dict[str, Any]:
    return {"proposals": list_pending_proposals(context["request"].user)}
