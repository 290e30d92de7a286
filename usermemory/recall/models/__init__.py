from .documents import Document, Page
from .index import IndexJob, Passage, SearchIndex, Vector, VisibilityGroup

__all__ = ["Document", "IndexJob", "Page", "Passage", "SearchIndex", "Vector", "VisibilityGroup"]
