"""All writes to profile items, each with its audit row."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from conversations.provenance.keys import SourceKind
from conversations.provenance.removals import Reach, Removal
from conversations.provenance.withdrawals import withdraw_dependents
from memoryproject.core.errors import ApplicationError
from memoryproject.search.disclosure import RemovedText

from .models import Change, Item, Profile
from .rendering import count_item_tokens

Kind = Item.Kind
_NOUNS: dict[str, str] = {
    Kind.TEXT: "the free text",
    Kind.NAME: "the name",
    Kind.ROLE: "the role",
    Kind.PREFERENCE: "a preference",
    Kind.PATTERN: "a pattern",
    Kind.CONTEXT: "a piece of context",
    Kind.INTEREST: "an interest",
}
# Clients send "never" as the last second of the year 9999, which overflows in time zones east of UTC.
MAX_EXPIRY = datetime(9999, 12, 30, tzinfo=UTC)
BLANKED_FIELDS = {"before": None, "after": None, "blanked": True}


@dataclass
class ProfileUpdate:
    """Changes that are made together, in a transaction that holds the account's lock."""

    owner_id: int
    trigger: str
    trigger_id: str = ""
    by_user: bool = False
    number: int = 0  # 0 until something has changed.
    changed_ids: set[int] = field(default_factory=set)

    def list_items(self) -> list[Item]:
        return list(Item.objects.filter(owner=self.owner_id).filter_current())

    def save_item(self, item: Item, reason: str = "", **fields: Any) -> None:
        before = item.get_state()
        retained = "" if fields.get("removed") else fields.get("value", item.value)
        if before and self.by_user and retained != item.value:
            withdraw_dependents(self.owner_id, [build_item_removal(item, retained)])
        for name, value in ({"removed": False} | fields).items():
            setattr(item, name, value)
        item.expires_at = item.expires_at and min(item.expires_at, MAX_EXPIRY)
        if item.pk and item.get_state() == before:
            return
        item.owner_id, item.revision, item.updated_at = self.owner_id, item.revision + 1, timezone.now()
        item.save()
        self.changed_ids.add(item.pk)
        verb, kind = ("Changed", Change.Type.MODIFICATION) if before else ("Added", Change.Type.ADDITION)
        if item.removed:
            verb, kind = "Removed", Change.Type.REMOVAL
        summary = f"{verb} {_NOUNS[item.kind]}{reason}"
        self._record_change(summary, kind, item=item, before=before, after=item.get_state())

    def remove_item(self, item: Item, reason: str = "") -> None:
        """Mark `item` as removed. It can be restored from the history."""
        self.save_item(item, reason, removed=True)

    def erase_item(self, item: Item, reason: str = "") -> None:
        """Delete `item` and blank its text in the history."""
        item.changes.update(**BLANKED_FIELDS)
        if not item.removed:
            self._record_change(f"Forgot {_NOUNS[item.kind]}{reason}", Change.Type.REMOVAL, blanked=True)
        item.delete()

    def _record_change(self, summary: str, kind: str, **fields: Any) -> None:
        if not self.number:
            self.number = Profile.objects.get_or_create(owner_id=self.owner_id)[0].total_updates + 1
            Profile.objects.filter(pk=self.owner_id).update(total_updates=F("total_updates") + 1)
        if self.by_user:
            kind = Change.Type.MANUAL
        elif self.number == 1 and kind == Change.Type.ADDITION:
            kind = Change.Type.INITIAL
        fields |= {"trigger": self.trigger, "trigger_id": self.trigger_id}
        Change.objects.create(owner_id=self.owner_id, update=self.number, summary=summary, type=kind, **fields)

    def enforce_token_limit(self) -> None:
        """Remove the oldest learned items until the profile fits. Raise if the user-written items alone do not."""
        if not self.number:
            return
        items = self.list_items()
        check_size([item for item in items if item.written])
        learned = sorted(
            (item for item in items if not item.written),
            key=lambda item: (item.pk in self.changed_ids, item.kind in Item.SINGLE, item.updated_at),
        )
        for item in learned:
            # A correction and a newly learned item may fill the profile up to the hard limit.
            uses_hard_limit = self.by_user or item.pk in self.changed_ids or item.kind in Item.SINGLE
            if count_item_tokens(items) > (settings.PROFILE_MAX_TOKENS if uses_hard_limit else settings.PROFILE_TOKENS):
                items.remove(item)
                self.remove_item(item, " to make room")


def build_item_removal(item: Item, retained: str = "") -> Removal:
    text = RemovedText(item.value, retained, is_memory=True)
    return Removal(text, Reach({SourceKind.PROFILE_ITEM.build_key(item.pk)}))


def check_size(items: Collection[Item]) -> None:
    if (tokens := count_item_tokens(items)) > settings.PROFILE_MAX_TOKENS:
        raise ApplicationError(
            f"The profile would take {tokens:,} tokens, and the limit is {settings.PROFILE_MAX_TOKENS}. "
            "Shorten it, or keep the details as facts.",
            code="profile_too_long",
        )
