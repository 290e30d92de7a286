"""Selects seed passages by vector, and loads the pool of seeds and their neighbours for ranking."""

from collections.abc import Sequence

import numpy as np

from memoryproject.core.bulk import format_array_literal
from memoryproject.search.ranking.pool import CANDIDATE_DTYPE, Pool, build_pool
from memoryproject.search.ranking.postings import NEWEST_SEED_COUNT, Postings, compute_word_weights
from memoryproject.search.ranking.query import REPORTING_DELAY, Query
from memoryproject.search.text.terms import build_speaker_term, hash_term
from memoryproject.search.vectors import SCALE, build_hamming_sql, build_vector_parameters

from .postings import SMALL_INDEX_SIZE, build_word_keys, unpack_term_keys
from .reader import IndexReader

_DISTANCES = f"""
    SELECT passage_id, created_at, group_number, position, traits, {build_hamming_sql("%(signs)s")} AS distance
    FROM recall_vector WHERE search_index_id = %(index_id)s::bigint AND embedder = %(embedder)s::int AND {{signs_hint}}
"""
_IN_PERIOD = "created_at >= %(after)s::timestamptz AND created_at < %(before)s::timestamptz"
# The shortlist's newest passages are added, because many older ones that say nearly the same would crowd them out.
_build_rerank_sql = """(
    WITH shortlist AS MATERIALIZED (
        SELECT passage_id, created_at FROM scanned WHERE {}
        ORDER BY distance, created_at DESC LIMIT %(shortlist_size)s::int
    ) (
        SELECT passage_id FROM shortlist ORDER BY (
            SELECT "values" <#> %(values)s::halfvec FROM recall_vector v
            WHERE v.passage_id = shortlist.passage_id AND embedder + 0 = %(embedder)s::int
        ), created_at DESC LIMIT %(limit)s::int
    ) UNION ALL (SELECT passage_id FROM shortlist ORDER BY created_at DESC LIMIT %(newest_count)s::int)
)""".format
# Sorting a row costs as much as reading it, so a sample sets a distance threshold that filters rows before the sort.
# One scan serves the whole index and the period, and only the rows that it keeps are checked against the scope.
_NEAREST = f"""
    WITH scanned AS MATERIALIZED (
        SELECT passage_id, created_at, distance FROM (
            SELECT * FROM ({_DISTANCES}) stored WHERE {_IN_PERIOD} OR distance <= coalesce((
                SELECT distance FROM ({_DISTANCES} AND {{in_scope}} LIMIT %(sample_size)s::int) sample
                ORDER BY 1 OFFSET %(min_size)s::int LIMIT 1
            ), 'Infinity') OFFSET 0
        ) near WHERE {{in_scope}}
    ) {_build_rerank_sql("true")} UNION ALL {_build_rerank_sql(_IN_PERIOD)}
"""
_POOL = f"""
    WITH seed AS (
        SELECT p.*, number FROM unnest(%(seed_ids)s::bigint[]) WITH ORDINALITY seeds (seed_id, number), LATERAL (
            SELECT coalesce(-page_id, conversation_id) AS thread, position, start, ctid AS row_id
            FROM recall_passage WHERE id = seed_id OFFSET 0
        ) p
    ), selected AS (
        SELECT thread, position, start, row_id FROM seed UNION
        SELECT neighbour.* FROM seed, LATERAL (
            SELECT conversation_id, position, start, ctid FROM recall_passage
            WHERE conversation_id = seed.thread AND start = 0 AND page_id IS NULL
                AND position BETWEEN seed.position - 2 AND seed.position + 2
            OFFSET 0
        ) neighbour WHERE number <= %(expanded_count)s::int
        ORDER BY thread, position, start
    )
    SELECT
        string_agg(
            int8send(id) || int8send(thread) || timestamptz_send(created_at) || int4send(position) || int4send(start)
            || int4send(passage_count) || int4send(traits) || int4send(cardinality(terms))
            || int4send(coalesce(length(tokens) / 4, 0)) || float8send(coalesce(cosine, 'NaN')), ''
        ),
        string_agg(substr(array_send(terms), 21), ''),
        string_agg(tokens, ''),
        string_agg(packed_vector, '')
    FROM (
        SELECT * FROM selected
        CROSS JOIN LATERAL (
            SELECT id, created_at, passage_count, traits, terms FROM recall_passage
            WHERE ctid = row_id AND {{in_scope}} OFFSET 0
        ) p
        LEFT JOIN LATERAL (
            SELECT tokens, inner_product("values", %(values)s::halfvec) / {SCALE**2} AS cosine,
                substr(halfvec_send("values"), 5) AS packed_vector
            FROM recall_vector WHERE passage_id = p.id AND embedder + 0 = %(embedder)s::int OFFSET 0
        ) v ON true
        ORDER BY thread, position, start
    ) candidate
"""


def select_semantic_seeds(reader: IndexReader, query: Query, max_count: int) -> list[int]:
    """Return the ids of the `max_count` nearest passages, and of as many again within the query's period."""
    if not max_count or query.vector is None:
        return []
    min_size = 3 * max_count
    parameters = build_vector_parameters(query.vector) | {
        "limit": max_count,
        "shortlist_size": min_size + reader.size // 250,
        "newest_count": NEWEST_SEED_COUNT if reader.size > SMALL_INDEX_SIZE else 0,
        "after": query.period and query.period.start,
        "before": query.period and query.period.end + REPORTING_DELAY,
    }
    rows = reader.fetch_rows(_NEAREST, **parameters, min_size=min_size, sample_size=reader.size // 25)
    return [pk for (pk,) in rows]


def load_pool(
    reader: IndexReader, seeds: Sequence[int], expanded_count: int, query: Query, postings: Sequence[Postings]
) -> Pool | None:
    """Load the `seeds`, and the start of each message within two positions of the first `expanded_count`."""
    parameters = build_vector_parameters(query.vector)
    [(packed_rows, packed_terms, packed_tokens, packed_vectors)] = reader.fetch_rows(
        _POOL, **parameters, seed_ids=format_array_literal(seeds), expanded_count=expanded_count
    )
    if packed_rows is None:
        return None
    return build_pool(
        query,
        rows=np.frombuffer(packed_rows, CANDIDATE_DTYPE).astype(CANDIDATE_DTYPE.newbyteorder("=")),
        term_keys=unpack_term_keys(packed_terms),
        token_ids=np.frombuffer(packed_tokens or b"", "<i4"),
        vector_values=np.frombuffer(packed_vectors or b"", ">f2"),
        word_keys=build_word_keys(reader, query.words),
        speaker_keys=[hash_term(reader.index_id, build_speaker_term(word)) for word in query.words],
        word_weights=compute_word_weights(query, postings),
    )
