"""Indexing and searching facts by embedding and by terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import Q

from memoryproject.core.bulk import format_array_literal
from memoryproject.search import embedder
from memoryproject.search.text.terms import count_words, extract_terms, extract_words, hash_term
from memoryproject.search.vectors import build_hamming_sql, build_vector_parameters, scale_vector
from usermemory.learning.context import STOP_TERMS

from .models import Fact, FactQuerySet

INDEX_FIELDS = ["terms", "embedding", "embedder"]
MAX_CUE_CHARACTERS = 2_000

# This delays the reply, so one index scan shortlists by Hamming distance, and only those rows are read.
# The term index omits isolated projects, whose postings would slow each other's searches.
_DEFERRED_FIELDS = ("embedding", "signs", "quote")
_COLUMNS = ", ".join(f'"{field.column}"' for field in Fact._meta.fields if field.name not in _DEFERRED_FIELDS)
_build_top_sql = """
    (SELECT * FROM {table} ORDER BY {rank} LIMIT {times} * {{by_meaning}})
    UNION (SELECT * FROM {table} WHERE shares_words ORDER BY {rank}, said_at DESC LIMIT {times} * {{by_words}})
    UNION (SELECT * FROM {table} WHERE NOT pinned ORDER BY importance DESC, said_at DESC LIMIT {{important}})
    UNION (SELECT * FROM {table} WHERE pinned ORDER BY {rank}, importance DESC, said_at DESC
        LIMIT {times} * {{pinned}})
""".format
_NEAREST_SQL = f"""
    WITH cue (keys, embedder_key, vector, cue_signs) AS MATERIALIZED (
        VALUES (%s::int[], %s::int, %s::halfvec, %s::varbit)
    ), term_hits AS MATERIALIZED (
        SELECT id FROM cue, unnest(keys) key,
            LATERAL (SELECT id FROM facts_fact WHERE terms @> ARRAY[key] AND partition_id IS NULL OFFSET 0) f
    ), known AS MATERIALIZED (
        SELECT id, origin, pinned, importance, said_at, CASE
            WHEN partition_id IS NULL THEN id IN (SELECT id FROM term_hits)
            ELSE (SELECT terms && keys FROM facts_fact, cue WHERE id = fact.id)
        END AS shares_words, CASE
            WHEN embedder = (SELECT embedder_key FROM cue) THEN {build_hamming_sql("(SELECT cue_signs FROM cue)")}
        END AS distance
        FROM ({{known}}) fact
    ), shortlist AS MATERIALIZED (
        SELECT listed.*, (
            SELECT coalesce(CASE WHEN embedder = embedder_key THEN 1 - (embedding <=> vector) END, 0)
            FROM facts_fact, cue WHERE id = listed.id
        ) AS cosine
        FROM ({_build_top_sql(table="known", rank="distance", times=5)}) listed
    )
    SELECT {_COLUMNS}, cosine, (SELECT count(DISTINCT origin) FROM known WHERE pinned) AS pinned_count FROM facts_fact
    JOIN (SELECT id, cosine FROM ({_build_top_sql(table="shortlist", rank="cosine DESC", times=1)}) best)
        selected USING (id)
"""


@dataclass(frozen=True)
class FactMatch:
    fact: Fact
    cosine: float
    word_overlap: float  # Shared words, divided by the word count of the fact or the cue, whichever is lower.
    pinned_count: int = 0  # Of all the facts that were searched, whether or not they were loaded.

    @property
    def relevance(self) -> float:
        return max(self.cosine, 0.7 * self.word_overlap)


def build_index_text(fact: Fact) -> str:
    """Return the content with its tags, which bring it nearer to a question that names only its kind."""
    return f"{fact.content} ({', '.join(fact.tags)})" if fact.tags else fact.content


def index_facts(facts: Sequence[Fact], embed: bool = True) -> None:
    """Set the `INDEX_FIELDS` fields of `facts` without saving. The periodic poll embeds those left without a vector."""
    model = embedder.load_embedder() if embed else None
    texts = [build_index_text(fact) for fact in facts]
    vectors: Sequence[np.ndarray | None] = model.embed_all(texts) if model and texts else [None] * len(texts)
    for fact, text, vector in zip(facts, texts, vectors, strict=True):
        fact.terms = hash_terms(fact.owner_id, extract_terms(text) - STOP_TERMS)
        fact.embedding = None if vector is None else scale_vector(vector)
        fact.embedder = embedder.get_embedder_key() if fact.embedding else 0


def embed_stale_facts(**kwargs: object) -> None:
    if not embedder.is_ready():
        return
    stale = Fact.objects.filter(
        Q(embedder__lt=embedder.get_embedder_key()) | Q(embedder__gt=embedder.get_embedder_key())
    )
    facts = list(stale.only("owner", "content", "tags", "revision").order_by("-pk")[:200])
    index_facts(facts)
    for fact in facts:
        fields = {name: getattr(fact, name) for name in INDEX_FIELDS}
        Fact.objects.filter(pk=fact.pk, revision=fact.revision).update(**fields)


def find_nearest_facts(
    owner_id: int,
    facts: FactQuerySet,
    cue: str,
    limit: int,
    vector: np.ndarray | None = None,
    important_count: int = 0,
    max_pinned: int = 0,
) -> list[FactMatch]:
    """Return up to `limit` of `facts` by meaning and as many by words, the most relevant first.

    `vector` is the embedding of `cue`, if it is known already. The `important_count` most important facts and the
    `max_pinned` nearest pinned facts are added whatever their subject.
    """
    cue = cue[-MAX_CUE_CHARACTERS:]
    if vector is None and cue and (model := embedder.load_embedder()):
        vector = model.embed(cue)
    cue_words = [set(hash_terms(owner_id, {*word} - STOP_TERMS)) for word in extract_words(cue)]
    columns = facts.order_by().values(
        "id", "origin", "pinned", "importance", "said_at", "embedder", "signs", "partition_id"
    )
    subquery, subquery_parameters = columns.query.sql_with_params()
    statement = _NEAREST_SQL.format(
        known=subquery,
        by_meaning=0 if vector is None else limit,
        by_words=limit,
        important=important_count,
        pinned=max_pinned,
    )
    cue_parameters = [format_array_literal(set().union(*cue_words)), *build_vector_parameters(vector).values()]
    rows: Any = Fact.objects.raw(statement, [*cue_parameters, *subquery_parameters])
    matches = {}
    for fact in rows:
        fact_terms = set(fact.terms)
        shared_count = sum(not word.isdisjoint(fact_terms) for word in cue_words)
        overlap = shared_count and shared_count / max(min(len(cue_words), count_words(fact.content)), 1)
        if fact.pinned or fact.origin not in matches:
            matches[fact.origin] = FactMatch(fact, fact.cosine, min(overlap, 1), fact.pinned_count)
    return sorted(matches.values(), key=lambda match: -match.relevance)


def hash_terms(owner_id: int, content_terms: Iterable[str]) -> list[int]:
    """Hash `content_terms` with `owner_id`, so that an index lookup matches only that account's facts."""
    return sorted(hash_term(0, term) ^ owner_id % 2**31 for term in content_terms)
