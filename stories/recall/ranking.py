"""Rank texts by BM25 and by cosine similarity, and fuse the two by rank. No threshold depends on the embedder."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from memoryproject.search import embedder
from memoryproject.search.text.terms import extract_terms, extract_words, hash_term

# (terms, vector, embedder key), as `IndexedText` stores them.
type SearchKeys = tuple[bytes, bytes, int]

SEARCH_KEY_FIELDS = ("terms", "vector", "embedder_key")
CANDIDATE_COUNT = 40
FUSION_OFFSET = 10
BM25_K1, BM25_B = 1.2, 0.5


def encode_terms(text: str) -> bytes:
    return np.array(sorted(hash_term(0, term) for term in extract_terms(text)), "<i4").tobytes()


def encode_vector(vector: np.ndarray) -> bytes:
    return vector.astype("<f2").tobytes()


def rank_texts(rows: Sequence[SearchKeys], queries: Sequence[str]) -> list[int]:
    """Return indexes into `rows`, best first: each query's best match, then each query's second best, and so on."""
    if not (rows and (queries := [query for query in queries if query.strip()])):
        return []
    rankings = []
    for score_arrays in zip(_score_by_words(rows, queries), _score_by_meaning(rows, queries), strict=True):
        fused_scores = np.zeros(len(rows))
        for scores in score_arrays:
            best = [index for index in np.argsort(-scores, kind="stable")[:CANDIDATE_COUNT] if scores[index] > 0]
            fused_scores[best] += 1 / (FUSION_OFFSET + np.arange(len(best)))
        matches = np.flatnonzero(fused_scores).tolist()
        rankings.append(sorted(((-fused_scores[index], index) for index in matches), key=lambda match: match[0]))
    rounds = (sorted(filter(None, matches), key=lambda match: match[0]) for matches in zip_longest(*rankings))
    return list(dict.fromkeys(index for _, index in chain.from_iterable(rounds)))


def _score_by_words(rows: Sequence[SearchKeys], queries: Sequence[str]) -> np.ndarray:
    lengths = np.array([len(terms) // 4 for terms, _, _ in rows])
    keys = np.frombuffer(b"".join(terms for terms, _, _ in rows), "<i4")
    order = keys.argsort()
    sorted_keys, row_indexes = keys[order], np.arange(len(rows)).repeat(lengths)[order]
    length_weights = (BM25_K1 + 1) / (1 + BM25_K1 * (1 - BM25_B + BM25_B * lengths / max(lengths.mean(), 1)))
    scores = np.zeros((len(queries), len(rows)))
    for query_scores, query in zip(scores, queries, strict=True):
        for word in extract_words(query):
            word_keys = np.array([hash_term(0, term) for term in word], "<i4")
            spans = zip(sorted_keys.searchsorted(word_keys), sorted_keys.searchsorted(word_keys, "right"), strict=True)
            matches = np.unique(np.concatenate([row_indexes[start:end] for start, end in spans]))
            query_scores[matches] += np.log(1 + (len(rows) - len(matches) + 0.5) / (len(matches) + 0.5))
    return scores * length_weights


def _score_by_meaning(rows: Sequence[SearchKeys], queries: Sequence[str]) -> np.ndarray:
    """Return 2 plus the cosine, so that each row with a comparable vector scores above 0 and every other row 0."""
    scores, current_key = np.zeros((len(queries), len(rows))), embedder.get_embedder_key()
    indexes = [index for index, (_, vector, key) in enumerate(rows) if vector and key == current_key]
    if indexes and (model := embedder.load_embedder()):
        vectors = np.frombuffer(b"".join(rows[index][1] for index in indexes), "<f2").reshape(len(indexes), -1)
        scores[:, indexes] = 2 + np.array(model.embed_all(queries)) @ vectors.astype(np.float32).T
    return scores
