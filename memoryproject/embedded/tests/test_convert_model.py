import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.starter import convert
from memoryproject.embedded.tests.support import HEAD_COUNT, HIDDEN_SIZE, build_checkpoint, build_tensors


def convert_checkpoint(directory, weights=("model.safetensors",), **config_overrides):
    for name, content in build_checkpoint(**config_overrides).items():
        (directory / name).write_bytes(content)
    checkpoint = convert.read_checkpoint(directory, "some/model")
    convert.write_gguf(checkpoint, [directory / name for name in weights], directory / "out.gguf", lambda line: None)
    return gguf.GGUFReader(directory / "out.gguf")


def read_tensors(reader):
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type).copy() for tensor in reader.tensors}


def test_weights_are_quantized_to_eight_bits(tmp_path):
    original, result = build_tensors(), read_tensors(convert_checkpoint(tmp_path))

    embedding = original["model.embed_tokens.weight"].astype(np.float32)
    assert 0 < np.abs(result["token_embd.weight"] - embedding).max() < np.abs(embedding).max() / 127
    assert (result["output_norm.weight"] == original["model.norm.weight"]).all()
    assert (result["blk.0.ffn_down.weight"] == original["model.layers.0.mlp.down_proj.weight"]).all()


@pytest.mark.parametrize("projection", ["q", "k"])
def test_rope_row_pairs_become_adjacent(tmp_path, projection):
    head_size = HIDDEN_SIZE // HEAD_COUNT
    before = build_tensors()[f"model.layers.0.self_attn.{projection}_proj.weight"].astype(np.float32)
    after = read_tensors(convert_checkpoint(tmp_path))[f"blk.0.attn_{projection}.weight"]

    for original_head, converted_head in zip(
        before.reshape(-1, head_size, HIDDEN_SIZE), after.reshape(-1, head_size, HIDDEN_SIZE), strict=True
    ):
        assert np.allclose(converted_head[0::2], original_head[: head_size // 2], atol=0.03)
        assert np.allclose(converted_head[1::2], original_head[head_size // 2 :], atol=0.03)


def test_tokens_keep_ids_and_types(tmp_path):
    fields = {name: field.contents() for name, field in convert_checkpoint(tmp_path).fields.items()}

    assert fields["tokenizer.ggml.tokens"][:5] == ["<end>", "a", "Ġ", "aĠ", "[PAD4]"]
    assert fields["tokenizer.ggml.token_type"][:5] == [3, 1, 1, 1, 5]
    assert fields["tokenizer.ggml.merges"] == ["a Ġ"]
    assert fields["tokenizer.chat_template"] == "{{ messages }}"


def test_nested_rope_parameters_are_read(tmp_path):
    reader = convert_checkpoint(tmp_path, rope_parameters={"rope_theta": 777, "rope_type": "default"})

    assert reader.fields["llama.rope.freq_base"].contents() == 777


def test_sharded_weights_are_merged(tmp_path):
    tensor_items = list(build_tensors().items())
    save_file(dict(tensor_items[:2]), tmp_path / "one")
    save_file(dict(tensor_items[2:]), tmp_path / "two")
    expected = read_tensors(convert_checkpoint(tmp_path))

    sharded = read_tensors(convert_checkpoint(tmp_path, weights=["one", "two"]))

    assert sharded.keys() == expected.keys()
    assert all((sharded[name] == expected[name]).all() for name in expected)


@pytest.mark.parametrize(
    "config_override",
    [
        {"model_type": "qwen2"},
        {"rope_scaling": {"factor": 8}},
        {"rope_parameters": {"rope_type": "llama3"}},
        {"attention_bias": True},
    ],
)
def test_unsupported_architecture_is_rejected(tmp_path, config_override):
    with pytest.raises(StartupError, match="Set LOCAL_MODEL to a GGUF repository"):
        convert_checkpoint(tmp_path, **config_override)
