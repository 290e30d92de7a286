"""Opens an index for one search transaction, and compiles the search's scope to SQL conditions."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Q, QuerySet
from psycopg.types.numeric import Int4

from memoryproject.core.bulk import format_array_literal
from memoryproject.search.text.traits import Trait

from ..models import VisibilityGroup
from .sql import build_partition_condition, fetch_rows

# An index condition on groups has a cost per group, so it is used only for a scope this narrow.
MAX_NARROW_SHARE, MAX_TERM_INDEX_GROUPS = 0.7, 100
# Statistics lag behind an import, so search plans are fixed by these settings, by "+ 0" and by OFFSET 0.
_OPEN_INDEX = """
    SELECT id, size, (SELECT created_at FROM recall_passage WHERE search_index_id = i.id ORDER BY 1 DESC LIMIT 1),
        set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true),
        set_config('enable_mergejoin', 'off', true), set_config('enable_hashjoin', 'off', true),
        set_config('enable_memoize', 'off', true), set_config('jit', 'off', true),
        set_config('max_parallel_workers_per_gather', '0', true)
    FROM recall_searchindex i WHERE owner_id = %(owner)s::bigint AND kind = %(kind)s AND {} AND size > 0
"""
_AGGREGATE_GROUPS = """
    SELECT string_agg(int4send(number), ''), sum(size), array_agg(number) FILTER (WHERE conversation_id = %s::bigint)
    FROM ({}) visibility_group (number, size, conversation_id)
"""


class SearchScope(NamedTuple):
    """The passages that may be returned or may affect the ranking. The default is all of the partition's."""

    groups: QuerySet[VisibilityGroup] | None = None
    by_user: bool | None = None
    after: datetime | None = None
    before: datetime | None = None
    cutoff: tuple[int, int] | None = None  # (conversation id, position): that chat's `groups` end before it.
    partition_id: int | None = None

    def filter_groups(self, condition: Q) -> SearchScope:
        groups = VisibilityGroup.objects.all() if self.groups is None else self.groups
        return self._replace(groups=groups.filter(condition))


@dataclass
class IndexReader:
    """Runs statements against one index, restricted to a scope."""

    index_id: int
    size: int  # The passage count of the groups in scope.
    latest: datetime | None
    in_scope: str = "true"  # A condition on the columns that Passage and Vector share.
    # Redundant conditions in the form that the database indexes on signs and on terms can use.
    signs_hint: str = "true"
    terms_hint: str = "true"
    parameters: dict[str, Any] = field(default_factory=dict)

    def add_condition(self, condition: str, **parameters: Any) -> None:
        self.in_scope += f" AND {condition}"
        self.parameters |= parameters

    def fetch_rows(self, template: str, **parameters: Any) -> list[tuple[Any, ...]]:
        """Run `template`, which contains `{in_scope}` and optionally `{signs_hint}` or `{terms_hint}`."""
        statement = template.format(in_scope=self.in_scope, signs_hint=self.signs_hint, terms_hint=self.terms_hint)
        return fetch_rows(statement, {"index_id": self.index_id, **self.parameters, **parameters})


def open_index(owner_id: int, kind: str, scope: SearchScope) -> IndexReader | None:
    """Return None if there is nothing to search. Call it in a transaction."""
    statement = _OPEN_INDEX.format(build_partition_condition(scope.partition_id))
    if not (rows := fetch_rows(statement, {"owner": owner_id, "kind": str(kind), "partition": scope.partition_id})):
        return None
    reader = IndexReader(*rows[0][:3])
    if scope.by_user is not None:
        reader.add_condition(f"traits & {Trait.BY_USER.value} {'<>' if scope.by_user else '='} 0")
    if scope.after:
        reader.add_condition("created_at >= %(scope_after)s::timestamptz", scope_after=scope.after)
    if scope.before:
        reader.add_condition("created_at < %(scope_before)s::timestamptz", scope_before=scope.before)
    if scope.groups is not None:
        _restrict_to_groups(reader, scope.groups, *scope.cutoff or (None, 0))
    return reader if reader.size else None


def _restrict_to_groups(
    reader: IndexReader, groups: QuerySet[VisibilityGroup], cutoff_conversation_id: int | None, cutoff_position: int
) -> None:
    rows = groups.filter(search_index=reader.index_id).values_list("number", "size", "conversation")
    (subquery, parameters), total_size = rows.query.sql_with_params(), reader.size
    # The ORM marks array items as 32-bit integers even for a bigint array, which fails with server-side binding.
    parameters = tuple(int(value) if isinstance(value, Int4) else value for value in parameters)
    statement = _AGGREGATE_GROUPS.format(subquery)
    [(packed_numbers, reader.size, cutoff_groups)] = fetch_rows(statement, [cutoff_conversation_id, *parameters])
    if not packed_numbers:
        return
    # A bitmap, because an array would be scanned for every row. Its last bit is unset and covers all higher numbers.
    numbers = np.frombuffer(packed_numbers, ">i4")
    bits = np.zeros(numbers.max() + 2, bool)
    bits[numbers] = True
    reader.add_condition(
        "get_bit(%(bitmap)b::bytea, least(group_number, %(last_bit)s::int)) = 1",
        bitmap=np.packbits(bits, bitorder="little").tobytes(),
        last_bit=len(bits) - 1,
    )
    if reader.size < MAX_NARROW_SHARE * total_size:
        reader.parameters["groups"] = format_array_literal(numbers.tolist())
        reader.signs_hint = "group_number = ANY(%(groups)s::int[])"
        if len(numbers) <= MAX_TERM_INDEX_GROUPS:
            reader.terms_hint = "ARRAY[group_number] && %(groups)s::int[]"
    if cutoff_groups:
        condition = "(group_number <> ALL(%(cutoff_groups)s::int[]) OR position < %(cutoff)s::int)"
        reader.add_condition(condition, cutoff_groups=format_array_literal(cutoff_groups), cutoff=cutoff_position)
