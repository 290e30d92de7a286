"""The embedding of a search text, cached so that all sources of one reply share it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np

from . import embedder
from .embedder import normalize_vectors
from .text.terms import extract_words
from .text.wordlists import RECALL_REQUEST_WORDS

MAX_TOKENS, MAX_CHARACTERS = 24, 400
_executor = ThreadPoolExecutor(4, "query embedding")


@dataclass
class QueryTokens:
    """The content tokens of a text."""

    ids: np.ndarray
    vectors: np.ndarray  # Two rows per token: first all context-free vectors, then each mixed with the text's vector.


@dataclass
class QueryEmbedding:
    vector: np.ndarray
    tokens: QueryTokens | None


class QueryEmbeddingCache:
    """Analyses each text once, in whichever thread asks first."""

    def __init__(self) -> None:
        self._embeddings: dict[str, QueryEmbedding] = {}
        self._locks: dict[str, threading.Lock] = {}
        self.get_words = cache(extract_words)

    def get_embedding(self, text: str) -> QueryEmbedding | None:
        """Return None if no embedder is available."""
        if not (model := embedder.load_embedder()):
            return None
        with self._locks.setdefault(text, threading.Lock()):
            if text not in self._embeddings:
                self._embeddings[text] = _embed_query(truncate_middle(text, MAX_CHARACTERS), model)
            return self._embeddings[text]

    def start_embedding(self, text: str) -> None:
        """Embed `text` in a background thread, so that the model runs while the caller waits for Postgres."""
        _executor.submit(self.get_embedding, text)


def truncate_middle[Items: (str, list)](items: Items, max_length: int) -> Items:
    """Keep both ends of `items`, because a long message states its subject first and its question last."""
    if len(items) <= max_length:
        return items
    head_length = max_length // 3
    return items[:head_length] + items[head_length - max_length :]


def _embed_query(text: str, model: embedder.Embedder) -> QueryEmbedding:
    vector, request_ids = model.embed(text), _get_request_token_ids(model)
    content_ids = [token_id for token_id in model.extract_content_tokens(text).tolist() if token_id not in request_ids]
    if not (selected_ids := truncate_middle(content_ids, MAX_TOKENS)):
        return QueryEmbedding(vector, None)
    context_free = model.token_vectors[selected_ids].astype(np.float32) / embedder.TOKEN_SCALE
    contextual = normalize_vectors(context_free + vector)
    return QueryEmbedding(vector, QueryTokens(np.array(selected_ids), np.vstack([context_free, contextual])))


@cache
def _get_request_token_ids(model: embedder.Embedder) -> set[int]:
    ids_by_word = (model.extract_content_tokens(word).tolist() for word in RECALL_REQUEST_WORDS.split())
    return {ids[0] for ids in ids_by_word if len(ids) == 1}
