from memoryproject.accounts.models import User

from .index.sql import build_partition_condition, fetch_rows
from .models import IndexJob

# One statement, so that a message that moves between stages is not missed by both counts.
_COUNTS = """
    WITH search_index AS (
        SELECT id FROM recall_searchindex WHERE owner_id = %(owner)s::bigint AND kind = 'messages' AND {}
    )
    SELECT
        (SELECT count(*) FROM recall_passage WHERE search_index_id = (TABLE search_index) AND start = 0)
            + count(*) FILTER (WHERE passage_id IS NULL),
        count(DISTINCT message_id)
    FROM recall_indexjob WHERE search_index_id = (TABLE search_index)
"""


def count_indexed_messages(owner: User, partition_id: int | None = None) -> dict[str, int]:
    """Return how many messages the partition's recall holds, and how many of those are not yet fully indexed."""
    statement = _COUNTS.format(build_partition_condition(partition_id))
    [(message_count, pending_count)] = fetch_rows(
        statement, {"owner": owner.pk, "partition": partition_id}, prepare=False
    )
    return {"messages": message_count, "pending": pending_count}


def count_pending_messages(owner: User) -> int:
    """Return how many messages are not yet fully indexed, in all partitions."""
    jobs = IndexJob.objects.for_user(owner).filter(message__isnull=False)
    return jobs.values("message").distinct().count()
