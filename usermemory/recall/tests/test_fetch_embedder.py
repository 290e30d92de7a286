import pytest
from django.core.management import CommandError, call_command

from memoryproject.search import embedder

from . import embedders


def test_fetch_is_silent_when_embedder_exists(capsys):
    call_command("fetch_embedder")

    assert embedder.is_ready()
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("files", "cause"),
    [([], "needs tokenizer.json"), (["tokenizer.json", "model.onnx"], "does not run as an embedder")],
)
def test_invalid_directory_reports_cause_and_loads_no_embedder(settings, tmp_path, files, cause):
    settings.RECALL_EMBEDDER, settings.CACHE_DIR = str(tmp_path), tmp_path / "cache"
    for name in files:
        (tmp_path / name).write_text("{}")

    with pytest.raises(CommandError, match=cause):
        call_command("fetch_embedder")

    assert embedder.load_embedder() is None


@pytest.mark.parametrize(
    ("write_model", "run_reference"),
    [(embedders.write_bert, embedders.run_bert), (embedders.write_modernbert, embedders.run_modernbert)],
)
def test_safetensors_model_is_converted_to_onnx(settings, tmp_path, write_model, run_reference):
    settings.RECALL_EMBEDDER, settings.CACHE_DIR = str(tmp_path), tmp_path / "cache"
    weights = write_model(tmp_path)

    call_command("fetch_embedder")

    model = embedder.load_embedder()
    ids = model.tokenize("My cat is called Biscuit and sleeps all day")
    assert ids == [1, *range(3, 12), 2]
    assert model.run_model([ids])[0] == pytest.approx(run_reference(weights, ids), abs=0.1)


def test_unsupported_architecture_is_rejected(settings, tmp_path):
    settings.RECALL_EMBEDDER, settings.CACHE_DIR = str(tmp_path), tmp_path / "cache"
    embedders.write_bert(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "mpnet"}')

    with pytest.raises(CommandError, match="only plain BERT and ModernBERT"):
        call_command("fetch_embedder")
