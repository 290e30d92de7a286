"""Converts the safetensors of a BERT or ModernBERT embedder to an 8-bit ONNX file."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from memoryproject.search.tokenizer import MAX_TOKENS

_RUNTIME = "com.microsoft"  # The operators that ONNX Runtime adds.
# On processors without VNNI, products of larger numbers overflow.
_MAX_WEIGHT = 63
_MASKED_SCORE = -1e9


class _GraphBuilder:
    def __init__(self, weights: dict[str, np.ndarray], epsilon: float) -> None:
        self.weights, self.epsilon = weights, epsilon
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        # An empty name omits an optional input. ONNX Runtime crashes on some that are last.
        while not names[-1]:
            names.pop()
        self.nodes.append(helper.make_node(operator, names, [f"step{len(self.nodes)}"], **attributes))  # type: ignore[arg-type]
        return self.nodes[-1].output[0]

    def add_linear(self, source: str, name: str) -> str:
        return self.add_matmul(source, *self._get_weight_and_bias(name))

    def add_matmul(self, source: str, weight: np.ndarray, bias: np.ndarray | str = "") -> str:
        """Multiply in 8 bits, with one scale for each output channel of `weight` and one for all of `source`."""
        scale = np.maximum(abs(weight).max(axis=1), 1e-9) / _MAX_WEIGHT
        quantized = (weight.T / scale).round().astype(np.int8)
        return self.add_node("DynamicQuantizeMatMul", source, quantized, scale, "", bias, domain=_RUNTIME)

    def add_row_scaled_matmul(self, source: str, weight: np.ndarray) -> str:
        """Like `add_matmul`, with one scale for each token, for a `source` in which a few tokens have huge values."""
        maxima = self.add_node("ReduceMax", self.add_node("Abs", source), axes=[-1])
        scales = self.add_node("Max", maxima, np.array(1e-9, np.float32))
        scaled = self.add_node("Mul", source, self.add_node("Reciprocal", scales))
        return self.add_node("Mul", self.add_matmul(scaled, weight), scales)

    def add_norm(self, source: str, name: str) -> str:
        return self.add_node("LayerNormalization", source, *self._get_weight_and_bias(name), epsilon=self.epsilon)

    def add_residual_norm(self, residual: str, update: str, name: str) -> str:
        return self.add_norm(self.add_node("Add", residual, update), f"{name}.LayerNorm")

    def add_first_token(self, source: str) -> str:
        return self.add_node("Gather", source, np.zeros(1, np.int64), axis=1)

    def get_weight(self, name: str) -> np.ndarray:
        return self.weights[f"{name}.weight"].astype(np.float32)

    def save(self, output: str, target: Path) -> None:
        """Write the weights to a separate file, which ONNX Runtime memory-maps, so that processes share them."""
        input_info = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["rows", "tokens"])
        output_info = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        graph = helper.make_graph(self.nodes, "embedder", [input_info], [output_info], self.constants)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        weights_path = target.with_suffix(".weights")
        weights_path.unlink(missing_ok=True)
        onnx.save(model, target, save_as_external_data=True, location=weights_path.name)
        # `onnx.save` makes that file private, but the cache may be shared with other users.
        weights_path.chmod(target.stat().st_mode)

    def _get_weight_and_bias(self, name: str) -> tuple[np.ndarray, np.ndarray | str]:
        bias = self.weights.get(f"{name}.bias")
        return self.get_weight(name), "" if bias is None else bias.astype(np.float32)

    def _add_constant(self, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def is_plain_bert(config: dict) -> bool:
    architecture = config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type", "absolute")
    return architecture == ("bert", "gelu", "absolute")


def is_cls_modernbert(config: dict) -> bool:
    """Return whether `config` describes a ModernBERT with CLS pooling, SiLU gates and no biases."""
    architecture = config.get("model_type"), config.get("hidden_activation"), config.get("classifier_pooling")
    has_bias = any(config.get(f"{part}_bias") for part in ("attention", "mlp", "norm"))
    return architecture == ("modernbert", "silu", "cls") and not has_bias


def convert_to_onnx(config: dict, source: Path, target: Path) -> np.ndarray:
    """Write the model to `target`, and return its input embeddings, with one row for each token."""
    weights = {name.removeprefix("bert."): values for name, values in load_file(source).items()}
    graph = _GraphBuilder(weights, config["layer_norm_eps"])
    word_table, output = (_add_bert if is_plain_bert(config) else _add_modernbert)(graph, config)
    graph.save(output, target)
    return word_table


def _add_bert(graph: _GraphBuilder, config: dict) -> tuple[np.ndarray, str]:
    """Return the word table and the output, which has one vector for each token."""
    word_table = graph.weights["embeddings.word_embeddings.weight"].astype(np.float16)
    token_type = graph.get_weight("embeddings.token_type_embeddings")[0]
    position_table = graph.get_weight("embeddings.position_embeddings") + token_type
    tokens = graph.add_node("Cast", graph.add_node("Gather", word_table, "input_ids"), to=TensorProto.FLOAT)
    length = graph.add_node("Shape", "input_ids", start=1)
    positions = graph.add_node("Slice", position_table, np.zeros(1, np.int64), length)
    state = graph.add_residual_norm(tokens, positions, "embeddings")
    for number in range(config["num_hidden_layers"]):
        state = _add_bert_layer(graph, state, f"encoder.layer.{number}", config["num_attention_heads"])
    return word_table, state


def _add_bert_layer(graph: _GraphBuilder, state: str, name: str, head_count: int) -> str:
    parts = [graph.add_linear(state, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
    attended = graph.add_node("MultiHeadAttention", *parts, num_heads=head_count, domain=_RUNTIME)
    projected = graph.add_linear(attended, f"{name}.attention.output.dense")
    state = graph.add_residual_norm(state, projected, f"{name}.attention.output")
    intermediate = graph.add_node("Gelu", graph.add_linear(state, f"{name}.intermediate.dense"), domain=_RUNTIME)
    return graph.add_residual_norm(state, graph.add_linear(intermediate, f"{name}.output.dense"), f"{name}.output")


def _add_modernbert(graph: _GraphBuilder, config: dict) -> tuple[np.ndarray, str]:
    """Return the word table and the output, which has one vector for each text: that of its first token."""
    # The layer norm that follows cancels each row's scale, so the scales are not stored.
    chunks = np.array_split(graph.weights["embeddings.tok_embeddings.weight"], 64)
    word_table = np.concatenate([_quantize_rows(chunk.astype(np.float32)) for chunk in chunks])
    tokens = graph.add_node("Cast", graph.add_node("Gather", word_table, "input_ids"), to=TensorProto.FLOAT)
    state = graph.add_norm(tokens, "embeddings.norm")
    window_mask = _add_window_mask(graph, config["local_attention"] // 2)
    for number in range(config["num_hidden_layers"]):
        name, is_global = f"layers.{number}", number % config["global_attn_every_n_layers"] == 0
        normalized = graph.add_norm(state, f"{name}.attn_norm") if number else state
        theta, mask = (config["global_rope_theta"], "") if is_global else (config["local_rope_theta"], window_mask)
        attended = _add_rotary_attention(graph, normalized, name, config["num_attention_heads"], theta, mask)
        if number == config["num_hidden_layers"] - 1:
            state, attended = graph.add_first_token(state), graph.add_first_token(attended)
        state = graph.add_node("Add", state, graph.add_linear(attended, f"{name}.attn.Wo"))
        state = graph.add_node("Add", state, _add_gated_mlp(graph, graph.add_norm(state, f"{name}.mlp_norm"), name))
    return word_table, graph.add_node("Flatten", graph.add_norm(state, "final_norm"))


def _quantize_rows(rows: np.ndarray) -> np.ndarray:
    return (rows * (127 / np.maximum(abs(rows).max(axis=1, keepdims=True), 1e-9))).round().astype(np.int8)


def _add_window_mask(graph: _GraphBuilder, radius: int) -> str:
    """Return an attention bias that hides the tokens more than `radius` positions away."""
    positions = np.arange(MAX_TOKENS)
    mask = np.where(abs(positions[:, None] - positions) <= radius, 0, _MASKED_SCORE).astype(np.float32)
    length = graph.add_node("Shape", "input_ids", start=1)
    ends = graph.add_node("Concat", length, length, axis=0)
    return graph.add_node("Slice", mask[None, None], np.zeros(2, np.int64), ends, np.array([2, 3]))


def _add_rotary_attention(
    graph: _GraphBuilder, source: str, name: str, head_count: int, theta: float, mask: str
) -> str:
    weight = graph.get_weight(f"{name}.attn.Wqkv")
    query, key, value = (graph.add_matmul(source, part) for part in np.split(weight, 3))
    pair_count = weight.shape[1] // head_count // 2
    angles = np.outer(np.arange(MAX_TOKENS), theta ** (-np.arange(pair_count) / pair_count))
    rotation = np.zeros(1, np.int64), np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    query, key = (graph.add_node("RotaryEmbedding", part, *rotation, domain=_RUNTIME) for part in (query, key))
    return graph.add_node("MultiHeadAttention", query, key, value, "", "", mask, num_heads=head_count, domain=_RUNTIME)


def _add_gated_mlp(graph: _GraphBuilder, source: str, name: str) -> str:
    gate, value = (graph.add_matmul(source, part) for part in np.split(graph.get_weight(f"{name}.mlp.Wi"), 2))
    # QuickGelu with an alpha of 1 is SiLU.
    gated = graph.add_node("Mul", graph.add_node("QuickGelu", gate, alpha=1.0, domain=_RUNTIME), value)
    # With one scale for all tokens, Granite's cosine to its float output would be 0.97 instead of 0.998.
    return graph.add_row_scaled_matmul(gated, graph.get_weight(f"{name}.mlp.Wo"))
