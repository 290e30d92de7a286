import pytest
from huggingface_hub import constants, hf_api

from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.starter import hub, source
from memoryproject.embedded.tests.support import MockHub, build_checkpoint, reserve_closed_port


@pytest.fixture
def set_hub_endpoint(monkeypatch):
    """Override HF_ENDPOINT, which huggingface_hub reads at import time."""

    def set_endpoint(url):
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        monkeypatch.setattr(hf_api.api, "token", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")

    return set_endpoint


@pytest.fixture
def mock_hub(set_hub_endpoint):
    with MockHub() as mock_hub:
        mock_hub.files = build_checkpoint()
        set_hub_endpoint(mock_hub.url)
        yield mock_hub
        mock_hub.shutdown()


def download_model(cache_dir, repository="some/model"):
    lines = []
    hub.download_model(repository, cache_dir, lines.append)
    return lines


def test_model_is_converted_once_and_weights_are_deleted(mock_hub, tmp_path):
    lines = download_model(tmp_path)

    assert any(line.startswith("Downloading some/model: 100%") for line in lines)
    assert lines[-1].startswith("Converting some/model: 100%")
    assert source.find_cached_model("some/model", tmp_path).read_bytes().startswith(b"GGUF")
    assert not list(tmp_path.rglob("*.safetensors"))
    mock_hub.downloads.clear()
    assert download_model(tmp_path) == mock_hub.downloads == []


def test_interrupted_download_resumes(mock_hub, tmp_path):
    mock_hub.corrupt = lambda content: content[:5000]
    with pytest.raises(StartupError, match="Check the network"):
        download_model(tmp_path)
    assert source.find_cached_model("some/model", tmp_path) is None

    mock_hub.corrupt = lambda content: content
    download_model(tmp_path)

    assert [start for name, start in mock_hub.downloads if name == "model.safetensors"] == [0, 5000]
    assert source.find_cached_model("some/model", tmp_path)


def test_corrupt_download_is_discarded(mock_hub, tmp_path):
    mock_hub.corrupt = lambda content: content[:-1] + bytes([content[-1] ^ 1])
    with pytest.raises(StartupError, match="failed its checksum"):
        download_model(tmp_path)

    mock_hub.corrupt = lambda content: content
    download_model(tmp_path)

    assert source.find_cached_model("some/model", tmp_path)


def test_unsupported_model_is_rejected_before_weights_download(mock_hub, tmp_path):
    mock_hub.files = build_checkpoint(model_type="gemma")

    with pytest.raises(StartupError, match="GGUF repository"):
        download_model(tmp_path)

    assert "model.safetensors" not in dict(mock_hub.downloads)


@pytest.mark.parametrize(("variant", "expected"), [("", b"four"), (":q8_0", b"eight"), (":F16", b"first")])
def test_repository_gguf_is_preferred(mock_hub, tmp_path, variant, expected):
    mock_hub.files |= {
        "mmproj-Q4_K_M.gguf": b"images",
        "big-model-Q4_K_M.gguf": b"four",
        "big-model-Q8_0.gguf": b"eight",
        "big-model-BF16.gguf": b"another sixteen",
        "F16/big-model-F16-00002-of-00002.gguf": b"second",
        "F16/big-model-F16-00001-of-00002.gguf": b"first",
    }

    download_model(tmp_path, f"some/model{variant}")

    model_path = source.find_cached_model(f"some/model{variant}", tmp_path)
    assert model_path.read_bytes() == expected
    assert len(list(model_path.parent.iterdir())) == len(mock_hub.downloads) == (2 if variant == ":F16" else 1)


@pytest.mark.parametrize(
    ("repository", "message"),
    [("some/typo", "has no some/typo that is open to you"), ("some/model:Q2_K", "has no Q2_K GGUF file")],
)
def test_error_names_missing_repository_or_variant(mock_hub, tmp_path, repository, message):
    with pytest.raises(StartupError, match=message):
        download_model(tmp_path, repository)


def test_network_failure_gives_one_line_error(set_hub_endpoint, tmp_path):
    with reserve_closed_port() as address, pytest.raises(StartupError, match=r"\A.*Hugging Face does not answer.*\Z"):
        set_hub_endpoint(f"http://{address}")
        download_model(tmp_path)


@pytest.mark.parametrize(
    ("local_model", "repository"),
    [
        ("", source.DEFAULT_MODEL),
        ("some/model-1.7B", "some/model-1.7B"),
        ("some/model.GGUF", "some/model.GGUF"),
        ("hf.co/some/model:Q8_0", "some/model:Q8_0"),
        ("https://huggingface.co/some/model/tree/main", "some/model"),
    ],
)
def test_local_model_accepts_repository(local_model, repository):
    assert source.parse_local_model(local_model) == repository


def test_local_model_accepts_gguf_file(tmp_path):
    path = tmp_path / "my model.gguf"
    with pytest.raises(StartupError, match="No such file"):
        source.parse_local_model(str(path))
    path.write_text("<html>Sign in</html>")
    with pytest.raises(StartupError, match="not a GGUF file"):
        source.parse_local_model(str(path))
    path.write_bytes(b"GGUF")

    assert source.parse_local_model(str(path)) == path


@pytest.mark.parametrize("local_model", ["llama3", "../model", "a/b/c", "https://example.com/a/b"])
def test_local_model_rejects_other_values(local_model):
    with pytest.raises(StartupError, match="neither a GGUF file nor"):
        source.parse_local_model(local_model)
