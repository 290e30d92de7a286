"""Finding the memories that a "forget…" message may refer to."""

from dataclasses import dataclass
from typing import NamedTuple

from conversations.models import Message
from memoryproject.search import embedder
from memoryproject.search.text.terms import extract_terms
from usermemory.facts.models import Fact
from usermemory.facts.requests import is_off_record_request, is_remember_secret_request, parse_forget_request
from usermemory.profile.models import Item
from usermemory.profile.rendering import format_label
from usermemory.recall.index.texts import PassageText
from usermemory.service import MemoryService, OwnerMemoryService

MAX_MATCHES_PER_KIND = 6
MIN_RELEVANCE = 0.25


@dataclass(frozen=True)
class Match:
    kind: str
    id: int
    text: str
    url: str


class SubjectMemories(NamedTuple):
    facts: list[Fact]
    profile_items: list[Item]
    passages: list[PassageText]  # Of messages.


def parse_forget_subject(message: Message) -> str | None:
    """Return what `message` asks to forget: "" for "forget what I just said", or None if it is no such request."""
    if message.role != Message.Role.USER:
        return None
    return parse_forget_request(message.current.content, in_character=not message.is_witnessed_by_assistant)


def is_forget_request(message: Message) -> bool:
    """Return whether the page should offer to forget something for `message`. A match alone removes nothing."""
    if message.role != Message.Role.USER:
        return False
    text = message.current.content
    return parse_forget_subject(message) is not None or is_off_record_request(text) or is_remember_secret_request(text)


def find_matches(message: Message) -> list[Match]:
    if (subject := parse_forget_subject(message)) is None:
        return []
    memory = MemoryService(message.owner, message.conversation.project)
    if not subject:
        return _match_previous_messages(message)
    facts, profile_items, hits = find_subject_memories(memory, subject)
    # Exclude the request's own turn, which is forgotten together with any selected match.
    own_turn = {(message.conversation_id, message.position), (message.conversation_id, message.position + 1)}
    hits = [hit for hit in hits if (hit.conversation_id, hit.position) not in own_turn]
    return [
        *(_build_fact_match(fact) for fact in facts if fact.quoted_id != message.pk),
        *(Match("profile", item.pk, format_label(item), item.get_absolute_url()) for item in profile_items),
        *(Match("message", hit.message_id, hit.text, hit.url) for hit in hits if hit.message_id),
    ]


def find_subject_memories(memory: MemoryService, subject: str) -> SubjectMemories:
    """Return the memories that are about `subject`."""
    fact_matches = memory.search_facts(subject, MAX_MATCHES_PER_KIND, include_hidden=True)
    hits = [hit.passage for hit in memory.search_messages(subject, MAX_MATCHES_PER_KIND + 2) if hit.rank.is_relevant]
    # A reply also ranks by the message that it answers.
    hits = [hit for hit in hits if hit.role == Message.Role.USER or extract_terms(subject) & extract_terms(hit.text)]
    facts = [match.fact for match in fact_matches if match.relevance >= MIN_RELEVANCE]
    return SubjectMemories(facts, _match_profile_items(memory, subject), hits)


def _build_fact_match(fact: Fact) -> Match:
    return Match("fact", fact.pk, fact.content, fact.get_absolute_url())


def _match_previous_messages(request: Message) -> list[Match]:
    earlier = Message.objects.filter_rememberable().filter(
        conversation=request.conversation_id, position__lt=request.position
    )
    previous_messages = list(earlier.select_related("current").order_by("-position")[:2])[::-1]
    facts = OwnerMemoryService(request.owner).list_facts(include_hidden=True)
    matches = [_build_fact_match(fact) for fact in facts.filter(quoted__in=previous_messages)]
    for message in previous_messages:
        matches.append(Match("message", message.pk, message.current.content, message.get_absolute_url()))
    return matches


def _match_profile_items(memory: MemoryService, subject: str) -> list[Item]:
    model, subject_terms, matches = embedder.load_embedder(), extract_terms(subject), []
    vector = model.embed(subject) if model else None
    for item in memory.list_profile_items():
        text = format_label(item)
        if subject_terms & extract_terms(f"{item.kind} {text}") or (
            model and vector is not None and model.embed(text) @ vector >= MIN_RELEVANCE
        ):
            matches.append(item)
    return matches
