"""The owner's actions on the profile."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import slugify

from conversations.provenance.dependencies import backfill_dependencies
from conversations.provenance.keys import SourceKind
from conversations.provenance.withdrawals import withdraw_dependents
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.search.disclosure import DisclosureDetector, RemovedText
from usermemory.learning.forgetting import ForgottenMemory, forget_memory
from usermemory.learning.models import Job

from .audit import BLANKED_FIELDS, ProfileUpdate, build_item_removal, check_size
from .document import parse_document, render_memory_content
from .models import Change, Item, MessageAnalysisState, Profile

Source = Item.sources.through


def _begin_user_update(owner_id: int, trigger: str, trigger_id: str = "") -> ProfileUpdate:
    lock_account(owner_id)
    return ProfileUpdate(owner_id, trigger, trigger_id, by_user=True)


@transaction.atomic
def replace_fields(owner: User, document: Mapping[str, Any], trigger: str) -> None:
    """Replace the fields in `document`. An unchanged item is not written, so a learned item keeps its sources."""
    update = _begin_user_update(owner.pk, trigger)
    items, items_by_kind = update.list_items(), parse_document(document)
    if document.get("memory_content") == render_memory_content(items):
        del items_by_kind[Item.Kind.TEXT]
    new_items = [item for kind_items in items_by_kind.values() for item in kind_items]
    check_size(new_items)
    old_items = {item.slot: item for item in items if item.kind in items_by_kind}
    for slot, new_item in _index_by_slot(new_items).items():
        item = old_items.pop(slot, Item())
        is_unchanged = (item.key, item.value, item.data) == (new_item.key, new_item.value, new_item.data)
        if not is_unchanged or (item.expires_at != new_item.expires_at and (item.written or new_item.expires_at)):
            update.save_item(item, **{name: getattr(new_item, name) for name in Item.STATE})
    for item in old_items.values():
        update.remove_item(item)
    update.enforce_token_limit()


def _index_by_slot(items: Iterable[Item]) -> dict[tuple[str, str], Item]:
    slots: dict[tuple[str, str], Item] = {}
    for item in items:
        if slots.setdefault(item.slot, item).value.casefold() != item.value.casefold():
            raise ApplicationError(
                f"The {item.kind} key “{item.key}” is given twice. Give each value a key of its own.",
                code="duplicate_profile_item",
            )
    return slots


@transaction.atomic
def write_item(owner: User, trigger: str, item: Item | None = None, **fields: Any) -> Item:
    """Update `item`, or create one if it is None. A new item replaces the one in its slot, such as the name."""
    update = _begin_user_update(owner.pk, trigger)
    draft = Item(**({name: getattr(_refresh_item(item), name) for name in Item.STATE} if item else {}) | fields)
    other_items = [other for other in update.list_items() if other != item]
    # A key that was generated from the old value would retain its words.
    has_generated_key = item and "_" in item.key and draft.key == item.key == generate_key(item, other_items)
    if draft.kind in Item.KEYED and (has_generated_key or not draft.key):
        draft.key = generate_key(draft, other_items)
    conflicting_item = next((other for other in other_items if other.slot == draft.slot), None)
    if item and conflicting_item:
        raise ConflictError(
            "The profile already has such an item. Edit that one instead.", code="duplicate_profile_item"
        )
    item = item or conflicting_item or Item()
    if draft.value != item.value:
        draft.data, draft.verbatim = None, False
    draft.written = True
    update.save_item(item, **{name: getattr(draft, name) for name in Item.STATE})
    update.enforce_token_limit()
    return item


def generate_key(item: Item, other_items: Iterable[Item]) -> str:
    """Return a key from the first words of `item`, with a numeric suffix if one of `other_items` has that key."""
    stem = "_".join(slugify(item.value, allow_unicode=True).split("-")[:5])[:90] or "note"
    used_slots = {other.slot for other in other_items if other.value.casefold() != item.value.casefold()}
    keys = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(key for key in keys if (item.kind, key.casefold()) not in used_slots)


@transaction.atomic
def forget_item(item: Item, trigger: str) -> None:
    """Erase `item` and its history, forget its source messages, and withdraw the replies that reveal it."""
    update = _begin_user_update(item.owner_id, trigger)
    _refresh_item(item)
    # Removed rows with the same text exist if the item was removed and added again.
    earlier = Item.objects.filter(owner=item.owner_id, removed=True, kind=item.kind, value__iexact=item.value)
    duplicates = [item, *earlier.exclude(pk=item.pk)]
    memory = ForgottenMemory(
        item.owner_id,
        texts=[item.value],
        keys=[SourceKind.PROFILE_ITEM.build_key(duplicate.pk) for duplicate in duplicates],
        version_ids=list(Source.objects.filter(item__in=duplicates).values_list("version", flat=True)),
    )
    # Old replies' dependencies are resolved through these rows.
    backfill_dependencies(item.owner_id)
    for duplicate in duplicates:
        update.erase_item(duplicate)
    forget_memory(memory)


def erase_revealing_items(owner_id: int, items: QuerySet[Item], removed: Sequence[RemovedText]) -> None:
    """Erase those of the learned `items` that reveal `removed`, and blank the earlier states that do."""
    detector = DisclosureDetector(embedding_budget=0)

    def is_revealing(state: Mapping[str, Any] | None) -> bool:
        if not state:
            return False
        # Facts mention the user's name incidentally, so forgetting one must not erase the name.
        if state["kind"] == Item.Kind.NAME:
            return any(detector.is_restated(f"name: {state['value']}", text) for text in removed)
        content = f"{state['key'].replace('_', ' ')} {state['value']}"
        return any(detector.find_spans(content, text) or detector.is_restated(content, text) for text in removed)

    update = ProfileUpdate(owner_id, Change.Trigger.SYSTEM)
    for item in items.filter(owner=owner_id).distinct():
        if not item.written and is_revealing(vars(item)):
            update.erase_item(item, " that repeated something forgotten or corrected")
        else:
            revealing = [row.pk for row in item.changes.all() if is_revealing(row.before) or is_revealing(row.after)]
            item.changes.filter(pk__in=revealing).exclude(after__written=True).update(**BLANKED_FIELDS)


@transaction.atomic
def restore_profile(change: Change, trigger: str) -> None:
    """Restore the profile to its state after the update of `change`, except for items forgotten since."""
    update = _begin_user_update(change.owner_id, trigger, str(change.pk))
    later_changes = Change.objects.filter(owner=change.owner_id, update__gt=change.update, item__isnull=False)
    for first_change in later_changes.order_by("item", "pk").distinct("item").select_related("item"):
        assert first_change.item
        if first_change.before:
            state = first_change.before | {"expires_at": _renew_expiry(first_change.before)}
            update.save_item(first_change.item, " by restoring", **state)
        elif not first_change.blanked:
            update.remove_item(first_change.item, " by restoring")
    # An item with a blanked history is unchanged, and is removed if a restored item has its slot.
    slots = {item.slot: item for item in sorted(update.list_items(), key=lambda item: item.updated_at)}
    for item in update.list_items():
        if slots[item.slot] != item:
            update.remove_item(item, " by restoring")
    update.enforce_token_limit()


def _renew_expiry(state: Mapping[str, Any]) -> datetime | None:
    expiry = state["expires_at"] and datetime.fromisoformat(state["expires_at"])
    return compute_context_expiry() if expiry and expiry <= timezone.now() else expiry


def compute_context_expiry(since: datetime | None = None) -> datetime:
    return (since or timezone.now()) + timedelta(days=settings.PROFILE_CONTEXT_DAYS)


@transaction.atomic
def clear_profile(owner: User, trigger: str) -> None:
    """Erase the profile and its history, leaving one audit row that records the erasure."""
    lock_account(owner.pk)
    withdraw_dependents(owner.pk, [build_item_removal(item) for item in Item.objects.for_user(owner)])
    Change.objects.for_user(owner).delete()
    Item.objects.for_user(owner).delete()
    MessageAnalysisState.objects.for_user(owner).delete()
    Job.objects.for_user(owner).filter(kind=Job.Kind.PROFILE).delete()
    reset_fields = {"total_updates": 0, "last_analysis_at": None, "cleared_at": timezone.now()}
    Profile.objects.update_or_create(owner=owner, defaults=reset_fields)
    Change.objects.create(
        owner=owner, update=0, summary="Erased the profile", type=Change.Type.REMOVAL, trigger=trigger
    )


def remove_expired_items(**kwargs: object) -> None:
    expired = Item.objects.filter(removed=False, expires_at__lte=timezone.now())
    for owner_id in set(expired.values_list("owner", flat=True)[:200]):
        with transaction.atomic():
            lock_account(owner_id)
            update = ProfileUpdate(owner_id, Change.Trigger.SYSTEM)
            for item in expired.filter(owner=owner_id):
                update.remove_item(item, " that had expired")


def _refresh_item(item: Item) -> Item:
    return refresh_or_raise(item, "This item is gone: it was forgotten, or its message changed.")
