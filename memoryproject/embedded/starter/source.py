"""Parses LOCAL_MODEL and locates its GGUF file."""

import os
import re
from pathlib import Path

from memoryproject.embedded.errors import StartupError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# owner/name or its URL, with an optional :quantization suffix.
REPOSITORY_PATTERN = re.compile(
    r"(?:(?:https?://)?(?:huggingface|hf)\.co/)?(?P<name>\w[\w.-]*/\w[\w.-]*)(?:/|/tree/main)?(?P<variant>:[\w.-]+)?"
)


def parse_local_model(local_model: str) -> Path | str:
    """Return the path of a local GGUF file, or a repository as `owner/name[:variant]`."""
    path = Path(os.path.expanduser(local_model))
    # Some repositories have names that end in upper-case .GGUF.
    if path.is_file() or (local_model.endswith(".gguf") and "://" not in local_model):
        return _validate_gguf_file(path.absolute())
    if match := REPOSITORY_PATTERN.fullmatch(local_model or DEFAULT_MODEL):
        return match["name"] + (match["variant"] or "")
    raise StartupError(
        f"LOCAL_MODEL={local_model} is neither a GGUF file nor a Hugging Face repository like {DEFAULT_MODEL}."
    )


def _validate_gguf_file(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            if file.read(4) == b"GGUF":
                return path
    except OSError as error:
        raise StartupError(f"Cannot read {path} ({error.strerror}). Correct LOCAL_MODEL.") from error
    raise StartupError(f"{path} is not a GGUF file. Download it again, or correct LOCAL_MODEL.")


def get_model_directory(repository: str, cache_dir: Path) -> Path:
    return cache_dir / "models" / re.sub("[/:]", "--", repository)


def find_cached_model(repository: str, cache_dir: Path) -> Path | None:
    """Return the downloaded GGUF file (the first shard of a split model), or None if there is none."""
    return min(get_model_directory(repository, cache_dir).glob("*.gguf"), default=None)
