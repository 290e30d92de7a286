"""Ask the book: answer a question from the chapters, with citations that code has verified."""

from typing import Any

from django.conf import settings
from django.urls import reverse

from memoryproject.core.errors import ApplicationError
from memoryproject.llm.limits import consume_reply_quota
from memoryproject.llm.routing import resolve_model
from memoryproject.llm.tokens import estimate_tokens

from ..codex.state import load_codex, select_entries
from ..limits import check_length
from ..models import ChargeKind, Story
from ..name_history import NameHistory
from ..prompts.outputs import BookAnswer
from ..prompts.requests import request_output
from ..queries import compute_evidence_budget
from ..quotes import QuoteFinder, get_paragraph_number
from .context import SECTION_MARKUP_TOKENS, BookContext
from .passages import select_passages

CODEX_FRACTION = 0.25


def ask_book(story: Story, question: str, chapter: int | None = None) -> dict[str, Any]:
    """Answer `question` as of the end of `chapter`, by default the last one."""
    check_length(question, settings.STORY_MAX_INSTRUCTION_CHARACTERS, "The question")
    written_count = story.chapters.filter_published().count()
    if not 1 <= (number := chapter or written_count) <= written_count:
        raise ApplicationError(f"Chapter {number or 1} is not written yet.", code="chapter_not_written")
    consume_reply_quota(story.owner_id)
    model = resolve_model("review")
    token_budget = compute_evidence_budget(story, model) - SECTION_MARKUP_TOKENS
    states = load_codex(story, number, NameHistory(story, number))
    entries = select_entries(states, question, int(token_budget * CODEX_FRACTION), with_quotes=True)
    token_budget -= estimate_tokens(BookContext(entries, with_quotes=True).text)
    context = BookContext(entries, select_passages(story, number, [question], token_budget), with_quotes=True)
    output, _ = request_output(
        story, ChargeKind.ASK, model, BookAnswer, 1500, {"question": question}, book=context.text
    )

    sources = [(passage.chapter, passage.text) for passage in context.passages]
    sources += [(detail.number, detail.quote) for state in entries for detail in state.details if detail.number]
    citations = {}
    for citation in output.citations:
        # The claimed chapter is tried first, because the same words can occur in several.
        for source_number, source_text in sorted(sources, key=lambda source: source[0] != citation.chapter):
            if quote := QuoteFinder(source_text).find_text(citation.quote):
                citations[source_number, quote] = _describe_citation(story, source_number, quote)
                break
    return {"answer": output.answer.strip(), "chapter": number, "citations": list(citations.values())}


def _describe_citation(story: Story, number: int, quote: str) -> dict[str, Any]:
    text = story.chapters.filter(number=number).values_list("content", flat=True).first() or ""
    paragraph = get_paragraph_number(text, text.find(quote))
    url = reverse("story_chapter", args=[story.pk, number], fragment=f"p{paragraph}")
    return {"chapter": number, "paragraph": paragraph, "quote": quote, "url": url}
