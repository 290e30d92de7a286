import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from filelock import FileLock

from memoryproject.search import embedder
from memoryproject.search.tokenizer import TOKENIZER_FILE
from usermemory.recall import embedder_tables

MODEL_FILES = ["onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx"]
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"


class Command(BaseCommand):
    help = "Downloads the model that RECALL_EMBEDDER names, unless it is already in the cache folder."
    requires_system_checks: list[str] = []

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.RECALL_EMBEDDER or embedder.is_ready():
            return
        directory = embedder.get_model_directory()
        staging_directory = directory.with_name(f"{directory.name}.part")
        try:
            directory.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{directory}.lock"):
                if not embedder.is_ready():
                    shutil.rmtree(staging_directory, ignore_errors=True)
                    staging_directory.mkdir()
                    self.fetch_model(settings.RECALL_EMBEDDER, staging_directory)
                    staging_directory.rename(directory)
        except OSError as error:
            raise CommandError(f"Cannot write the embedder to {directory.parent}: {error}") from error

    def fetch_model(self, name: str, directory: Path) -> None:
        source = Path(name).expanduser()
        if source.is_dir():
            paths = {str(path.relative_to(source)) for path in source.rglob("*")}
            self.install_model(name, paths, lambda path, target: shutil.copyfile(source / path, target), directory)
            return
        import httpx2
        import huggingface_hub
        from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled

        try:
            paths = {file.rfilename for file in huggingface_hub.model_info(name).siblings or []}
            url = huggingface_hub.hf_hub_url
            self.install_model(name, paths, lambda path, target: self.download_file(url(name, path), target), directory)
        except (HfHubHTTPError, HFValidationError) as error:
            raise CommandError(f"Hugging Face does not provide {name}. Check RECALL_EMBEDDER.") from error
        except (httpx2.TransportError, OfflineModeIsEnabled) as error:
            raise CommandError(
                "Cannot download the embedder: Hugging Face does not answer. Until it does, recall uses words alone."
            ) from error

    def install_model(
        self, name: str, paths: Collection[str], copy: Callable[[str, Path], object], directory: Path
    ) -> None:
        """Fill `directory` from the model's `paths`, each of which `copy` can write to a target path."""
        from usermemory.recall import onnx_conversion

        onnx_path = next((path for path in MODEL_FILES if path in paths), None)
        has_weights = {CONFIG_FILE, WEIGHTS_FILE} <= {*paths}
        if TOKENIZER_FILE not in paths or not (onnx_path or has_weights):
            raise CommandError(
                f"{name} needs {TOKENIZER_FILE}, and either one of {', '.join(MODEL_FILES)} or "
                f"{WEIGHTS_FILE} with {CONFIG_FILE}. Check RECALL_EMBEDDER."
            )
        copy(TOKENIZER_FILE, directory / TOKENIZER_FILE)
        config, word_table = {}, None
        if has_weights:
            copy(CONFIG_FILE, directory / CONFIG_FILE)
        with _report_model_errors():
            if has_weights:
                config = json.loads((directory / CONFIG_FILE).read_bytes())
            # A ModernBERT's published ONNX files have no pooling, and lose more accuracy in 8 bits.
            is_modernbert = onnx_conversion.is_cls_modernbert(config)
            if not (onnx_path or is_modernbert or onnx_conversion.is_plain_bert(config)):
                raise ValueError("it has no ONNX file, and only plain BERT and ModernBERT models can be converted")
        if onnx_path and not is_modernbert:
            copy(onnx_path, directory / embedder.MODEL_FILE)
        else:
            copy(WEIGHTS_FILE, weights_path := directory / WEIGHTS_FILE)
            self.stdout.write("Converting the embedder")
            with _report_model_errors():
                word_table = onnx_conversion.convert_to_onnx(config, weights_path, directory / embedder.MODEL_FILE)
            weights_path.unlink()
        with _report_model_errors():
            embedder_tables.write_tables(directory, word_table, is_modernbert, self.report_progress)

    def report_progress(self, percent: int) -> None:
        self.stdout.write(f"Preparing the embedder: {percent}%")

    def download_file(self, url: str, path: Path) -> None:
        from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status

        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=120) as response:
            hf_raise_for_status(response)
            total_bytes, last_percent = int(response.headers.get("Content-Length", 0)), -1
            with path.open("wb") as file:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    if total_bytes > 1e6 and last_percent != (last_percent := 100 * file.tell() // total_bytes):
                        self.stdout.write(f"Downloading the embedder: {last_percent}% of {total_bytes / 1e6:,.0f} MB")


@contextmanager
def _report_model_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise CommandError(f"{settings.RECALL_EMBEDDER} does not run as an embedder: {error}") from error
