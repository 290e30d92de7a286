"""Following removals through the dependency graph, to every version that reveals the removed text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from django.db.models import Q

from memoryproject.core.bulk import build_id_subquery
from memoryproject.search.disclosure import Detection, DisclosureDetector

from ..models import Message, Version
from ..signals import saved_texts_requested
from .context import ContextLoader
from .dependencies import find_dependents, find_derived_keys
from .keys import SourceKind
from .removals import Disclosure, Reach, Removal


class Candidate(NamedTuple):
    version_id: int
    message_id: int
    conversation_id: int
    position: int
    role: str
    witnesses: list[int]
    saved_at: datetime
    content: str
    dependencies: list[int] | None


_CANDIDATE_FIELDS = [
    *["pk", "message", "message__conversation", "message__position", "message__role", "message__witnesses"],
    *["saved_at", "content", "dependencies"],
]
# For one removal and one chat. Further replies are analysed only if they share a key word with the removed text.
MAX_FULLY_ANALYZED_COUNT = 50


def find_disclosures(owner_id: int, removals: Sequence[Removal]) -> list[Disclosure]:
    """Search breadth first. A version that reveals a text passes that same text on to its own dependents."""
    detector, contexts = DisclosureDetector(), ContextLoader()
    frontier = {removal: removal.reach for removal in removals if detector.has_evidence(removal.text)}
    visited: set[tuple[Removal, int]] = set()
    scanned_positions = {removal: dict(reach.positions) for removal, reach in frontier.items()}
    candidate_counts: Counter[tuple[Removal, int, bool]] = Counter()
    disclosures = []
    while frontier:
        revealing: dict[Removal, list[Candidate]] = defaultdict(list)
        # By version id. The text of these reveals nothing, but a memory that they saved may.
        undisclosed: dict[int, dict[Removal, Candidate]] = defaultdict(dict)
        for candidate, removal in list_candidates(owner_id, frontier):
            if (removal, candidate.version_id) in visited or not _may_have_seen(candidate, removal):
                continue
            visited.add((removal, candidate.version_id))
            # Replies that recalled the text are counted apart from those that only follow it in its chat.
            was_recalled = not removal.reach.keys.isdisjoint(candidate.dependencies or ())
            group = removal, candidate.conversation_id, was_recalled
            candidate_counts[group] += 1
            is_distant = candidate_counts[group] > MAX_FULLY_ANALYZED_COUNT
            is_skipped = is_distant and not detector.may_share_key_word(candidate.content, removal.text)
            if not is_skipped and (detection := _detect_disclosure(candidate, removal, detector, contexts)).spans:
                disclosures.append(Disclosure(candidate.version_id, removal, detection))
                revealing[removal].append(candidate)
            else:
                undisclosed[candidate.version_id][removal] = candidate._replace(content="", dependencies=None)
        for candidate, removal in _find_saved_disclosures(undisclosed, contexts):
            disclosures.append(Disclosure(candidate.version_id, removal, Detection([])))
            revealing[removal].append(candidate)
        frontier = {
            removal: _build_next_reach(candidates, scanned_positions[removal])
            for removal, candidates in revealing.items()
        }
    return disclosures


def list_candidates[Source](owner_id: int, reaches: dict[Source, Reach]) -> Iterator[tuple[Candidate, Source]]:
    """Yield each version within a reach, oldest first, paired with the source whose reach that is."""
    by_key: dict[int, list[Source]] = defaultdict(list)
    by_copy: dict[int, list[Source]] = defaultdict(list)
    by_version: dict[int, list[Source]] = defaultdict(list)
    by_conversation: dict[int, list[tuple[int, Source]]] = defaultdict(list)
    for source, reach in reaches.items():
        for key in reach.keys:
            by_key[key].append(source)
        for message_id in reach.copy_message_ids:
            by_copy[message_id].append(source)
        for version_id in reach.version_ids:
            by_version[version_id].append(source)
        for conversation_id, position in reach.positions.items():
            by_conversation[conversation_id].append((position, source))

    keys_by_version = find_dependents(owner_id, by_key)
    message_ids = set(by_copy)
    for conversation_id, entries in by_conversation.items():
        later = Q(conversation=conversation_id, position__gt=min(position for position, _ in entries))
        replies = Message.objects.filter(later, role=Message.Role.ASSISTANT, forgotten=False)
        message_ids.update(replies.values_list("pk", flat=True))
    if not (keys_by_version or message_ids or by_version):
        return
    version_ids = {
        *keys_by_version,
        *by_version,
        *Version.objects.filter(message__in=build_id_subquery(message_ids)).values_list("pk", flat=True),
    }
    versions = Version.objects.filter(pk__in=build_id_subquery(version_ids), forgotten=False, streaming_in=None)

    for candidate in map(Candidate._make, versions.order_by("pk").values_list(*_CANDIDATE_FIELDS).iterator()):
        sources = [source for key in keys_by_version.get(candidate.version_id, ()) for source in by_key[key]]
        sources += by_copy.get(candidate.message_id, ())
        sources += by_version.get(candidate.version_id, ())
        if candidate.role == Message.Role.ASSISTANT:
            entries = by_conversation.get(candidate.conversation_id, [])
            sources += [source for position, source in entries if position < candidate.position]
        for source in dict.fromkeys(sources):
            yield candidate, source


def _find_saved_disclosures(
    candidates: dict[int, dict[Removal, Candidate]], contexts: ContextLoader
) -> Iterator[tuple[Candidate, Removal]]:
    """Yield each of `candidates`, which are by version id, that saved a memory which reveals the removal."""
    if not candidates:
        return
    responses: list[tuple[object, Any]] = list(saved_texts_requested.send(Version, version_ids=candidates.keys()))
    # Without embeddings, as in the handler that deletes the memory.
    detector = DisclosureDetector(embedding_budget=0)
    for version_id, text in chain.from_iterable(pairs for _, pairs in responses):
        for removal, candidate in list(candidates[version_id].items()):
            if _detect_disclosure(candidate._replace(content=text), removal, detector, contexts).spans:
                yield candidates[version_id].pop(removal), removal


def _may_have_seen(candidate: Candidate, removal: Removal) -> bool:
    if candidate.message_id == removal.cause.message_id or candidate.conversation_id == removal.exempt_conversation_id:
        return False
    return removal.written_at is None or removal.written_at <= candidate.saved_at


def _detect_disclosure(
    candidate: Candidate, removal: Removal, detector: DisclosureDetector, contexts: ContextLoader
) -> Detection:
    if candidate.message_id in removal.reach.copy_message_ids:
        # A copy that still has the removed text reveals it, however common its words are.
        verbatim_spans = [(0, len(candidate.content))] if candidate.content == removal.text.text else []
        return Detection(detector.find_spans(candidate.content, removal.text) or verbatim_spans)
    get_context = partial(
        contexts.load_context,
        candidate.conversation_id,
        candidate.position,
        candidate.witnesses,
        source_position=removal.reach.positions.get(candidate.conversation_id),
        excluded_message_ids=removal.reach.copy_message_ids,
    )
    return detector.detect_disclosure(candidate.content, removal.text, get_context)


def _build_next_reach(revealing: Sequence[Candidate], scanned_positions: dict[int, int]) -> Reach:
    """Return the dependents of the `revealing` versions, and extend `scanned_positions` to cover them."""
    message_ids = {candidate.message_id for candidate in revealing}
    reach = Reach({SourceKind.MESSAGE.build_key(message_id) for message_id in message_ids})
    reach.keys.update(key for _, key in find_derived_keys(message_ids))
    for candidate in revealing:
        scanned_position = scanned_positions.get(candidate.conversation_id)
        if scanned_position is None or candidate.position < scanned_position:
            reach.positions[candidate.conversation_id] = candidate.position
            scanned_positions[candidate.conversation_id] = candidate.position
    return reach
