"""Loads the posting lists of words from the term index.

The term index returns postings in no useful order, so a scan of it is never cut short. In a large index, the newest
passages are scanned first. A word that is common among them gets its postings from there. Other words are read whole.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from memoryproject.core.bulk import format_array_literal
from memoryproject.search.ranking.pool import compute_idf
from memoryproject.search.ranking.postings import POSTING_DTYPE, Postings
from memoryproject.search.text.terms import Word, hash_term

from .reader import IndexReader

# An index up to this size occupies few pages, so its posting lists are read completely.
SMALL_INDEX_SIZE = 2_000
# The postings that one lookup is expected to read at most, which are shared among at least MIN_WORD_COUNT words.
POSTING_BUDGET, MIN_WORD_COUNT = 5_000, 5
# The newest passages that are scanned, for each square root of the index's size. This balances the two costs.
RECENT_SCAN_FACTOR = 5
MIN_RECENT_POSTINGS = 5  # Of a common word.
MAX_PAIRED_WORDS = 4

_RECORD = "int8send(id) || timestamptz_send(created_at) || int4send(cardinality(terms))"
# Each row is the passages that have both of two words. A single word is paired with itself.
_POSTINGS = f"""
    SELECT (
        SELECT string_agg({_RECORD}, '') FROM (
            SELECT * FROM (
                SELECT id, created_at, terms FROM recall_passage
                WHERE terms && first_word::int[] AND terms && second_word::int[] AND {{terms_hint}}
                    AND search_index_id + 0 = %(index_id)s::bigint AND {{in_scope}}
                OFFSET 0
            ) matching ORDER BY created_at DESC, id DESC LIMIT {SMALL_INDEX_SIZE}
        ) posting
    ) FROM unnest(%(first_words)s::text[], %(second_words)s::text[]) pair (first_word, second_word)
"""
_RECENT_PASSAGES = f"""
    SELECT string_agg({_RECORD}, ''), string_agg(substr(array_send(terms), 21), '') FROM (
        SELECT id, created_at, terms FROM recall_passage WHERE search_index_id = %(index_id)s::bigint AND {{in_scope}}
        ORDER BY created_at DESC LIMIT %(limit)s::int
    ) recent
"""

type Keys = list[int]  # The term keys of one word.


def load_postings(reader: IndexReader, words: list[Word]) -> dict[Word, Postings]:
    if not words:
        return {}
    word_keys = build_word_keys(reader, words)
    if reader.size <= SMALL_INDEX_SIZE:
        lists = _read_lists(reader, [(keys, keys) for keys in word_keys])
        frequencies = np.array([len(records) for records in lists])
    else:
        lists, frequencies = _sample_lists(reader, word_keys)
    idfs = compute_idf(frequencies, reader.size) * (frequencies > 0)
    return {word: Postings(records.tobytes(), idf) for word, records, idf in zip(words, lists, idfs, strict=True)}


def _sample_lists(reader: IndexReader, word_keys: list[Keys]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each word's postings, which always include its newest, and its estimated passage count."""
    scan_size = int(RECENT_SCAN_FACTOR * reader.size**0.5)
    recent_records, has_word = _scan_recent_passages(reader, word_keys, scan_size)
    max_list_size = POSTING_BUDGET / max(len(word_keys), MIN_WORD_COUNT)
    min_common_count = max(MIN_RECENT_POSTINGS, max_list_size * scan_size / reader.size)
    recent_counts = has_word.sum(axis=1)
    is_common = recent_counts >= min_common_count

    # Two common words may be rare together, and then their passages of any age are read too.
    common_indexes = [index for index in recent_counts.argsort(kind="stable").tolist() if is_common[index]]
    pairs = [(index, index) for index in range(len(word_keys)) if not is_common[index]]
    pairs += [
        (first, second)
        for first, second in combinations(common_indexes[:MAX_PAIRED_WORDS], 2)
        if (has_word[first] & has_word[second]).sum() < min_common_count
    ]
    lists = [recent_records[row] for row in has_word]
    pair_lists = _read_lists(reader, [(word_keys[first], word_keys[second]) for first, second in pairs])
    for pair, records in zip(pairs, pair_lists, strict=True):
        for index in set(pair):
            lists[index] = _merge_records(lists[index], records) if is_common[index] else records
    list_sizes = [len(records) for records in lists]
    return lists, np.where(is_common, recent_counts * reader.size / scan_size, list_sizes)


def _scan_recent_passages(reader: IndexReader, word_keys: list[Keys], limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the records of the `limit` newest passages, and for each word whether each of them contains it."""
    [(packed_records, packed_terms)] = reader.fetch_rows(_RECENT_PASSAGES, limit=limit)
    records, terms = np.frombuffer(packed_records or b"", POSTING_DTYPE), unpack_term_keys(packed_terms or b"")
    is_used = np.isin(terms, [key for keys in word_keys for key in keys])
    terms, record_indexes = terms[is_used], np.arange(len(records)).repeat(records["term_count"])[is_used]
    has_word = np.zeros((len(word_keys), len(records)), bool)
    for row, keys in zip(has_word, word_keys, strict=True):
        for key in keys:
            row[record_indexes[terms == key]] = True
    return records, has_word


def _read_lists(reader: IndexReader, pairs: Sequence[tuple[Keys, Keys]]) -> list[np.ndarray]:
    if not pairs:
        return []
    literals = [[f'"{format_array_literal(keys)}"' for keys in pair] for pair in pairs]
    first_words, second_words = map(format_array_literal, zip(*literals, strict=True))
    rows = reader.fetch_rows(_POSTINGS, first_words=first_words, second_words=second_words)
    return [np.frombuffer(packed or b"", POSTING_DTYPE) for (packed,) in rows]


def _merge_records(records: np.ndarray, other_records: np.ndarray) -> np.ndarray:
    new_records = other_records[~np.isin(other_records["id"], records["id"])]
    return np.concatenate([records, new_records], dtype=POSTING_DTYPE)


def unpack_term_keys(packed_terms: bytes) -> np.ndarray:
    # In Postgres's binary array format, each element follows its length.
    return np.frombuffer(packed_terms, ">i4")[1::2].astype(np.int32)


def build_word_keys(reader: IndexReader, words: Iterable[Word]) -> list[Keys]:
    return [[hash_term(reader.index_id, term) for term in word] for word in words]
