import copy
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from conversations.models import Conversation, Message
from memoryproject.accounts.models import lock_account
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.database import refresh_or_raise
from memoryproject.search.text.passages import split_sentences
from usermemory.learning.models import Job
from usermemory.learning.scheduling import schedule_conversation_job

from .models import SummaryPart
from .plan import SummaryPlan


def request_summary(chat: Conversation) -> None:
    """Schedule a summary job if `chat` needs one. The caller holds the account's lock."""
    if settings.MEMORY_ENABLED and chat.remembers and SummaryPlan.load(chat).needs_update():
        schedule_conversation_job(Job.Kind.SUMMARY, chat)


@transaction.atomic
def edit_part(part: SummaryPart, text: str) -> SummaryPart:
    generated_sentences = set(split_sentences(_lock_part(part).text)) - set(split_sentences(part.own_text))
    own_text = "\n".join(sentence for sentence in split_sentences(text) if sentence not in generated_sentences)
    changes = {"text": text, "own_text": own_text, "edited": True, "enters_at": 0, "revision": F("revision") + 1}
    # The part may have been condensed into a parent after the edit form was opened.
    _delete_and_reschedule(_filter_with_ancestors(part).exclude(pk=part.pk).filter(edited=False), part.owner_id)
    SummaryPart.objects.filter(pk=part.pk).update(**changes)
    return _lock_part(part)


@transaction.atomic
def rewrite_part(part: SummaryPart) -> None:
    """Delete `part`, including the user's edits, and schedule a new summary of its range."""
    _delete_and_reschedule(_filter_with_ancestors(_lock_part(part)), part.owner_id)


@transaction.atomic
def forget_part(part: SummaryPart) -> None:
    """Exclude the range of `part` from the summary. Its messages, which may be hundreds, can still be recalled."""
    if _lock_part(part).outdated:
        SummaryPart.objects.filter(pk=part.pk).delete()
        return
    edit_part(part, "")
    range_filter = {"first_position__gte": part.first_position, "last_position__lte": part.last_position}
    part.conversation.summary_parts.filter(**range_filter).exclude(pk=part.pk).delete()


def invalidate_parts(owner_id: int, messages: QuerySet[Message]) -> None:
    """Delete each part whose range contains one of `messages`, and keep the user's sentences as an `outdated` note."""
    parts = SummaryPart.objects.filter(owner=owner_id, conversation__in=messages.values("conversation"))
    if not parts.exists():
        return
    covered_messages = messages.filter(
        conversation=OuterRef("conversation"),
        position__range=(OuterRef("first_position"), OuterRef("last_position")),
    )
    # A forgotten part has no text, and must remain to exclude its range from the summary.
    candidates = parts.filter(Exists(covered_messages), outdated=False).exclude(edited=True, text="")
    if not (part_ids := list(candidates.values_list("pk", flat=True))):
        return
    stale_parts = SummaryPart.objects.filter(pk__in=build_id_subquery(part_ids))
    for note in stale_parts.exclude(own_text=""):
        note.pk, note.parent, note.text, note.outdated = None, None, note.own_text, True
        note.save()
    _delete_and_reschedule(stale_parts, owner_id)


def _delete_and_reschedule(parts: QuerySet[SummaryPart], owner_id: int) -> None:
    chats = list(Conversation.objects.filter(owner=owner_id, pk__in=parts.values("conversation")))
    if chats:
        parts.only("pk").delete()
    for chat in chats:
        request_summary(chat)


def _filter_with_ancestors(part: SummaryPart) -> QuerySet[SummaryPart]:
    """Return `part` and the parts that it was condensed into."""
    if part.outdated:
        return SummaryPart.objects.filter(pk=part.pk)
    return SummaryPart.objects.filter(
        conversation=part.conversation_id,
        outdated=False,
        first_position__lte=part.first_position,
        last_position__gte=part.last_position,
    )


def _lock_part(part: SummaryPart) -> SummaryPart:
    lock_account(part.owner_id)
    return refresh_or_raise(part, "This part is gone, because one of its messages changed.")


def copy_to_fork(
    original: Conversation, fork: Conversation, pairs: Sequence[tuple[Message, Message]], **kwargs: object
) -> None:
    positions = [message.position for message, _ in pairs]
    copies: dict[int | None, SummaryPart] = {}
    # A parent has a higher id than its children, so it is copied first.
    for part in original.summary_parts.filter(last_position__lte=positions[-1]).order_by("-pk"):
        first_index = bisect_left(positions, part.first_position)
        last_index = bisect_right(positions, part.last_position) - 1
        if first_index <= last_index:
            copies[part.pk] = part_copy = copy.copy(part)
            part_copy.pk, part_copy.conversation, part_copy.parent = None, fork, copies.get(part.parent_id)
            part_copy.first_position = pairs[first_index][1].position
            part_copy.last_position = pairs[last_index][1].position
            part_copy.enters_at = bisect_left(positions, part.enters_at)
            part_copy.save()
