import hashlib
import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ml_dtypes
import numpy as np
import psutil
from safetensors.numpy import save

HIDDEN_SIZE, HEAD_COUNT, KEY_HEAD_COUNT = 64, 4, 2


@contextmanager
def reserve_closed_port():
    """Yield the address of a bound port that refuses connections, to simulate a missing network."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


@contextmanager
def suspend_process(process):
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


def list_descendants(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def filter_running(processes):
    running_processes = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running_processes.append(process)
    return running_processes


def build_tensors():
    generator = np.random.default_rng(0)
    shapes = {
        "model.embed_tokens.weight": (8, HIDDEN_SIZE),
        "model.layers.0.self_attn.q_proj.weight": (HIDDEN_SIZE, HIDDEN_SIZE),
        "model.layers.0.self_attn.k_proj.weight": (HIDDEN_SIZE // HEAD_COUNT * KEY_HEAD_COUNT, HIDDEN_SIZE),
        "model.layers.0.mlp.down_proj.weight": (HIDDEN_SIZE, 40),
        "model.norm.weight": (HIDDEN_SIZE,),
    }
    return {name: generator.normal(size=shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()}


def build_checkpoint(**config_overrides):
    """Return the files of a minimal checkpoint with the SmolLM2 architecture, by name."""
    config = {
        "model_type": "llama",
        "hidden_size": HIDDEN_SIZE,
        "intermediate_size": 40,
        "num_hidden_layers": 1,
        "num_attention_heads": HEAD_COUNT,
        "num_key_value_heads": KEY_HEAD_COUNT,
        "max_position_embeddings": 128,
        "rms_norm_eps": 1e-5,
        "rope_theta": 5000,
        "vocab_size": 8,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    tokenizer = {
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
        "model": {"vocab": {"aĠ": 3, "a": 1, "Ġ": 2}, "merges": [["a", "Ġ"]]},
    }
    documents = {
        "config.json": config | config_overrides,
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"chat_template": "{{ messages }}"},
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"model.safetensors": save(build_tensors())}


class MockHub(ThreadingHTTPServer):
    """Serves `files` as the Hugging Face repository some/model."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.downloads = []
        self.corrupt = lambda content: content
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class MockHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        if self.path == "/api/models/some/model":
            return self.send_body(200, b'{"id": "some/model"}')
        if self.path.startswith("/api/models/some/model/tree/"):
            return self.send_body(200, json.dumps([build_tree_entry(*file) for file in hub.files.items()]).encode())
        name = self.path.removeprefix("/some/model/resolve/main/")
        if name not in hub.files:
            return self.send_body(404, b"")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        hub.downloads.append((name, start))
        content = hub.files[name][start:]
        return self.send_body(
            206 if start else 200, content if is_metadata_file(name) else hub.corrupt(content), len(content)
        )

    def send_body(self, status, body, content_length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(content_length or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def is_metadata_file(name):
    return name.endswith(".json")


def build_tree_entry(name, content):
    lfs_pointer = {"size": len(content), "oid": hashlib.sha256(content).hexdigest(), "pointerSize": 1}
    return {
        "type": "file",
        "path": name,
        "size": len(content),
        "oid": "0",
        "lfs": None if is_metadata_file(name) else lfs_pointer,
    }
