"""A tool's result, and its conversion to quoted text within a token budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from conversations.tools import ToolOutcome
from memoryproject.core.prompts import escape_attribute, escape_tags, render_prompt
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens
from memoryproject.search.text.secrets import Redactor

PROMPT = Path(__file__).with_name("prompts") / "result.txt"
TRUNCATION_MARK = " [truncated]"
# An item is truncated only if this much of its text fits, or if it is the first.
MIN_TRUNCATED_TOKENS = 200


@dataclass(frozen=True)
class ResultItem:
    tag: str
    attributes: Mapping[str, object]  # Those whose value is None or empty are omitted.
    text: str
    references: Mapping[tuple[str, int], str] = field(default_factory=dict)  # Source texts, by source name and ref.
    display_order: int = 0
    message_id: int | None = None  # Set if it quotes one message.


@dataclass(frozen=True)
class ToolResult:
    """`items` are in order of priority. `summary` is the server's own text, and never contains stored text."""

    summary: str = ""
    items: Sequence[ResultItem] = ()
    pending_fact: str = ""


def render_result(result: ToolResult, redactor: Redactor, token_budget: int) -> ToolOutcome:
    """Redact and escape the items of `result`, and keep the first ones that fit in `token_budget`."""
    frame = render_prompt(PROMPT, summary=result.summary, elements=[""], omitted_count=len(result.items))
    remaining_tokens = token_budget - estimate_tokens(frame)
    included: list[ResultItem] = []
    for item in result.items:
        # Redaction comes first, because a truncated or escaped secret would not be recognized.
        text = escape_tags(redactor.redact_text(item.text))
        opening_tag, closing_tag = _render_opening_tag(item, redactor), f"</{item.tag}>"
        remaining_tokens -= estimate_tokens(opening_tag + closing_tag) + 1
        if estimate_tokens(text) > remaining_tokens:
            text_budget = remaining_tokens - estimate_tokens(TRUNCATION_MARK)
            if text_budget < (MIN_TRUNCATED_TOKENS if included else 1):
                break
            text = clip_to_tokens(text, text_budget) + TRUNCATION_MARK
        remaining_tokens -= estimate_tokens(text)
        included.append(replace(item, text=opening_tag + text + closing_tag))
    included.sort(key=lambda item: item.display_order)
    elements, omitted_count = [item.text for item in included], len(result.items) - len(included)
    return ToolOutcome(
        render_prompt(PROMPT, summary=result.summary, elements=elements, omitted_count=omitted_count),
        result_count=len(included),
        memories={reference: text for item in included for reference, text in item.references.items()},
        message_ids={
            reference: item.message_id for item in included if item.message_id for reference in item.references
        },
        pending_fact=result.pending_fact,
    )


def _render_opening_tag(item: ResultItem, redactor: Redactor) -> str:
    attributes = ""
    for name, value in item.attributes.items():
        if value not in (None, ""):
            attributes += (
                f' {name}="{escape_attribute(redactor.redact_text(value) if isinstance(value, str) else value)}"'
            )
    return f"<{item.tag}{attributes}>"
