"""Downloads a model from Hugging Face: its GGUF file if it has one, otherwise weights to convert."""

import hashlib
import re
import shutil
from pathlib import Path, PurePosixPath

import httpx2
import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status

from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.progress import Progress, ProgressCallback, lock_cache_directory
from memoryproject.embedded.starter import convert, source

PREFERRED_VARIANTS = ["q4_k_m", "q8_0", "q4", ""]
SHARD_SUFFIX = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def download_model(repository: str, cache_dir: Path, on_progress: ProgressCallback) -> None:
    model_dir = source.get_model_directory(repository, cache_dir)
    # An interrupted download leaves this directory behind, and the next attempt resumes from it.
    partial_dir = model_dir.with_name(f"{model_dir.name}.part")
    name, _, variant = repository.partition(":")
    with lock_cache_directory(model_dir, on_progress):
        if source.find_cached_model(repository, cache_dir):
            return
        on_progress(f"Downloading {name}")
        (partial_dir / "model").mkdir(parents=True, exist_ok=True)
        try:
            _download_repository(partial_dir, name, variant, on_progress)
        except (HfHubHTTPError, HFValidationError) as error:
            raise StartupError(_describe_http_error(name, error)) from error
        except (httpx2.TransportError, OfflineModeIsEnabled) as error:
            raise StartupError(
                f"Cannot download {name}: Hugging Face does not answer. "
                "Check the network, or set LOCAL_MODEL to a GGUF file."
            ) from error
        shutil.rmtree(model_dir, ignore_errors=True)
        (partial_dir / "model").rename(model_dir)
        shutil.rmtree(partial_dir)


def _describe_http_error(name: str, error: Exception) -> str:
    status = error.response.status_code if isinstance(error, HfHubHTTPError) else 404
    if status in (401, 403, 404):
        return f"Hugging Face has no {name} that is open to you. Check LOCAL_MODEL, or set HF_TOKEN if it is gated."
    return f"Cannot download {name}: Hugging Face answered with status {status}."


def _download_repository(partial_dir: Path, name: str, variant: str, on_progress: ProgressCallback) -> None:
    # Without a network this call fails immediately, whereas list_repo_tree retries for 30 seconds.
    huggingface_hub.model_info(name, timeout=20)
    listing = huggingface_hub.list_repo_tree(name, recursive=True)
    files = {entry.path: entry for entry in listing if isinstance(entry, RepoFile)}
    if gguf_paths := choose_gguf(list(files), variant):
        for path in _download_files(name, [files[gguf_path] for gguf_path in gguf_paths], partial_dir, on_progress):
            path.rename(partial_dir / "model" / path.name)
        return
    weights = [entry for path, entry in files.items() if re.fullmatch(r"model[\w-]*\.safetensors", path)]
    if variant or not weights:
        raise StartupError(f"{name} has no {variant + ' ' if variant else ''}GGUF file. Check LOCAL_MODEL.")
    metadata_files = [files[path] for path in convert.METADATA_FILES if path in files]
    _download_files(name, metadata_files, partial_dir, lambda _: None)
    # Validate first, so that the weights of an unsupported model are never downloaded.
    checkpoint = convert.read_checkpoint(partial_dir, name)
    weight_paths = _download_files(name, weights, partial_dir, on_progress)
    convert.write_gguf(checkpoint, weight_paths, partial_dir / "model" / "model.gguf", on_progress)


def choose_gguf(paths: list[str], variant: str) -> list[str]:
    """Return all shards of the GGUF file for `variant`, or for a preferred variant if it is empty."""
    # An mmproj file holds only a model's vision projector.
    model_paths = [path for path in paths if path.endswith(".gguf") and "mmproj" not in path.lower()]
    for candidate in [variant] if variant else PREFERRED_VARIANTS:
        pattern = re.compile(rf"(?<![a-z]){re.escape(candidate)}", re.IGNORECASE)
        if matches := [SHARD_SUFFIX.sub("", path) for path in model_paths if pattern.search(path)]:
            return sorted(path for path in model_paths if SHARD_SUFFIX.sub("", path) == min(matches, key=len))
    return []


def _download_files(name: str, files: list[RepoFile], partial_dir: Path, on_progress: ProgressCallback) -> list[Path]:
    progress = Progress(f"Downloading {name}", sum(file.size for file in files), on_progress)
    paths, completed_bytes = [partial_dir / PurePosixPath(file.path).name for file in files], 0
    for file, path in zip(files, paths, strict=True):
        # huggingface_hub's own download does not resume across processes.
        resume_offset = path.stat().st_size if file.lfs and path.exists() else 0
        if resume_offset < file.size:
            _stream_to_file(huggingface_hub.hf_hub_url(name, file.path), path, resume_offset, progress, completed_bytes)
        _verify_download(name, file, path)
        completed_bytes += file.size
    return paths


def _stream_to_file(url: str, path: Path, resume_offset: int, progress: Progress, completed_bytes: int) -> None:
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if resume_offset:
        headers["Range"] = f"bytes={resume_offset}-"
    with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=120) as response:
        hf_raise_for_status(response)
        with path.open("ab" if response.status_code == 206 else "wb") as file:
            for chunk in response.iter_bytes():
                file.write(chunk)
                progress.update_bytes(completed_bytes + file.tell())


def _verify_download(name: str, file: RepoFile, path: Path) -> None:
    with path.open("rb") as content:
        is_hash_valid = not file.lfs or hashlib.file_digest(content, "sha256").hexdigest() == file.lfs.sha256
    if not is_hash_valid or path.stat().st_size != file.size:
        path.unlink()
        raise StartupError(f"{file.path} of {name} failed its checksum or size check, and must be downloaded again.")
