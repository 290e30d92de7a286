"""Cross-validates the ranker, and refits it: python -m benchmarks.recall.fit DATA [--dry-run] [--signals]"""

import argparse
from pathlib import Path

from django.core.management import call_command
from django.db import connection

from .environment import setup_temporary_django
from .labelled_sets import build_language_sets
from .sets import History, read_sets


def evaluate_ranker(
    sets: dict[str, list[History]], data_dir: Path, *, saves_weights: bool = False, by_group: bool = False
) -> None:
    """Print the cross-validated figures of `sets` and of the language cases. No server may be using `data_dir`."""
    from memoryproject.embedded.stores import run_stores
    from memoryproject.search.ranking import network

    from .crossval import build_examples, score_searches, store_sets, train_folds
    from .evidence import print_evidence_table
    from .training import train_network

    def print_row(label: str, networks: list[network.Network]) -> None:
        recalls = score_searches(examples, networks).values()
        print(f"| {label} |", *(f"{first:.1f} / {second:.1f} |" for first, second in recalls), flush=True)

    sets = sets | build_language_sets()
    with run_stores(data_dir):
        call_command("migrate", verbosity=0)
        stored_histories = store_sets(sets)
        examples = build_examples(stored_histories)
        signal_names = [*examples[0].signals]
        fold_networks = train_folds(examples, signal_names)
        print_evidence_table(stored_histories, fold_networks)
        connection.close()
        connection.close_pool()
    print("\n| recall@3 / recall@10 |", *(f"{name} |" for name in sets))
    print_row("Cross-validated", fold_networks)
    for group in dict.fromkeys(name.partition(":")[0] for name in signal_names) if by_group else []:
        print_row(
            f"Without {group}", train_folds(examples, [name for name in signal_names if not name.startswith(group)])
        )
    if saves_weights:
        train_network(examples, signal_names).save_weights(network.WEIGHTS_PATH)
        print(f"Wrote {network.WEIGHTS_PATH}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data set, or a directory of them")
    parser.add_argument("--signals", action="store_true", help="also cross-validate without each group of signals")
    parser.add_argument("--dry-run", action="store_true", help="leave the shipped weights as they are")
    arguments = parser.parse_args()
    data = read_sets(arguments.data)
    with setup_temporary_django() as directory:
        evaluate_ranker(data, directory, saves_weights=not arguments.dry_run, by_group=arguments.signals)
