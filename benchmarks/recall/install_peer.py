"""Install mem0 in a separate environment in the cache directory: python -m benchmarks.recall.install_peer"""

import os
import subprocess
import sys
from pathlib import Path

from memoryproject import paths
from memoryproject.embedded import programs
from memoryproject.embedded.errors import StartupError

# mem0 needs spaCy's English model, which is on conda-forge and not on PyPI.
BASE_BUNDLE = programs.Bundle(
    "mem0-2.2.1-qdrant", "Python for mem0", ("python 3.12.*", "pip", "spacy-model-en_core_web_sm 3.8.*")
)
PACKAGES = ["mem0ai==2.2.1", "fastembed", "onnxruntime", "tokenizers<1"]


def ensure_peer_python() -> Path:
    """Return MEM0_PYTHON if it is set, or else the environment's interpreter, installing it on first use."""
    if configured_path := os.environ.get("MEM0_PYTHON"):
        return Path(configured_path)
    directory = BASE_BUNDLE.prefix(paths.get_cache_directory())
    python = directory / "bin" / "python"
    if not (directory / "ready").exists():
        print(f"Installing mem0 in {directory}", flush=True)
        for command in ([sys.executable, "-m", __name__], [python, "-m", "pip", "install", "--quiet", *PACKAGES]):
            if subprocess.run(command, umask=0o022).returncode:
                raise SystemExit("mem0 did not install. Set MEM0_PYTHON to a Python that has it and en_core_web_sm.")
        (directory / "ready").touch()
    return python


if __name__ == "__main__":
    try:
        programs.install_bundle(BASE_BUNDLE, paths.get_cache_directory(), lambda line: print(line, flush=True))
    except StartupError as failure:
        print(failure, flush=True)
        os._exit(1)
    # rattler's threads may still be calling into Python, which crashes an orderly exit.
    os._exit(0)
