"""Recording what a reply depends on, and finding the replies that depend on a source.

A reply depends on every earlier message of its chat, which needs no record, and on the sources of the memories in its
prompt, which `Version.dependencies` lists.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import batched, chain

from django.db import transaction
from django.db.models import QuerySet

from memoryproject.accounts.models import lock_account
from memoryproject.core.bulk import build_id_subquery

from ..memory import DerivedKeyFinder, get_memory_resolvers, get_memory_sources
from ..models import Version

BATCH_SIZE = 500
# With more keys in one condition, Postgres would pass over all the account's replies instead of using the GIN index.
KEY_BATCH_SIZE = 100
# With more keys than this, that one pass is quicker.
MAX_INDEXED_KEY_COUNT = 5_000


def resolve_dependencies(owner_id: int, versions: Collection[Version]) -> None:
    """Add the keys of each version's memories to its `dependencies`, without saving."""
    refs_by_source: dict[str, set[int]] = defaultdict(set)
    for version in versions:
        for source_name, ref in version.memories:
            refs_by_source[source_name].add(ref)
    keys_by_memory = {
        (source.name, ref): set(keys)
        for source in get_memory_resolvers()
        if source.name in refs_by_source
        for ref, keys in source.resolve_keys(owner_id, refs_by_source[source.name]).items()
    }
    for version in versions:
        memory_keys = (keys_by_memory.get((source_name, ref), ()) for source_name, ref in version.memories)
        version.dependencies = sorted(set(version.dependencies or ()).union(*memory_keys))


def find_derived_keys(message_ids: Collection[int]) -> list[tuple[int, int]]:
    """Return (message id, key) for the memories that were made from these messages without listing them."""
    finders = [source for source in get_memory_sources() if isinstance(source, DerivedKeyFinder)]
    return [pair for finder in finders for pair in finder.find_derived_keys(message_ids)]


def filter_unresolved() -> QuerySet[Version]:
    """Return the replies stored by release 0.1.0, or imported from its exports, which have only `memories`."""
    return Version.objects.filter(generation__isnull=False, dependencies=None, streaming_in=None).order_by()


def backfill_dependencies(owner_id: int, max_count: int | None = None) -> None:
    version_ids = filter_unresolved().filter(owner=owner_id).values_list("pk", flat=True)[:max_count]
    for batch in batched(version_ids, BATCH_SIZE, strict=False):
        with transaction.atomic():
            lock_account(owner_id)
            versions = list(Version.objects.filter(pk__in=batch).only("generation", "dependencies"))
            resolve_dependencies(owner_id, versions)
            Version.objects.bulk_update(versions, ["dependencies"])


def find_dependents(owner_id: int, keys: Collection[int]) -> dict[int, set[int]]:
    """Map the id of each version that depends on some of `keys` to those keys. Forgotten versions are left out."""
    if not keys:
        return {}
    backfill_dependencies(owner_id)
    key_set = set(keys)
    versions = Version.objects.filter(
        owner=owner_id, dependencies__len__gt=0, forgotten=False, message__forgotten=False
    )
    all_rows = versions.order_by().values_list("pk", "dependencies")
    # The batches use no cursor, which Postgres plans for a fast start, and so as a sequential scan.
    batches = batched(key_set, KEY_BATCH_SIZE, strict=False)
    indexed_rows = chain.from_iterable(all_rows.filter(dependencies__overlap=list(batch)) for batch in batches)
    rows = indexed_rows if len(key_set) <= MAX_INDEXED_KEY_COUNT else all_rows.iterator()
    return {pk: shared_keys for pk, dependencies in rows if (shared_keys := key_set.intersection(dependencies or ()))}


def add_dependencies(keys_by_version: Mapping[int, Collection[int]]) -> None:
    versions = list(Version.objects.filter(pk__in=build_id_subquery(keys_by_version)).only("dependencies"))
    for version in versions:
        version.dependencies = sorted({*(version.dependencies or ()), *keys_by_version[version.pk]})
    Version.objects.bulk_update(versions, ["dependencies"], batch_size=BATCH_SIZE)
