"""Assemble the codex entries, secrets and earlier passages for a prompt, within a token budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from django.conf import settings

from memoryproject.core.prompts import escape_tags
from memoryproject.llm.catalog import Model
from memoryproject.llm.tokens import estimate_tokens
from memoryproject.search.text.passages import split_passages, split_sentences
from memoryproject.search.text.terms import extract_terms

from ..bible import describe_brief
from ..codex.state import EntryState, format_detail, format_heading, load_codex, select_entries
from ..ledger.threads import SECRET, build_threads, filter_by_kind
from ..models import Chapter, LedgerEntry, Story
from ..name_history import NameHistory
from ..queries import compute_context_budget, load_earlier_records
from .passages import Passage, select_passages

CONTEXT_FRACTION = 0.15
# Each section may take this fraction of what the sections before it have left.
KNOWLEDGE_FRACTION, CODEX_FRACTION, EVIDENCE_CODEX_FRACTION = 0.2, 0.5, 0.6
SECTION_MARKUP_TOKENS = 40
MAX_QUERY_COUNT = 40


@dataclass(frozen=True)
class BookContext:
    entries: list[EntryState] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    knowledge_lines: list[str] = field(default_factory=list)
    with_quotes: bool = False

    @property
    def text(self) -> str:
        codex_lines = [
            line
            for state in self.entries
            for line in [format_heading(state), *(format_detail(row, self.with_quotes) for row in state.details)]
        ]
        sections = {
            "codex": codex_lines,
            "who_knows_what": self.knowledge_lines,
            "earlier_passages": [passage.format_markup() for passage in self.passages],
        }
        return "\n".join("\n".join([f"<{tag}>", *lines, f"</{tag}>"]) for tag, lines in sections.items() if lines)


def compute_recall_budget(story: Story, model: Model) -> int:
    return min(settings.STORY_RECALL_TOKENS, compute_context_budget(story, model, CONTEXT_FRACTION))


def describe_plan(chapter: Chapter) -> str:
    """Return the title, plan and point of view. An imported chapter has no plan, so its summary stands in."""
    entries = LedgerEntry.objects.filter(chapter=chapter.pk or 0)
    summary = "" if chapter.plan else entries.values_list("data__summary", flat=True).first()
    return "\n".join(filter(None, [chapter.title, summary, describe_brief(chapter)]))


def load_draft_context(story: Story, chapter: Chapter, model: Model, nearby_texts: Sequence[str] = ()) -> BookContext:
    """Return what the plan of `chapter` and `nearby_texts` call for, from the chapters before it."""
    if not story.use_continuity:
        return BookContext()
    queries = [*filter(None, nearby_texts), *split_sentences(chapter.plan), plan := describe_plan(chapter)]
    token_budget = compute_recall_budget(story, model) - SECTION_MARKUP_TOKENS
    states = load_codex(story, chapter.number - 1, NameHistory(story, chapter.number))
    context = BookContext(select_entries(states, "\n".join([plan, *nearby_texts]), int(token_budget * CODEX_FRACTION)))
    # A whole draft is sent the previous chapter itself.
    last_number = chapter.number - (1 if nearby_texts else 2)
    token_budget -= estimate_tokens(context.text)
    return BookContext(context.entries, select_passages(story, last_number, queries[:MAX_QUERY_COUNT], token_budget))


def load_evidence(story: Story, number: int, text: str, token_budget: int) -> BookContext:
    """Return the quotable evidence from before chapter `number` that bears on `text`."""
    token_budget -= SECTION_MARKUP_TOKENS
    history = NameHistory(story, number)
    knowledge_lines, unquoted_secrets = _select_knowledge(history, text, int(token_budget * KNOWLEDGE_FRACTION))
    token_budget -= estimate_tokens("\n".join(knowledge_lines))
    states = load_codex(story, number - 1, history)
    codex_budget = int(token_budget * EVIDENCE_CODEX_FRACTION)
    entries = select_entries(states, text, codex_budget, with_quotes=True, fill_budget=True)
    token_budget -= estimate_tokens(BookContext(entries, with_quotes=True).text)
    spans = split_passages(text)
    queries = [text[start:end] for start, end in spans[:: len(spans) // MAX_QUERY_COUNT + 1]]
    passages = select_passages(story, number - 1, [*unquoted_secrets[:5], *queries], token_budget)
    return BookContext(entries, passages, knowledge_lines, with_quotes=True)


def _select_knowledge(history: NameHistory, text: str, token_budget: int) -> tuple[list[str], list[str]]:
    """Return lines on open secrets and then on what each character has learned, and the secrets that lack a quote."""
    records, terms = load_earlier_records(history), extract_terms(text)
    secrets = [thread for thread in filter_by_kind(build_threads(records), SECRET) if thread.is_open][::-1]
    secrets.sort(key=lambda thread: -len(terms & extract_terms(thread.text)))
    secret_lines = [
        f"- Secret: {thread.format_summary()}" + (f" “{thread.quote}”" if thread.quote else "") for thread in secrets
    ]
    learned_lines = [
        f"- {name} learned in ch. {record.number}: {fact}"
        for record in reversed(records)
        for name, experience in record.entry.characters.items()
        for fact in experience.new_knowledge
    ]
    learned_lines.sort(key=lambda line: -len(terms & extract_terms(line)))
    selected_lines = []
    for line in (escape_tags(" ".join(line.split())) for line in [*secret_lines, *learned_lines]):
        if (token_count := estimate_tokens(f"{line}\n")) <= token_budget:
            selected_lines.append(line)
            token_budget -= token_count
    return selected_lines, [thread.text for thread in secrets if not thread.quote]
