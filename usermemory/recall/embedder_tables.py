"""Computes the arrays that are stored beside an embedder's model: its vocabulary, token vectors and mean vector."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from memoryproject.search import embedder
from memoryproject.search.embedder import Embedder, normalize_vectors
from memoryproject.search.text.terms import extract_words
from memoryproject.search.tokenizer import load_library_tokenizer, write_bpe_table

# Running the model on all of a multilingual vocabulary would take minutes. Low token ids are the most frequent.
MAX_EMBEDDED_TOKENS = 12_288
BATCH_SIZE = 128
CENTERING_TEXTS_PATH = Path(__file__).with_name("centering_texts.txt")


def write_tables(
    directory: Path, word_table: np.ndarray | None, needs_center: bool, report_progress: Callable[[int], None]
) -> None:
    """`word_table` holds the model's input embeddings. Without it, the model runs on every content token."""
    texts, tokenizer = CENTERING_TEXTS_PATH.read_text(encoding="utf-8").splitlines(), load_library_tokenizer(directory)
    write_bpe_table(directory, tokenizer, texts)
    tokens = [tokenizer.decode([token_id]) for token_id in range(tokenizer.get_vocab_size())]
    np.save(directory / embedder.TOKEN_VECTORS_FILE, np.zeros(1, np.int8))
    model = Embedder(directory)
    np.save(directory / embedder.TOKEN_VECTORS_FILE, _build_token_vectors(model, tokens, word_table, report_progress))
    if needs_center:
        np.save(directory / embedder.CENTER_FILE, np.mean(model.embed_all(texts), axis=0))


def _build_token_vectors(
    model: Embedder, tokens: list[str], word_table: np.ndarray | None, report_progress: Callable[[int], None]
) -> np.ndarray:
    """Return the int8 embedding of each token as a text of its own, or zeros if it is not a content token."""
    content_ids = [token_id for token_id, token in enumerate(tokens) if _is_content(token)]
    embedded_ids = content_ids if word_table is None else content_ids[:MAX_EMBEDDED_TOKENS]
    vectors = _embed_tokens(model, embedded_ids, report_progress)
    vectors -= vectors.mean(axis=0)
    table = np.zeros((len(tokens), vectors.shape[1]), np.int8)
    table[embedded_ids] = _quantize_vectors(vectors)
    if word_table is not None and (remaining_ids := content_ids[len(embedded_ids) :]):
        # The other tokens are estimated by a linear map from the input embeddings, fitted to the embedded tokens.
        inputs = normalize_vectors(word_table[embedded_ids].astype(np.float32))
        input_mean = inputs.mean(axis=0)
        inputs -= input_mean
        projection = np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1], dtype=np.float32), inputs.T @ vectors)
        for token_ids in np.array_split(remaining_ids, 32):
            inputs = normalize_vectors(word_table[token_ids].astype(np.float32)) - input_mean
            table[token_ids] = _quantize_vectors(inputs @ projection)
    return table


def _is_content(token: str) -> bool:
    """`Embedder.extract_content_tokens` lowercases its text, so it never reads a token with capitals."""
    return token == token.lower() and bool(extract_words(token))


def _embed_tokens(model: Embedder, token_ids: list[int], report_progress: Callable[[int], None]) -> np.ndarray:
    start_id, end_id = model.tokenize("")
    batches, last_percent = [], -1
    for start in range(0, len(token_ids), BATCH_SIZE):
        rows = [[start_id, token_id, end_id] for token_id in token_ids[start : start + BATCH_SIZE]]
        batches.append(model.run_model(rows))
        if last_percent != (last_percent := 100 * start // len(token_ids)):
            report_progress(last_percent)
    return np.concatenate(batches)


def _quantize_vectors(vectors: np.ndarray) -> np.ndarray:
    return (normalize_vectors(vectors) * embedder.TOKEN_SCALE).round().clip(-127, 127)
