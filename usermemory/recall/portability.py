from django.db.models import QuerySet

from conversations.models import Version
from conversations.projects.portability import derive_partitions
from conversations.provenance.keys import PASSAGES_PER_PAGE
from memoryproject.accounts.models import User
from memoryproject.accounts.registry import (
    ReferenceMapping,
    reference_mappings,
    register_erased_model,
    register_exported_model,
)

from .index import updates
from .models import Document, IndexJob, Page, Passage, SearchIndex, Vector, VisibilityGroup
from .portable_references import MIN_PORTABLE_REF, REFS_PER_VERSION, export_document_refs, export_excerpt_refs


def index_pages(owner: User, pages: QuerySet) -> None:
    updates.add_pages(owner.pk, pages)


register_exported_model(Document, "recall.document", omit=["partition"], after_restore=derive_partitions)
register_exported_model(Page, "recall.page", title="pages of documents", after_restore=index_pages)
register_erased_model(SearchIndex, "recall.shelf", title="search indexes")
register_erased_model(
    VisibilityGroup, "recall.audience", title="groups of indexed passages", path="search_index__owner"
)
register_erased_model(Passage, "recall.passage", title="indexed passages", path="search_index__owner")
register_erased_model(Vector, "recall.vector", title="vectors of passages", path="search_index__owner")
register_erased_model(IndexJob, "recall.job", title="indexing jobs", path="search_index__owner")
reference_mappings["recall"] = ReferenceMapping(Version, REFS_PER_VERSION, MIN_PORTABLE_REF, export_excerpt_refs)
reference_mappings["documents"] = ReferenceMapping(Page, PASSAGES_PER_PAGE, MIN_PORTABLE_REF, export_document_refs)
