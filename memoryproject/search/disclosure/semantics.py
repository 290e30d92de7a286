"""Similarity of meaning: static word vectors, which are cheap, and sentence embeddings, which have a budget."""

import numpy as np

from ..embedder import Embedder
from .analysis import Analyzer, Term
from .evidence import Evidence, Segment

_MIN_CLAUSE_LENGTH = 3  # In words.
_MAX_CLAUSE_COUNT = 3


class SemanticModel:
    def __init__(self, embedder: Embedder, analyzer: Analyzer, embedding_budget: int) -> None:
        self.remaining_budget = embedding_budget
        self._embedder, self._analyzer = embedder, analyzer
        self._word_vectors: dict[str, np.ndarray] = {}
        self._segment_vectors: dict[Evidence, np.ndarray] = {}
        self._embeddings: dict[str, np.ndarray] = {}

    def find_nearest_segment(self, terms: list[Term], evidence: Evidence) -> Segment:
        if len(evidence.segments) == 1:
            return evidence.segments[0]
        if evidence not in self._segment_vectors:
            vectors = [self._pool_vectors(list(segment.terms.values())) for segment in evidence.segments]
            self._segment_vectors[evidence] = np.array(vectors)
        return evidence.segments[int((self._segment_vectors[evidence] @ self._pool_vectors(terms)).argmax())]

    def compare_sentence(self, text: str, removed_texts: list[str], question: str) -> tuple[float, float] | None:
        """Return the highest cosine of `text` with any of `removed_texts`, and the highest residual cosine.

        A residual is the embedding of `text`, or of one of its clauses, less its projection on `question`.
        Returns None if `removed_texts` is empty or the budget is too small.
        """
        clauses = [clause for clause in text.split(", ") if len(clause.split()) >= _MIN_CLAUSE_LENGTH]
        parts = [text, *clauses[:_MAX_CLAUSE_COUNT]]
        missing_texts = {question, *parts, *removed_texts}.difference(self._embeddings)
        if not removed_texts or len(missing_texts) > self.remaining_budget:
            return None
        self.remaining_budget -= len(missing_texts)
        valid_texts = [missing_text.encode(errors="replace").decode() for missing_text in missing_texts]
        self._embeddings |= zip(missing_texts, self._embedder.embed_all(valid_texts), strict=True)
        removed_vectors = np.array([self._embeddings[removed_text] for removed_text in removed_texts])
        vectors = np.array([self._embeddings[part] for part in parts])
        question_vector = self._embeddings[question] * bool(question)
        residuals = vectors - np.outer(np.maximum(vectors @ question_vector, 0), question_vector)
        return float((removed_vectors @ vectors[0]).max()), float((residuals @ removed_vectors.T).max())

    def _pool_vectors(self, terms: list[Term]) -> np.ndarray:
        weights = np.array([self._analyzer.get_surprisal(term) - 2 for term in terms], np.float32)
        return _normalize_vector(weights @ np.array([self._get_word_vector(term) for term in terms]))

    def _get_word_vector(self, term: Term) -> np.ndarray:
        if term.word not in self._word_vectors:
            token_ids = self._embedder.extract_content_tokens("" if term.is_number else term.word)
            vector = self._embedder.token_vectors[token_ids].sum(axis=0, dtype=np.float32)
            self._word_vectors[term.word] = _normalize_vector(vector)
        return self._word_vectors[term.word]


def _normalize_vector(vector: np.ndarray) -> np.ndarray:
    return vector / (float(vector @ vector) ** 0.5 or 1.0)
