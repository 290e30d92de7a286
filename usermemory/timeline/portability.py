from characters.models import Character
from conversations.models import Conversation
from memoryproject.accounts.registry import (
    ReferenceMapping,
    RestoreContext,
    reference_mappings,
    register_exported_model,
)
from usermemory.facts.models import Fact

from .entries import REF_SCALE
from .models import Digest


def filter_digests_of_new_chats(ids: RestoreContext, digests: list[Digest]) -> list[Digest]:
    """Skip the digests of chats from an earlier import, whose messages may have changed in this account."""
    return [digest for digest in digests if ids.is_new(Conversation, digest.conversation_id)]


register_exported_model(
    Digest,
    "timeline.digest",
    title="digests of chats",
    ids={"witnesses": Character},
    before_restore=filter_digests_of_new_chats,
)
for source_name in ("recent_chats", "timeline"):
    reference_mappings[source_name] = ReferenceMapping(Digest, scale=Digest.REVISION_MODULUS * REF_SCALE)
for source_name in ("due_soon", "dated_facts"):
    reference_mappings[source_name] = ReferenceMapping(Fact, scale=Fact.REVISION_MODULUS)
