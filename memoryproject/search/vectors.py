"""The storage format of embeddings, and the SQL of the two-stage vector search that messages and facts share.

Stage one shortlists rows by the Hamming distance of their `signs` column, which a covering index holds. Stage two
computes the cosine of the shortlisted rows only.
"""

from typing import Any

import numpy as np

from . import embedder

# Integers are fast to serialize and parse, and a halfvec holds them exactly up to 2,048.
SCALE = 1000


def scale_vector(vector: np.ndarray) -> list[int]:
    """Convert a unit `vector` to the integers that a halfvec column stores."""
    return (vector * SCALE).round().astype(int).tolist()


def format_signs(vector: np.ndarray) -> str:
    """Return the signs of `vector` as a varbit literal."""
    return "x" + np.packbits(vector > 0).tobytes().hex()


def build_vector_parameters(vector: np.ndarray | None) -> dict[str, Any]:
    """Return the SQL parameters of a query vector. All are NULL if `vector` is None, so that no embedding matches."""
    if vector is None:
        return {"embedder": None, "values": None, "signs": None}
    return {"embedder": embedder.get_embedder_key(), "values": str(scale_vector(vector)), "signs": format_signs(vector)}


def build_hamming_sql(query_signs: str) -> str:
    return f'signs::"bit" <~> {query_signs}::varbit::"bit"'
