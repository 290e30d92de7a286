"""Updating the profile from a chat in a background job, or synchronously from posted messages."""

from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from conversations.models import Message, Version
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.errors import ConflictError
from memoryproject.llm.errors import ModelDeclinedError
from memoryproject.llm.routing import resolve_model
from usermemory.learning.claims import is_contradiction
from usermemory.learning.client import ExtractionClient
from usermemory.learning.context import EXCHANGE_COUNT, load_context
from usermemory.learning.models import Job
from usermemory.learning.scheduling import are_versions_current, check_learning_enabled, complete_job

from .actions import generate_key
from .analysis import ContextLine, Proposal, UserStatement, propose_changes
from .audit import ProfileUpdate
from .models import Change, Item, MessageAnalysisState, Profile
from .scheduling import filter_unanalysed, schedule_analysis

QUOTES_ONLY_WARNING = (
    "The starter model is too small to reword or translate, so items quote the user's sentences whatever the locale. "
    "Connect a larger model for that."
)


def learn_profile(job: Job) -> None:
    chat, zone = job.conversation, ZoneInfo(job.owner.time_zone)
    unanalysed = filter_unanalysed(chat).select_related("current").order_by("position")
    messages = list(unanalysed[: settings.PROFILE_MESSAGES_A_CALL])
    client = ExtractionClient.for_purpose(job.owner_id, "profile")
    cleared_at = Profile.objects.for_user(job.owner).values_list("cleared_at", flat=True).first()
    batch = [
        UserStatement(
            message.current.content,
            message.created_at.astimezone(zone),
            message.current_id,
            [] if client.quotes_only else _load_context_lines(message, cleared_at),
        )
        for message in messages
    ]
    try:
        proposals = propose_changes(client, batch, _list_items(job.owner))
    except ModelDeclinedError:
        proposals = []  # A retry would be declined too, and would block the chat's later messages.
    with transaction.atomic():
        if complete_job(job, _list_version_ids(batch)):
            if messages:
                _apply_proposals(ProfileUpdate(job.owner_id, Change.Trigger.CHAT, str(chat.pk)), proposals)
                MessageAnalysisState.objects.filter(message__in=messages).update(analysed=True)
            schedule_analysis(chat, requested=job.requested)


def _load_context_lines(message: Message, cleared_at: datetime | None) -> list[ContextLine]:
    return [
        ContextLine(earlier.role == Message.Role.USER, earlier.current.content, earlier.current_id)
        for earlier in load_context(message, message.witnesses)
        if not (earlier.has_multiple_witnesses or (cleared_at and earlier.current.saved_at <= cleared_at))
    ]


def _list_version_ids(batch: Sequence[UserStatement]) -> list[int]:
    """Return the stored versions of `batch` and of its context."""
    version_ids = [statement.version_id for statement in batch]
    version_ids += [line.version_id for statement in batch for line in statement.context]
    return list(filter(None, version_ids))


def analyze_messages(
    owner: User, posted_messages: Sequence[Mapping[str, str]], chat_id: str, locale: str, model_id: str
) -> dict:
    """Learn from the user's `posted_messages` without storing them. The result says whether the profile changed."""
    check_learning_enabled(owner)
    client = ExtractionClient.for_purpose(owner.pk, "profile", resolve_model("fast", name=model_id))
    statements = _build_statements(owner, posted_messages)
    batch_size, is_updated = settings.PROFILE_MESSAGES_A_CALL, False
    cleared_at_query = Profile.objects.for_user(owner).exclude(cleared_at=None).values_list("cleared_at", flat=True)
    cleared_at = cleared_at_query.first()
    for start in range(0, max(len(statements), 1), batch_size):
        batch = statements[start : start + batch_size]
        proposals = propose_changes(client, batch, _list_items(owner), locale)
        with transaction.atomic():
            lock_account(owner.pk)
            is_erased = not User.objects.filter(pk=owner.pk).exists() or cleared_at_query.first() != cleared_at
            if is_erased or not are_versions_current(_list_version_ids(batch)):
                raise ConflictError(
                    "The profile was erased, or a message changed, during the analysis. Try again.",
                    code="source_changed",
                )
            is_updated |= _apply_proposals(ProfileUpdate(owner.pk, Change.Trigger.API, chat_id), proposals)
    return {"updated": is_updated} | ({"warning": QUOTES_ONLY_WARNING} if client.quotes_only else {})


def _build_statements(owner: User, posted_messages: Sequence[Mapping[str, str]]) -> list[UserStatement]:
    """Return the user's `posted_messages`. A stored message with the same id and text becomes the source of one."""
    posted = [(message["id"], message["text"], message["role"]) for message in posted_messages]
    message_ids = [pk for pk, *_ in posted if pk.isascii() and pk.isdecimal() and len(pk) < 19]
    stored_messages = Message.objects.for_user(owner).filter(pk__in=message_ids).select_related("current")
    by_id_and_text = {(str(message.pk), message.current.content): message for message in stored_messages}
    now, statements = timezone.localtime(timezone=ZoneInfo(owner.time_zone)), []
    context: deque[ContextLine] = deque(maxlen=2 * EXCHANGE_COUNT)
    for position, (pk, text, role) in enumerate(posted):
        message = by_id_and_text.get((pk, text))
        if role not in (Message.Role.USER, Message.Role.ASSISTANT) or (
            message and (message.is_excluded_from_memory or message.hidden)
        ):
            continue
        version_id = message.current_id if message else None
        if role == Message.Role.USER:
            statements.append(UserStatement(text, now, version_id, list(context), position))
        if not message or (role == message.role and message.current.status == Version.Status.COMPLETE):
            context.append(ContextLine(role == Message.Role.USER, text, version_id, position))
    return statements


def _list_items(owner: User) -> list[Item]:
    return list(Item.objects.for_user(owner).filter_current())


def _apply_proposals(update: ProfileUpdate, proposals: Sequence[Proposal]) -> bool:
    """Apply `proposals` to the current items, preserving concurrent changes. Return whether any item changed."""
    for proposal in proposals:
        items, new_item = update.list_items(), proposal.item
        if new_item.verbatim and not _remove_contradicted_items(update, proposal, items):
            continue
        if new_item.kind in Item.KEYED and not new_item.key:
            new_item.key = generate_key(new_item, items)
        item = next((other for other in items if other.slot == new_item.slot), None) if new_item.value else None
        # `replaces` is valid only for the revision of the item that the model saw.
        target = next((other for other in items if proposal.replaces and other.ref == proposal.replaces.ref), None)
        if proposal.replaces and proposal.replaces.written and proposal.replaces.kind == new_item.kind:
            continue
        item = item or (target if target and (target.kind == new_item.kind or not new_item.value) else None) or Item()
        if item.written or _has_newer_source(item, proposal.source) or not (new_item.value or item.pk):
            continue
        if not new_item.value:
            update.remove_item(item)
        elif item.value.casefold() != new_item.value.casefold() or new_item.expires_at:
            if new_item.expires_at and new_item.expires_at <= timezone.now():
                continue
            update.save_item(item, **{name: getattr(new_item, name) for name in [*Item.STATE, "said_on"]})
        else:
            continue
        # Earlier sources remain, because the history contains their text.
        item.sources.add(*filter(None, [proposal.source.version_id]))
        if proposal.uses_context:
            item.context_sources.add(*filter(None, (line.version_id for line in proposal.source.context)))
    update.enforce_token_limit()
    Profile.objects.update_or_create(owner_id=update.owner_id, defaults={"last_analysis_at": timezone.now()})
    return bool(update.number)


def _remove_contradicted_items(update: ProfileUpdate, proposal: Proposal, items: Sequence[Item]) -> bool:
    """Remove the verbatim items that contradict `proposal`. Return False instead if one is newer or user-written."""
    conflicts = [item for item in items if item.verbatim and is_contradiction(item.value, proposal.item.value)]
    if any(item.written or _has_newer_source(item, proposal.source) for item in conflicts):
        return False
    for item in conflicts:
        update.remove_item(item, " that a later message contradicts")
    return True


def _has_newer_source(item: Item, statement: UserStatement) -> bool:
    """Return whether `item` has a source after `statement`, so that learning old history does not overwrite it."""
    return bool(item.pk) and item.sources.filter(message__created_at__gt=statement.sent_at).exists()
