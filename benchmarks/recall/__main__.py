"""Runs the memory benchmarks: python -m benchmarks.recall DATA [--only PART...]"""

import argparse
import os
import subprocess
import sys

from .environment import print_metrics, setup_temporary_django
from .install_peer import ensure_peer_python
from .sets import History, read_sets

PARTS = {
    "evidence": "cross-validated evidence and tokens in the prompt, also by language",
    "mem0": "search and indexing beside mem0",
    "scale": "latency in large accounts, and idle memory",
    "costs": "the cache share and the cost of upkeep",
}
# With a connection set, `serve` starts no local model. The comparison does not call it.
UNUSED_MODEL_SETTINGS = {"OPENAI_MODEL": "unused", "OPENAI_BASE_URL": "http://model.invalid/v1"}


def compare_with_peer(sets: dict[str, list[History]], max_history_count: int | None) -> None:
    with setup_temporary_django() as data_dir:
        from tests.support.server import Server

        from . import comparison, latency

        python = ensure_peer_python()
        port_setting = {"PORT": os.environ["PORT"]} if "PORT" in os.environ else {}
        with Server(data_dir, UNUSED_MODEL_SETTINGS | port_setting) as server:
            print_metrics(
                "Storage", latency.measure_storage(sets.get("locomo") or next(iter(sets.values())), server.port)
            )
            for name, all_histories in sets.items():
                histories = all_histories[:max_history_count]
                title = f"{name}: memoryproject, whose shipped weights may have been fitted on this set"
                print_metrics(title, comparison.run_product(histories, server.port))
                print_metrics(f"{name}: mem0", comparison.run_peer(histories, python))


def run_parts(arguments: argparse.Namespace) -> None:
    """Django can be set up for only one DATA_DIR, so each part but the comparison runs in a process of its own."""
    sets, environment = read_sets(arguments.data), os.environ.copy()
    keep_options = ["--keep", arguments.keep] if arguments.keep else []
    commands = {
        "evidence": ["benchmarks.recall.fit", arguments.data, "--dry-run"],
        "scale": ["benchmarks.recall.scale", arguments.data, "--largest", str(arguments.largest), *keep_options],
        "costs": ["benchmarks.costs"],
    }
    for part in dict.fromkeys(arguments.only):
        if part == "scale" and not arguments.largest:
            continue
        print(f"\n== {part}: {PARTS[part]}", flush=True)
        if part == "mem0":
            compare_with_peer(sets, arguments.histories)
        elif subprocess.run([sys.executable, "-m", *commands[part]], env=environment).returncode:
            raise SystemExit(f"The part {part!r} failed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data set, or a directory of them")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=[*PARTS], help="the parts to run")
    parser.add_argument("--histories", type=int, help="compare with mem0 on only this many histories of each set")
    parser.add_argument("--largest", type=int, default=100_000, help="messages in the largest account; 0 for none")
    parser.add_argument("--keep", help="keep the large accounts in this directory, or reuse those kept there")
    run_parts(parser.parse_args())
