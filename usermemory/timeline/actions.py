"""Scheduling, invalidating and forgetting digests."""

from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from conversations.actions.messages import forget_messages
from conversations.changes import Change, MessagesChanged
from conversations.models import Conversation, Message
from conversations.provenance.keys import SourceKind
from conversations.provenance.removals import Reach, Removal
from conversations.provenance.withdrawals import withdraw_dependents
from memoryproject.accounts.models import lock_account
from memoryproject.llm.routing import resolve_model
from memoryproject.search.disclosure import RemovedText
from usermemory.learning.models import Job
from usermemory.learning.scheduling import insert_jobs

from . import segments
from .entries import resolve_entries
from .models import Digest, DigestQuerySet
from .worker import MAX_INPUT_TOKENS

# Typical sizes, for cost estimates.
MESSAGE_TOKENS, INSTRUCTION_TOKENS, OUTPUT_TOKENS = 150, 300, 120
WITHOUT_TEXT = {"text": "", "written_at": None, "revision": F("revision") + 1}


def schedule_digests(owner_id: int, digests: Iterable[Digest], requested: bool = False) -> None:
    """Create or postpone a job for each of `digests`. It is due once the chat is idle, or now if `requested`."""
    due_at = timezone.now() + timedelta(minutes=0 if requested else settings.DIGEST_IDLE_MINUTES)
    fields = {"owner_id": owner_id, "kind": Job.Kind.DIGEST, "due_at": due_at, "requested": requested}
    jobs = [Job(conversation_id=digest.conversation_id, turn=digest.pk, **fields) for digest in digests]
    insert_jobs(
        jobs,
        update_conflicts=True,
        update_fields=["due_at"],
        unique_fields=["conversation", "kind", "turn"],
    )


def filter_unwritten(owner_id: int, messages: QuerySet[Message]) -> DigestQuerySet:
    """Return the digests of `messages` that the `fast` model has yet to write. A small model writes none."""
    if not resolve_model("fast").writes_facts:
        return Digest.objects.none()
    digests = segments.filter_covering(owner_id, messages).filter_usable().filter(conversation__remembers=True)
    return digests.exclude_copies().filter(text="")


def estimate_digest_tokens(owner_id: int, messages: QuerySet[Message]) -> tuple[int, int]:
    """Return the approximate input and output tokens of `queue_history_digests`."""
    message_counts = filter_unwritten(owner_id, messages).values_list(F("last_position") - F("first_position") + 1)
    input_tokens = [min(count * MESSAGE_TOKENS, MAX_INPUT_TOKENS) + INSTRUCTION_TOKENS for (count,) in message_counts]
    return sum(input_tokens), len(input_tokens) * OUTPUT_TOKENS


def queue_history_digests(owner_id: int, messages: QuerySet[Message]) -> None:
    """Enqueue the digests of stored history, newest first. The caller holds the account's lock."""
    digests = filter_unwritten(owner_id, messages).order_by("-started_at").only("conversation")
    schedule_digests(owner_id, digests, requested=True)


def invalidate_digests(event: MessagesChanged) -> None:
    """Remove the text of each digest that covers one of `event.messages`, and have it rewritten from the rest."""
    digests = list(segments.filter_covering(event.owner_id, event.messages))
    if not digests:
        return
    rows = segments.filter_by_ids([digest.pk for digest in digests])
    rows.update(**WITHOUT_TEXT)
    # Choosing another version of a reply says nothing against the chat's title.
    is_removed = Q(role=Message.Role.USER) | Q(hidden=True) | Q(current__edited=True)
    removed_messages = event.messages.filter(is_removed) if event.change == Change.CHANGED else event.messages
    segments.hide_untraced_titles(Conversation.objects.filter(pk__in=removed_messages.values("conversation")))
    if event.change == Change.DELETED:
        segments.shrink_segments(digests, event.messages)
    segments.update_has_sources(rows)
    if settings.MEMORY_ENABLED and (written_ids := [digest.pk for digest in digests if digest.text]):
        schedule_digests(event.owner_id, segments.filter_by_ids(written_ids).filter_usable())


@transaction.atomic
def forget_digest(owner_id: int, ref: int) -> None:
    """Forget the digest of `ref` and its fork copies, and withdraw the replies that reveal it.

    If `ref` showed turns, those messages are forgotten too. Its other messages can still be recalled.
    """
    lock_account(owner_id)
    digests = Digest.objects.filter(owner=owner_id)
    if not (entry := resolve_entries(digests, [ref]).get(ref)):
        return
    copies = list(digests.filter(Q(pk=entry.digest.pk) | Q(origin=entry.digest.origin, origin__isnull=False)))
    segments.filter_by_ids([digest.pk for digest in copies]).update(forgotten=True, **WITHOUT_TEXT)
    digests.filter(conversation__in=[digest.conversation_id for digest in copies]).update(hides_title=True)
    reach = Reach({SourceKind.DIGEST.build_key(digest.pk) for digest in copies})
    texts = {entry.title, *(digest.text for digest in copies)} - {""}
    withdraw_dependents(owner_id, [Removal(RemovedText(text), reach) for text in sorted(texts)])
    if not entry.text:
        forget_messages(owner_id, Message.objects.filter(pk__in=[turn.message_id for turn in entry.turns]))
