from django.db.models import F, Max, Min, QuerySet

from conversations.models import Conversation
from memoryproject.accounts.models import User
from memoryproject.accounts.registry import (
    ReferenceMapping,
    RestoreContext,
    reference_mappings,
    register_exported_model,
)

from .audit import BLANKED_FIELDS, ProfileUpdate
from .models import Change, Item, MessageAnalysisState, Profile


def skip_if_profile_exists(ids: RestoreContext, profiles: list[Profile]) -> list[Profile]:
    return [] if Profile.objects.filter(owner=ids.owner).exists() else profiles


def remap_changes(ids: RestoreContext, changes: list[Change]) -> list[Change]:
    for change in changes:
        if change.trigger == Change.Trigger.CHAT and change.trigger_id.isdecimal():
            change.trigger_id = str(ids.map_id(Conversation, int(change.trigger_id)))
        if change.item_id is None and (change.before or change.after):
            vars(change).update(BLANKED_FIELDS)
    # An item from an earlier import is not updated, so its newer changes never happened in this account.
    return [change for change in changes if change.item_id is None or ids.is_new(Item, change.item_id)]


def append_history(owner: User, changes: QuerySet) -> None:
    """Renumber the imported `changes` to follow the account's own, since restoring goes by update number."""
    if (first_number := changes.aggregate(number=Min("update"))["number"]) is None:
        return
    history = Change.objects.for_user(owner)
    last_own_number = history.exclude(pk__in=changes).aggregate(number=Max("update"))["number"]
    if last_own_number is not None:
        changes.update(update=F("update") + (last_own_number + 1 - first_number))
    profile, _ = Profile.objects.get_or_create(owner=owner)
    profile.total_updates = max(profile.total_updates, history.aggregate(number=Max("update"))["number"])
    profile.save(update_fields=["total_updates"])
    _remove_conflicting_items(owner, set(changes.values_list("item", flat=True)))


def _remove_conflicting_items(owner: User, imported_ids: set[int]) -> None:
    """Remove each imported item whose slot, such as the name, is in use. It can be restored from the history."""
    update = ProfileUpdate(owner.pk, Change.Trigger.SYSTEM)
    items = update.list_items()
    own_slots = {item.slot for item in items if item.pk not in imported_ids}
    for item in items:
        if item.pk in imported_ids and item.slot in own_slots:
            update.remove_item(item, " that was imported, since the profile already had one")


def erase_items(owner: User, items: QuerySet) -> None:
    Change.objects.filter(item__in=items).update(**BLANKED_FIELDS)
    items.delete()


register_exported_model(
    Profile, "profile.profile", before_restore=skip_if_profile_exists, undo=lambda owner, profiles: None
)
register_exported_model(Item, "profile.item", title="profile items", undo=erase_items)
register_exported_model(Item.sources.through, "profile.item_sources", path="item__owner", required_by="item")
register_exported_model(
    Item.context_sources.through, "profile.item_context_sources", path="item__owner", required_by="item"
)
register_exported_model(
    Change, "profile.change", title="changes to the profile", before_restore=remap_changes, after_restore=append_history
)
register_exported_model(MessageAnalysisState, "profile.reading", title="messages read for the profile")
reference_mappings["profile"] = ReferenceMapping(Item, scale=Item.REVISION_MODULUS)
