"""Taking versions out of memory because they reveal removed text, and putting them back."""

from collections.abc import Collection, Sequence
from itertools import batched, chain

from django.db.models import Exists, OuterRef, QuerySet

from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.jobs.dispatch import enqueue_job
from memoryproject.search.disclosure import Detection, RemovedText

from ..changes import Change, MessagesChanged, publish_change
from ..models import Message, ReviewJob, Version, Withdrawal
from .removals import Cause, Removal
from .traversal import find_disclosures


def withdraw_dependents(owner_id: int, removals: Sequence[Removal], lifted: QuerySet[Withdrawal] | None = None) -> None:
    """Withdraw every version that reveals one of `removals`, and delete the `lifted` withdrawals.

    Receivers hear of the messages whose state differs afterwards, and of those that reveal a further text.
    """
    # What these will say is not known yet. `review_reply` decides when each one ends.
    Version.objects.filter(owner=owner_id, streaming_in__isnull=False).update(withdrawn=True)
    lifted_version_ids = set() if lifted is None else set(lifted.values_list("version", flat=True))
    if lifted is not None and lifted_version_ids:
        lifted.delete()
    disclosures = find_disclosures(owner_id, removals)
    withdrawals = [build_withdrawal(pk, removal.cause, detection) for pk, removal, detection in disclosures]
    save_withdrawals(owner_id, withdrawals)
    if lifted_version_ids:
        _restore_versions(owner_id, lifted_version_ids)
    if disclosures:
        versions = Version.objects.filter(
            pk__in=build_id_subquery({disclosure.version_id for disclosure in disclosures})
        )
        removed_texts = list(dict.fromkeys(disclosure.removal.text for disclosure in disclosures))
        # A fact of a turn that is withdrawn already may reveal this text too.
        affected = versions.exclude(withdrawn=True, pk__in=build_id_subquery(lifted_version_ids))
        _set_withdrawn(owner_id, affected, True, removed_texts)


def save_withdrawals(owner_id: int, withdrawals: Sequence[Withdrawal]) -> None:
    """Insert `withdrawals`, and enqueue a review of each version that has a doubtful one among them."""
    Withdrawal.objects.bulk_create(withdrawals, batch_size=1000)
    if version_ids := {withdrawal.version_id for withdrawal in withdrawals if withdrawal.doubtful}:
        jobs = [ReviewJob(version_id=version_id) for version_id in version_ids]
        ReviewJob.objects.bulk_create(jobs, batch_size=1000, ignore_conflicts=True)
        enqueue_job("reviews", owner_id)


def lift_withdrawals(owner_id: int, withdrawals: QuerySet[Withdrawal]) -> None:
    """Delete `withdrawals`, and put back into memory each of their versions that has no other."""
    version_ids = set(withdrawals.values_list("version", flat=True))
    withdrawals.delete()
    _restore_versions(owner_id, version_ids)


def count_withdrawals(owner_id: int, removals: Sequence[Removal], excluded: QuerySet[Message]) -> int:
    """Return how many messages, besides those `excluded`, `withdraw_dependents` would take out of memory."""
    version_ids = [disclosure.version_id for disclosure in find_disclosures(owner_id, removals)]
    messages = Message.objects.filter_rememberable().filter(current__in=build_id_subquery(version_ids))
    return messages.exclude(pk__in=excluded).count()


def build_withdrawal(version_id: int, cause: Cause, detection: Detection) -> Withdrawal:
    return Withdrawal(
        version_id=version_id,
        cause_message_id=cause.message_id,
        cause_conversation_id=cause.conversation_id,
        offsets=list(chain.from_iterable(detection.spans)),
        doubtful=detection.is_doubtful,
    )


def get_cause(withdrawal: Withdrawal) -> Cause:
    return Cause(withdrawal.cause_message_id, withdrawal.cause_conversation_id)


def get_revealing_parts(withdrawal: Withdrawal, content: str) -> list[str]:
    """Return the parts of `content`, the withdrawn version's text, that reveal what was removed."""
    return [content[start:end] for start, end in batched(withdrawal.offsets, 2, strict=False)]


def _restore_versions(owner_id: int, version_ids: Collection[int]) -> None:
    has_withdrawal = Exists(Withdrawal.objects.filter(version=OuterRef("pk")))
    restored = Version.objects.filter(~has_withdrawal, pk__in=build_id_subquery(version_ids), streaming_in=None)
    _set_withdrawn(owner_id, restored.filter(withdrawn=True), False)


def _set_withdrawn(
    owner_id: int, versions: QuerySet[Version], withdrawn: bool, removed: Sequence[RemovedText] = ()
) -> None:
    """Set `withdrawn` on `versions`, and publish the messages whose current version is among them."""
    message_ids = list(versions.filter(current_of__isnull=False).values_list("message", flat=True))
    versions.update(withdrawn=withdrawn)
    if message_ids:
        change = Change.WITHDRAWN if withdrawn else Change.CHANGED
        messages = Message.objects.filter(pk__in=build_id_subquery(message_ids))
        publish_change(MessagesChanged(owner_id, change, messages, removed=removed))
