from characters.models import Character
from conversations.models import Message
from conversations.projects.portability import derive_partitions
from memoryproject.accounts.registry import (
    ReferenceMapping,
    RestoreContext,
    reference_mappings,
    register_exported_model,
)

from .index import INDEX_FIELDS, index_facts
from .models import Fact, TurnMessage


def index_imported_facts(ids: RestoreContext, facts: list[Fact]) -> list[Fact]:
    index_facts(facts, embed=False)
    return facts


register_exported_model(
    Fact,
    "facts.fact",
    omit=[*INDEX_FIELDS, "signs", "partition"],
    after_restore=derive_partitions,
    ids={"witnesses": Character},
    before_restore=index_imported_facts,
)
register_exported_model(Fact.sources.through, "facts.fact_sources", path="fact__owner", required_by="fact")
register_exported_model(
    Fact.context_sources.through, "facts.fact_context_sources", path="fact__owner", required_by="fact"
)
register_exported_model(TurnMessage, "facts.turnmessage", title="messages read for facts", ids={"turn": Message})
reference_mappings["facts"] = ReferenceMapping(Fact, scale=Fact.REVISION_MODULUS)
