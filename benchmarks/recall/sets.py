"""Read the data sets, and score a ranking against their labels.

A file is a list of histories: {name, conversations: [[{key, role, name, content, created_at}]],
questions: [{text, evidence: [key], kind}]}.
"""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

History = dict[str, Any]


def read_sets(path: str) -> dict[str, list[History]]:
    """Return the histories by data set name. `path` is a JSON file or a directory of them."""
    source = Path(path)
    files = sorted(source.glob("*.json")) if source.is_dir() else [source]
    if not path or not files or not files[0].is_file():
        raise SystemExit("Name a data set, or a directory of them. docs/benchmarks.md gives the format.")
    return {file.stem: json.loads(file.read_bytes()) for file in files}


def compute_recall(depth: int, ranked_keys: Sequence[Any], evidence: Collection[Any]) -> float:
    """Return the percentage of `evidence` that is among the first `depth` of `ranked_keys`."""
    return 100 * len(set(ranked_keys[:depth]) & set(evidence)) / len(evidence)
