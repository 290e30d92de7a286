"""Extracting facts from one turn and verifying them in code. The model sees that turn and its context."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from memoryproject.search.text.passages import split_sentences
from memoryproject.search.text.secrets import contains_secret
from memoryproject.search.text.terms import extract_terms, extract_words
from memoryproject.search.text.traits import Trait, detect_traits
from usermemory.learning import quotes
from usermemory.learning.claims import is_joke_request, is_plot_event, is_promise
from usermemory.learning.client import ExtractionClient
from usermemory.learning.context import has_question, relies_on_context
from usermemory.learning.selection import select_quotes

from .dates import is_before, parse_partial_date
from .instructions import Candidate, Facts, TurnLine, build_instructions, render_turn
from .models import MAX_FACT_CHARACTERS, Fact, clean_tags
from .relative_days import find_relative_day

MAX_FACTS, MAX_REPLY_EVENTS = 12, 2
MIN_REPETITION_RATIO = 0.7
_QUOTATION_MARKS = str.maketrans("", "", '"“”')
_THE_USER = re.compile(r"(?:the |der |die |el |la )?(?:user|\w*nutzer|usuari|пользовател|用户|ユーザー)", re.IGNORECASE)
_THE_ASSISTANT = re.compile(r"(?i:ass?ist[ae]nt|ассистент|助手|アシスタント)|\b(?:AI|KI|IA)\b")


@dataclass(frozen=True)
class VerifiedFact:
    fact: Candidate
    line_index: int  # The line that `fact.quote` is from.
    verbatim: bool
    dates: dict[str, str]  # By the name of the field of `Fact`.


class ExtractionResult(NamedTuple):
    verified_facts: list[VerifiedFact]
    secrets: list[str]  # Quotes that the model flagged as containing a secret.


def extract_facts(
    client: ExtractionClient,
    lines: Sequence[TurnLine],
    injected_memories: Sequence[str] = (),
    context: Sequence[TurnLine] = (),
) -> ExtractionResult:
    """Return the verified facts of `lines`. `injected_memories`, from the reply's prompt, are never sent."""
    all_lines = [*context, *lines]
    texts = client.redact_and_clip([line.text for line in all_lines], context_indexes=range(len(context)))
    all_lines = [replace(line, text=text) for line, text in zip(all_lines, texts, strict=True)]
    context, lines = all_lines[: len(context)], all_lines[len(context) :]
    if not _is_answer(lines[0], context) and all(quotes.is_uninformative(line.text) for line in lines):
        return ExtractionResult([], [])
    if client.quotes_only:
        events = [event for line in lines if not line.by_user for event in _extract_reply_events(line, lines[0])]
        lines = [
            replace(line, text=" ".join(quotes.extract_self_statements(line.text))) if line.by_user else line
            for line in lines
        ]
        picks = select_quotes(client, " ".join(line.text for line in lines if line.by_user))
        candidates = [Candidate(**pick.model_dump(), content="", tags=[], importance=0.5) for pick in picks] + events
    else:
        request = [*build_instructions(), render_turn(lines, context)]
        candidates = client.generate_output(request, Facts, max_tokens=2_000).facts
    secrets = [fact.quote for fact in candidates if fact.secret]
    by_content = {}
    for fact in candidates:
        if fact.secret or any(quotes.quotes_overlap(fact.quote, secret) for secret in secrets):
            continue
        verbatim = client.quotes_only and not fact.content
        if verified := _verify_candidate(fact, lines, context, injected_memories, verbatim):
            by_content[verified.fact.content.casefold(), verified.fact.date] = verified
    return ExtractionResult(list(by_content.values())[:MAX_FACTS], secrets)


def _extract_reply_events(reply: TurnLine, first_line: TurnLine) -> list[Candidate]:
    """Return the promises, plot events and jokes that patterns find in `reply`, quoted verbatim."""
    speaker, promises, events = reply.name or "The assistant", [], []
    for sentence in split_sentences(reply.text):
        if is_promise(sentence):
            promises.append(_build_quoted_event(f"{speaker} promised", sentence, "promise"))
        elif reply.name and is_plot_event(sentence) and quotes.is_factual(sentence):
            events.append(_build_quoted_event(f"From {speaker}", sentence, "event"))
    if first_line.by_user and is_joke_request(first_line.text):
        events.append(_build_quoted_event(f"{speaker}, asked for a joke, said", reply.text, "event"))
    return [*promises, *events][:MAX_REPLY_EVENTS]


def _build_quoted_event(label: str, quote: str, kind: Literal["event", "promise"]) -> Candidate:
    # Quoted speech that spans several sentences leaves each with an unbalanced quotation mark.
    text = quote.translate(_QUOTATION_MARKS) if sum(map(quote.count, '"“”')) % 2 else quote
    return Candidate(quote=quote, content=f"{label}: {text}", type=kind, tags=[], importance=0.4)


def _is_answer(line: TurnLine, context: Sequence[TurnLine]) -> bool:
    return line.by_user and any(not earlier.by_user and has_question(earlier.text) for earlier in context[-1:])


def _verify_candidate(
    fact: Candidate, lines: Sequence[TurnLine], context: Sequence[TurnLine], injected: Sequence[str], verbatim: bool
) -> VerifiedFact | None:
    # The user's lines come first, so a quote that the reply only repeats is attributed to the user.
    spans = (quotes.find_quote(fact.quote, line.text, allow_short=line.by_user and bool(context)) for line in lines)
    if not (match := next(((index, span) for index, span in enumerate(spans) if span), None)):
        return None
    line_index, span = match
    line = lines[line_index]
    if verbatim and not line.by_user:
        return None
    sentences = " ".join(quotes.get_enclosing_sentences(span, line.text))
    content = " ".join((sentences if verbatim else fact.content).split())
    quote, tags = line.text[span[0] : span[1]], clean_tags(fact.tags)
    if not 0 < len(content) <= MAX_FACT_CHARACTERS or any(map(contains_secret, [content, quote, *tags])):
        return None
    is_answer = _is_answer(line, context)
    if quotes.is_uninformative(sentences) and not is_answer:
        return None
    if not line.by_user and (
        _is_guess_about_user(fact, sentences, line, lines) or _repeats_injected_memory(content, injected)
    ):
        return None
    own_text = "\n".join(other.text for other in lines if other.by_user or other is line)
    uses_context = fact.uses_context or relies_on_context(
        " ".join([content, *tags]), own_text, (earlier.text for earlier in context), is_answer
    )
    changes = {"content": content, "quote": quote, "tags": tags, "importance": min(max(fact.importance, 0), 1)}
    verified = fact.model_copy(update=changes | {"uses_context": uses_context})
    return VerifiedFact(verified, line_index, verbatim, _validate_dates(fact, sentences, line))


def _validate_dates(fact: Candidate, sentences: str, line: TurnLine) -> dict[str, str]:
    """Return the date fields that `fact` sets. An invalid date is dropped, and the fact is kept."""
    stated_dates = ((text or "").strip().partition("T")[0] for text in (fact.date, fact.until))
    start, end = (text if parse_partial_date(text) else "" for text in stated_dates)
    # A model that only selects quotes is not asked for a date, and some servers do not enforce the schema.
    is_undated = "date" not in fact.model_fields_set
    if is_undated and not line.by_character:
        start = find_relative_day(sentences, line.sent_on)
    if is_before(end, start):
        end = ""
    if fact.type in Fact.PLAN_TYPES:
        dates = {"due_date": start or end, "valid_until": end if start else ""}
    else:
        dates = {"event_date" if fact.type == "event" or is_undated else "valid_from": start, "valid_until": end}
    return {name: value for name, value in dates.items() if value}


def _is_guess_about_user(fact: Candidate, sentences: str, reply: TurnLine, lines: Sequence[TurnLine]) -> bool:
    """Return whether `fact`, whose only source is `sentences` of `reply`, guesses about the user."""
    if reply.by_character and quotes.is_factual(sentences) and not has_question(sentences):
        return False  # What a character states about the player is part of the story.
    if fact.type == "plan" and not reply.name:
        return True  # A suggestion is no plan until the user takes it up.
    addresses_user = Trait.SECOND_PERSON in detect_traits(sentences)
    if not reply.name and fact.type in ("event", "promise"):
        # A promise always addresses the user, so the second person is no evidence for that type.
        is_about_user = _THE_USER.match(fact.content) or (addresses_user and fact.type == "event")
        return bool(is_about_user) and not _THE_ASSISTANT.search(fact.content)
    is_story_fact = fact.type in ("event", "relationship", "promise")
    if reply.name and (is_story_fact or fact.content.startswith(tuple(reply.name.split()[:1]))):
        return False
    if _THE_ASSISTANT.search(fact.content) and not addresses_user:
        return False
    names = tuple(line.name for line in lines if line.by_user and line.name)
    return addresses_user or bool(_THE_USER.match(fact.content)) or fact.content.startswith(names)


def _repeats_injected_memory(content: str, injected: Sequence[str]) -> bool:
    content_words = extract_words(_THE_USER.sub("", content))
    known_terms = (extract_terms(sentence) for memory in injected for sentence in split_sentences(memory))
    shared_counts = (sum(not term_set.isdisjoint(word) for word in content_words) for term_set in known_terms)
    return any(count >= MIN_REPETITION_RATIO * len(content_words) for count in shared_counts)
