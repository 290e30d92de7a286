"""Tiny embedders with random weights, and float implementations of them to compare the converted models with."""

import json
import math

import numpy as np
from safetensors.numpy import save_file

WIDTH, HEAD_COUNT, WINDOW_RADIUS = 32, 2, 2
VOCABULARY = ["[UNK]", "[CLS]", "[SEP]", "my", "cat", "is", "called", "biscuit", "and", "sleeps", "all", "day"]
BERT_ATTENTION = [*(f"attention.self.{part}" for part in ("query", "key", "value")), "attention.output.dense"]
ROPE_THETAS = [50, 3]


def write_model(directory, config, shapes):
    random = np.random.default_rng(0)
    weights = {
        name: random.normal("norm.weight" in name.lower(), 0.2, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    save_file(weights, directory / "model.safetensors")
    config |= {"layer_norm_eps": 1e-12, "hidden_size": WIDTH, "num_attention_heads": HEAD_COUNT}
    (directory / "config.json").write_text(json.dumps(config))
    vocabulary = {token: index for index, token in enumerate(VOCABULARY)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "unk_token": "[UNK]", "vocab": vocabulary},
    }
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    return weights


def write_bert(directory):
    shapes = {f"embeddings.{name}_embeddings.weight": (256, WIDTH) for name in ("word", "position", "token_type")}
    linear_names = [*BERT_ATTENTION, "intermediate.dense", "output.dense"]
    layers = {f"encoder.layer.0.{name}": (WIDTH, WIDTH) for name in linear_names}
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        layers[f"{name}.LayerNorm"] = (WIDTH,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": (WIDTH,)}
    return write_model(directory, {"model_type": "bert", "hidden_act": "gelu", "num_hidden_layers": 1}, shapes)


def write_modernbert(directory):
    shapes = {"embeddings.tok_embeddings": (256, WIDTH), "embeddings.norm": (WIDTH,), "final_norm": (WIDTH,)}
    for number in range(3):
        for name, factor in {"attn.Wqkv": 3, "attn.Wo": 1, "mlp.Wi": 2, "mlp.Wo": 1}.items():
            shapes[f"layers.{number}.{name}"] = (factor * WIDTH, WIDTH)
        shapes |= {f"layers.{number}.{name}_norm": (WIDTH,) for name in ("attn", "mlp")}
    config = {
        "model_type": "modernbert",
        "hidden_activation": "silu",
        "classifier_pooling": "cls",
        "num_hidden_layers": 3,
        "global_attn_every_n_layers": 2,
        "local_attention": 2 * WINDOW_RADIUS,
        "global_rope_theta": ROPE_THETAS[0],
        "local_rope_theta": ROPE_THETAS[1],
    }
    return write_model(directory, config, {f"{name}.weight": shape for name, shape in shapes.items()})


def apply_norm(weights, x, name):
    x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
    return x * weights[f"{name}.weight"] + weights.get(f"{name}.bias", 0)


def apply_linear(weights, x, name):
    return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)


def split_heads(x):
    return x.reshape(len(x), HEAD_COUNT, -1).swapaxes(0, 1)


def apply_attention(query, key, value, mask=1):
    scores = np.exp(query @ key.swapaxes(1, 2) / (WIDTH / HEAD_COUNT) ** 0.5) * mask
    return (scores / scores.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(-1, WIDTH)


def apply_rotation(x, theta):
    real, imaginary = np.split(x, 2, axis=-1)
    angles = np.outer(range(x.shape[1]), theta ** -np.linspace(0, 1, real.shape[-1], endpoint=False))
    rotated = (real + 1j * imaginary) * np.exp(1j * angles)
    return np.concatenate([rotated.real, rotated.imag], axis=-1)


def run_bert(weights, ids):
    word, position, token_type = (
        weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
    )
    layer = "encoder.layer.0"
    x = apply_norm(weights, word[ids] + position[: len(ids)] + token_type[0], "embeddings.LayerNorm")
    parts = (split_heads(apply_linear(weights, x, f"{layer}.{name}")) for name in BERT_ATTENTION[:3])
    x += apply_linear(weights, apply_attention(*parts), f"{layer}.attention.output.dense")
    x = apply_norm(weights, x, f"{layer}.attention.output.LayerNorm")
    inner = apply_linear(weights, x, f"{layer}.intermediate.dense")
    inner *= (1 + np.vectorize(math.erf)(inner / 2**0.5)) / 2
    x += apply_linear(weights, inner, f"{layer}.output.dense")
    return apply_norm(weights, x, f"{layer}.output.LayerNorm").mean(axis=0)


def run_modernbert(weights, ids):
    x = apply_norm(weights, weights["embeddings.tok_embeddings.weight"][ids], "embeddings.norm")
    distances = abs(np.subtract.outer(range(len(ids)), range(len(ids))))
    for number in range(3):
        layer, theta = f"layers.{number}", ROPE_THETAS[number % 2]
        normalized = apply_norm(weights, x, f"{layer}.attn_norm") if number else x
        query, key, value = map(split_heads, np.split(apply_linear(weights, normalized, f"{layer}.attn.Wqkv"), 3, -1))
        mask = distances <= WINDOW_RADIUS if number % 2 else 1
        attended = apply_attention(apply_rotation(query, theta), apply_rotation(key, theta), value, mask)
        x = x + apply_linear(weights, attended, f"{layer}.attn.Wo")
        inner = apply_linear(weights, apply_norm(weights, x, f"{layer}.mlp_norm"), f"{layer}.mlp.Wi")
        gate, value = np.split(inner, 2, -1)
        x = x + apply_linear(weights, gate / (1 + np.exp(-gate)) * value, f"{layer}.mlp.Wo")
    return apply_norm(weights, x, "final_norm")[0]
