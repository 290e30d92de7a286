"""Checking a new version against text that was already out of memory when the version was written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from memoryproject.search.disclosure import Detection, DisclosureDetector, RemovedText, ReplyContext

from ..memory import get_memory_resolvers
from ..models import EXCLUDED_FROM_MEMORY, Message, Version, Withdrawal
from .context import ContextLoader
from .dependencies import resolve_dependencies
from .removals import Cause
from .withdrawals import build_withdrawal, get_cause, get_revealing_parts, save_withdrawals

MAX_HISTORY_COUNT = 200
_PROMPT_MARKUP = re.compile(r"<[^<>]*>|\b\d{4}-\d\d-\d\d\b")

type RemovedSource = tuple[RemovedText, Cause, int | None]  # The last is its position, if it is in this chat.


@dataclass(frozen=True)
class PromptSources:
    """The text that a reply was written from. It exists only in the writing process."""

    window_start: int = 0
    history: Mapping[int, str] = field(default_factory=dict)  # By version id.
    memories: Mapping[tuple[str, int], str] = field(default_factory=dict)  # By source name and ref.


def check_finished_reply(version: Version, prompt: PromptSources | None) -> None:
    """Record the dependencies of a reply that has just ended, and withdraw it if it reveals removed text.

    `prompt` is None when the reply was ended by another request or process.
    """
    message = version.message
    saw_removal = version.withdrawn
    resolve_dependencies(version.owner_id, [version])
    if version.content and not (message.forgotten or version.forgotten):
        removed = list(_list_removed_history(message, prompt.window_start if prompt else 0))
        if saw_removal and prompt:
            removed += _list_removed_while_streaming(message, prompt)
        withdrawals = _detect_withdrawals(version, removed, prompt or PromptSources())
        if saw_removal and not prompt:
            withdrawals.append(build_withdrawal(version.pk, Cause(), Detection([(0, len(version.content))])))
        save_withdrawals(version.owner_id, withdrawals)
    version.withdrawn = version.withdrawals.exists()
    version.save(update_fields=["dependencies", "withdrawn"])


def list_removed_texts(reply: Message, prompt: PromptSources) -> list[RemovedText]:
    """Return the texts that `reply` was written from and that are out of memory now."""
    removed = [*_list_removed_history(reply, prompt.window_start), *_list_removed_while_streaming(reply, prompt)]
    return [text for text, *_ in removed]


def inherit_withdrawals(old: Version, new: Version) -> None:
    """Withdraw `new`, an edit or continuation of `old`, for each cause whose revealing text it still has."""
    if not old.withdrawn:
        return
    detector = DisclosureDetector()
    for withdrawal in old.withdrawals.all():
        parts = get_revealing_parts(withdrawal, old.content)
        spans = [(start, start + len(part)) for part in parts if (start := new.content.find(part)) >= 0]
        if spans := spans or detector.find_spans(new.content, RemovedText(" ".join(parts))):
            build_withdrawal(new.pk, get_cause(withdrawal), Detection(spans)).save()
            new.withdrawn = True
    new.save(update_fields=["withdrawn"])


def _list_removed_history(reply: Message, window_start: int) -> Iterator[RemovedSource]:
    """Yield the text, cause and position of what the prompt's history shows although it is out of memory."""
    history = Message.objects.filter(
        EXCLUDED_FROM_MEMORY,
        conversation=reply.conversation_id,
        position__gte=window_start,
        position__lt=reply.position,
        hidden=False,
    )
    withdrawn = {}
    for message in history.select_related("current").order_by("-position")[:MAX_HISTORY_COUNT]:
        if message.is_forgotten:
            yield RemovedText(message.current.content), Cause(message.pk), message.position
        else:
            withdrawn[message.current_id] = message
    # Only the revealing part of a withdrawn message counts, or a chat that goes on would lose every later reply.
    for withdrawal in Withdrawal.objects.filter(version__in=withdrawn):
        message = withdrawn[withdrawal.version_id]
        text = " ".join(get_revealing_parts(withdrawal, message.current.content))
        yield RemovedText(text), get_cause(withdrawal), message.position


def _list_removed_while_streaming(reply: Message, prompt: PromptSources) -> Iterator[RemovedSource]:
    versions = Version.objects.filter(pk__in=prompt.history, message__deleted=False).select_related("message__current")
    messages_by_version = {version.pk: version.message for version in versions}
    for version_id, content in prompt.history.items():
        message = messages_by_version.get(version_id)
        if message is None:
            yield RemovedText(content), Cause(), None
        elif message.hidden or message.current_id != version_id:
            retained = "" if message.hidden else message.current.content
            yield RemovedText(content, retained), Cause(message.pk), message.position
    for source in get_memory_resolvers():
        texts = {ref: text for (name, ref), text in prompt.memories.items() if name == source.name}
        descriptions = source.describe_refs(reply.owner, texts) if texts else {}
        for ref, text in texts.items():
            retained = f"{descriptions[ref].label}\n{descriptions[ref].text}" if ref in descriptions else ""
            yield RemovedText(_PROMPT_MARKUP.sub(" ", text), retained), Cause(), None


def _detect_withdrawals(version: Version, removed: Sequence[RemovedSource], prompt: PromptSources) -> list[Withdrawal]:
    if not removed:
        return []
    message, detector, contexts = version.message, DisclosureDetector(), ContextLoader()
    first_position = min((position for *_, position in removed if position is not None), default=None)
    # A memory that was removed meanwhile must not vouch for its own words.
    memory_texts = () if version.withdrawn else tuple(prompt.memories.values())

    @cache
    def get_context() -> ReplyContext:
        context = contexts.load_context(message.conversation_id, message.position, message.witnesses, first_position)
        return replace(context, background=context.background + memory_texts)

    detections: dict[Cause, Detection] = {}
    for text, cause in dict.fromkeys((text, cause) for text, cause, _ in removed):
        detection = detector.detect_disclosure(version.content, text, get_context)
        if detection.spans:
            earlier = detections.get(cause, detection)
            spans = sorted({*earlier.spans, *detection.spans})
            detections[cause] = Detection(spans, earlier.is_doubtful and detection.is_doubtful)
    return [build_withdrawal(version.pk, cause, detection) for cause, detection in detections.items()]
