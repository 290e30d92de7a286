"""Embeds text with a small ONNX model that runs in this process."""

import logging
import re
import threading
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings

from .tokenizer import load_tokenizer

logger = logging.getLogger(__name__)

MODEL_FILE, TOKEN_VECTORS_FILE, CENTER_FILE = "model.onnx", "token_vectors.npy", "center.npy"
TOKEN_SCALE = 400  # The norm of a row of `token_vectors`.
_WORD_START = re.compile(r"""(?:^|\s)[\s"'“‘«(\[*¿¡]*""")
_load_lock = threading.Lock()


class Embedder:
    def __init__(self, directory: Path) -> None:
        # Imported here because it is large, and commands and idle processes do not need it.
        import onnxruntime

        self.tokenize = load_tokenizer(directory)
        options = onnxruntime.SessionOptions()
        # For texts this short, one thread per text is faster than several threads on one text.
        options.intra_op_num_threads = 1
        # An arena would keep its peak size, 15 MB or more in each process, and is no faster than malloc here.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(directory / MODEL_FILE, options, ["CPUExecutionProvider"])
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]
        # Each token's context-free embedding as int8. It is zero for stop words and punctuation.
        self.token_vectors = np.asarray(np.load(directory / TOKEN_VECTORS_FILE, mmap_mode="r"))
        # Some models give any two texts a cosine near 0.7. Subtracting their mean vector moves that to 0.
        self._center = np.load(directory / CENTER_FILE) if (directory / CENTER_FILE).exists() else 0

    def embed(self, text: str) -> np.ndarray:
        """Return a float32 unit vector, so that the dot product of two is their cosine."""
        return normalize_vectors(normalize_vectors(self.run_model([self.tokenize(text)])[0]) - self._center)

    def embed_all(self, texts: Sequence[str]) -> list[np.ndarray]:
        # Longest first, so that the threads finish at about the same time.
        distinct_texts = sorted(set(texts), key=len, reverse=True)
        with ThreadPoolExecutor(settings.RECALL_THREADS) as executor:
            vector_by_text = dict(zip(distinct_texts, executor.map(self.embed, distinct_texts), strict=True))
        return [vector_by_text[text] for text in texts]

    def extract_content_tokens(self, text: str) -> np.ndarray:
        """Return the distinct token ids of `text` whose row in `token_vectors` is not zero."""
        # A word gets the same tokens wherever it stands: at the start of a line, in quotes or in capitals.
        token_ids = self.tokenize(_WORD_START.sub(" ", text.lower()))
        distinct_ids = np.array([*dict.fromkeys(token_ids)], "<i4")
        return distinct_ids[self.token_vectors[distinct_ids].any(axis=1)]

    def run_model(self, rows: Sequence[Sequence[int]]) -> np.ndarray:
        """Return the pooled output for each of `rows` of token ids, which must all have the same length."""
        ids = np.array(rows, np.int64)
        inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        output = self._session.run(None, {name: inputs[name] for name in self._input_names})[0]
        return output.mean(axis=1) if output.ndim == 3 else output


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def get_embedder_key() -> int:
    """Return a hash of RECALL_EMBEDDER. Store it with each vector, and compare only vectors that share it."""
    return zlib.crc32(settings.RECALL_EMBEDDER.encode()) >> 1


def get_model_directory() -> Path:
    return _build_directory(settings.CACHE_DIR, settings.RECALL_EMBEDDER, get_embedder_key())


@cache
def _build_directory(cache_directory: Path, model_name: str, model_key: int) -> Path:
    return Path(cache_directory, "embedders", f"{Path(model_name).name}-{model_key:08x}")


def is_ready() -> bool:
    return bool(settings.RECALL_EMBEDDER) and get_model_directory().is_dir()


def load_embedder() -> Embedder | None:
    """Return the embedder, or None until `manage.py fetch_embedder` has finished. Never downloads."""
    if not is_ready():
        return None
    with _load_lock:
        return _load_from_directory(get_model_directory())


@cache
def _load_from_directory(directory: Path) -> Embedder | None:
    try:
        return Embedder(directory)
    except Exception:
        logger.exception("The embedder in %s failed to load. Delete that directory and restart.", directory)
        return None
