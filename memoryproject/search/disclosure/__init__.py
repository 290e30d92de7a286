"""Whether a reply reveals text that was removed from memory. Needs no database and no language model."""

from .detector import Detection, DisclosureDetector, RemovedText, ReplyContext

__all__ = ["Detection", "DisclosureDetector", "RemovedText", "ReplyContext"]
