"""Converts a SmolLM2 checkpoint to an 8-bit GGUF file, one tensor at a time and without PyTorch."""

import json
import math
import os
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (registers bfloat16, the weights' dtype, with numpy)
import numpy as np
from gguf import GGMLQuantizationType as QuantizationType
from safetensors import safe_open

from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.progress import Progress, ProgressCallback

METADATA_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
# llama.cpp identifies a pre-tokenizer by name only. This sequence is the one that it calls "smollm".
SMOLLM_PRETOKENIZERS = ["Digits", "ByteLevel"]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    chat_template: str


def read_checkpoint(directory: Path, name: str) -> Checkpoint:
    """Read the checkpoint's metadata files. Raise `StartupError` if its architecture would convert incorrectly."""
    file_contents = {path.name: path.read_text("utf-8") for path in directory.iterdir() if path.name in METADATA_FILES}
    config, tokenizer, tokenizer_config = (json.loads(file_contents.get(file, "{}")) for file in METADATA_FILES[:3])
    # Newer checkpoints nest rope_theta under rope_parameters.
    config |= config.get("rope_parameters") or {}
    pretokenizers = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    has_default_rope = not config.get("rope_scaling") and config.get("rope_type", "default") == "default"
    has_plain_weights = not any(config.get(key) for key in ["attention_bias", "mlp_bias", "quantization_config"])
    is_plain_llama = config.get("model_type") == "llama" and has_default_rope and has_plain_weights
    if not is_plain_llama or pretokenizers != SMOLLM_PRETOKENIZERS:
        raise StartupError(
            f"{name} has no GGUF file, and only models built like SmolLM2 can be converted here. "
            f"Set LOCAL_MODEL to a GGUF repository (often {name}-GGUF) or file."
        )
    template = file_contents.get("chat_template.jinja") or tokenizer_config.get("chat_template")
    if not isinstance(template, str):
        raise StartupError(f"{name} has no chat template, so it cannot chat. Set LOCAL_MODEL to its Instruct model.")
    return Checkpoint(name, config, tokenizer, template)


def write_gguf(
    checkpoint: Checkpoint, weight_paths: list[Path], output_path: Path, on_progress: ProgressCallback
) -> None:
    tensor_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, checkpoint.config["num_hidden_layers"])
    with ExitStack() as stack:
        writer = stack.enter_context(closing(gguf.GGUFWriter(output_path, arch="llama")))
        _write_hyperparameters(writer, checkpoint)
        _write_vocabulary(writer, checkpoint)
        planned_tensors = []
        for path in weight_paths:
            shard = stack.enter_context(safe_open(path, framework="numpy"))
            for key in shard.offset_keys():
                name = tensor_names.get_name(key, try_suffixes=[".weight"])
                if name is None:
                    raise StartupError(f"Cannot convert the tensor {key} of {checkpoint.name}. Use a GGUF file.")
                shape = shard.get_slice(key).get_shape()
                quantization = _choose_quantization(shape)
                byte_shape = gguf.quant_shape_to_byte_shape(shape, quantization)
                byte_count = math.prod(byte_shape)
                writer.add_tensor_info(name, byte_shape, np.dtype(np.uint8), byte_count, raw_dtype=quantization)
                planned_tensors.append((shard, key, name, quantization, byte_count))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        total_bytes = sum(byte_count for *_, byte_count in planned_tensors)
        progress = Progress(f"Converting {checkpoint.name}", total_bytes, on_progress)
        written_bytes = 0
        for shard, key, name, quantization, byte_count in planned_tensors:
            values = _permute_rope_rows(name, shard.get_tensor(key), checkpoint.config).astype(np.float32)
            writer.write_tensor_data(gguf.quantize(values, quantization))
            written_bytes += byte_count
            progress.update_bytes(written_bytes)
    with output_path.open("rb") as file:
        # The caller marks the file complete next, so it must be durable first.
        os.fsync(file.fileno())


def _choose_quantization(shape: list[int]) -> QuantizationType:
    # Norm vectors are small and sensitive to rounding. Q8_0 packs each row in blocks of 32.
    return QuantizationType.Q8_0 if len(shape) == 2 and shape[1] % 32 == 0 else QuantizationType.F32


def _get_head_size(config: dict[str, Any]) -> int:
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def _permute_rope_rows(name: str, values: np.ndarray, config: dict[str, Any]) -> np.ndarray:
    """Reorder query and key rows: the checkpoint's RoPE pairs i with i + head_size/2, llama.cpp's adjacent rows."""
    if not name.endswith((".attn_q.weight", ".attn_k.weight")):
        return values
    head_size = _get_head_size(config)
    head_index, row_index = np.divmod(np.arange(len(values)), head_size)
    return values[head_index * head_size + row_index // 2 + row_index % 2 * (head_size // 2)]


def _write_hyperparameters(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config, keys = checkpoint.config, gguf.Keys
    writer.add_name(checkpoint.name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    sizes = {
        keys.LLM.CONTEXT_LENGTH: config["max_position_embeddings"],
        keys.LLM.BLOCK_COUNT: config["num_hidden_layers"],
        keys.LLM.EMBEDDING_LENGTH: config["hidden_size"],
        keys.LLM.FEED_FORWARD_LENGTH: config["intermediate_size"],
        keys.Attention.HEAD_COUNT: config["num_attention_heads"],
        keys.Attention.HEAD_COUNT_KV: config.get("num_key_value_heads") or config["num_attention_heads"],
        keys.Attention.KEY_LENGTH: _get_head_size(config),
        keys.Attention.VALUE_LENGTH: _get_head_size(config),
        keys.Rope.DIMENSION_COUNT: _get_head_size(config),
    }
    for key, size in sizes.items():
        writer.add_uint32(key.format(arch="llama"), size)
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _write_vocabulary(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    bpe_model = checkpoint.tokenizer["model"]
    # A checkpoint may have more embedding rows than tokens.
    entries = [(f"[PAD{token_id}]", gguf.TokenType.UNUSED) for token_id in range(checkpoint.config["vocab_size"])]
    for text, token_id in bpe_model["vocab"].items():
        entries[token_id] = text, gguf.TokenType.NORMAL
    for added_token in checkpoint.tokenizer["added_tokens"]:
        token_type = gguf.TokenType.CONTROL if added_token["special"] else gguf.TokenType.USER_DEFINED
        entries[added_token["id"]] = added_token["content"], token_type
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _ in entries])
    writer.add_token_types([token_type for _, token_type in entries])
    writer.add_token_merges([" ".join(pair) if isinstance(pair, list) else pair for pair in bpe_model["merges"]])
    writer.add_bos_token_id(checkpoint.config["bos_token_id"])
    writer.add_eos_token_id(int(np.ravel(checkpoint.config["eos_token_id"])[0]))
    # The chat template emits all special tokens itself.
    writer.add_add_bos_token(False)
    writer.add_chat_template(checkpoint.chat_template)
