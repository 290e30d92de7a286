"""mem0 on one data set, in its own process and with no language model. Runs in mem0's environment.

It uses its default store, a local Qdrant, with BM25. On pgvector its keyword search would require every query word.
Arguments: the set's file and the directory of the embedder. Prints each history's timings and results as JSON.
"""

import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

os.environ["MEM0_TELEMETRY"] = "False"
RESULT_LIMIT = 20


class OnnxEmbedder:
    """Gives the same vectors as the product's embedder, on all cores."""

    def __init__(self, directory: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)
        self.session = onnxruntime.InferenceSession(directory / "model.onnx")
        self.input_names = [model_input.name for model_input in self.session.get_inputs()]
        self.center = np.load(directory / "center.npy") if (directory / "center.npy").exists() else 0

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        ids = np.array([self.tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [output] = self.session.run(None, {name: inputs[name] for name in self.input_names})[0]
        pooled = np.atleast_2d(output).mean(axis=0)
        centered = pooled / np.linalg.norm(pooled) - self.center
        return (centered / np.linalg.norm(centered)).tolist()

    def embed_batch(self, texts: list[str], memory_action: str | None = None) -> list[list[float]]:
        return [*map(self.embed, texts)]


def load_bm25(directory: Path) -> Any:
    """fastembed's BM25 model is only a list of stop words, so spaCy's list saves a download."""
    from fastembed import SparseTextEmbedding
    from spacy.lang.en.stop_words import STOP_WORDS

    (directory / "english.txt").write_text("\n".join(STOP_WORDS))
    return SparseTextEmbedding("Qdrant/bm25", specific_model_path=str(directory))


def run_history(history: dict[str, Any], directory: Path, embedder: OnnxEmbedder) -> dict[str, Any]:
    from mem0 import Memory

    name = f"peer_{uuid4().hex}"
    # mem0 requires these clients. Neither is called: the embedder is replaced, and inference is off.
    unused_client = {"provider": "openai", "config": {"api_key": "none"}}
    collection = {"path": str(directory / name), "embedding_model_dims": len(embedder.embed("a"))}
    store = {"provider": "qdrant", "config": collection}
    memory = Memory.from_config(
        {"llm": unused_client, "embedder": unused_client, "vector_store": store, "history_db_path": ":memory:"}
    )
    memory.embedding_model = embedder
    # mem0 has no option for this, and searches without BM25 if its own download fails. Its version is pinned.
    memory.vector_store._bm25_encoder = load_bm25(directory)
    # The first search loads spaCy's model, which must not count as indexing time.
    memory.search("Load the models", filters={"user_id": name})

    keys, start_time = {}, time.perf_counter()
    for messages in history["conversations"]:
        mem0_messages = [
            {"role": m["role"], "content": f"{m['name']}: {m['content']}" if m.get("name") else m["content"]}
            for m in messages
        ]
        rows = memory.add(mem0_messages, user_id=name, infer=False)["results"]
        keys |= {row["id"]: message["key"] for row, message in zip(rows, messages, strict=True)}
    result: dict[str, Any] = {"index_seconds": time.perf_counter() - start_time, "found": [], "seconds": []}
    for question in history["questions"]:
        start_time = time.perf_counter()
        rows = memory.search(question["text"], top_k=RESULT_LIMIT, filters={"user_id": name})["results"]
        result["seconds"].append(time.perf_counter() - start_time)
        result["found"].append([keys[row["id"]] for row in rows])
    return result


if __name__ == "__main__":
    set_path, model_directory = map(Path, sys.argv[1:])
    model, histories = OnnxEmbedder(model_directory), json.loads(set_path.read_bytes())
    with TemporaryDirectory() as store_directory:
        print(json.dumps([run_history(history, Path(store_directory), model) for history in histories]))
