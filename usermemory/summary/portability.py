from characters.models import Character
from conversations.models import Conversation
from memoryproject.accounts.registry import (
    ReferenceMapping,
    RestoreContext,
    reference_mappings,
    register_exported_model,
)

from .models import SummaryPart


def filter_parts_of_new_chats(ids: RestoreContext, parts: list[SummaryPart]) -> list[SummaryPart]:
    """Skip the parts of chats from an earlier import, whose messages may have changed in this account."""
    return [part for part in parts if ids.is_new(Conversation, part.conversation_id)]


register_exported_model(
    SummaryPart,
    "summary.summarypart",
    title="parts of summaries",
    ids={"witnesses": Character},
    before_restore=filter_parts_of_new_chats,
)
reference_mappings["summary"] = ReferenceMapping(SummaryPart, scale=SummaryPart.REVISION_MODULUS)
