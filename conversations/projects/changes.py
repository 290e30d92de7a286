"""The event for a move between partitions. `settings.PARTITION_CHANGE_HANDLERS` lists its handlers in order."""

from dataclasses import dataclass

from django.conf import settings
from django.db.models import Model, QuerySet
from django.utils.module_loading import import_string

from memoryproject.core.bulk import build_id_subquery

from ..models import Conversation, Message


@dataclass(frozen=True)
class PartitionChanged:
    """Published under the account's lock, once every moved `ProjectRow` has its new partition."""

    owner_id: int
    old_partition_id: int | None
    new_partition_id: int | None
    row_ids: dict[type[Model], list[int]]  # By model, for each subclass of `ProjectRow`.

    def filter_moved[Row: Model](self, model: type[Row]) -> QuerySet[Row]:
        return model._default_manager.filter(pk__in=build_id_subquery(self.row_ids[model]))

    @property
    def messages(self) -> QuerySet[Message]:
        return Message.objects.filter(conversation__in=build_id_subquery(self.row_ids[Conversation]))


def publish_partition_change(event: PartitionChanged) -> None:
    for handler_path in settings.PARTITION_CHANGE_HANDLERS:
        import_string(handler_path)(event)
