"""Measures latency in large accounts, and idle memory after use: python -m benchmarks.recall.scale DATA"""

import argparse
from pathlib import Path

from tests.support.server import Server
from tests.support.standin import StandIn

from .environment import print_metrics, setup_temporary_django
from .sets import History, read_sets


def run_scale_benchmark(histories: list[History], data_dir: Path, largest: int) -> None:
    """Build the accounts unless `data_dir` has them, and time them on a server. No other server may use `data_dir`."""
    from . import large_accounts, latency

    large_accounts.ensure_accounts(histories, data_dir, largest)
    with StandIn() as model, Server(data_dir, model.env | {"MAX_REPLIES_A_MINUTE": 10_000}) as server:
        for name in large_accounts.ACCOUNT_NAMES:
            print_metrics(*latency.measure_account(name, histories, server.port))
        print_metrics("After replies in the large account", latency.measure_idle_memory("large", histories, server))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data set, whose sentences and questions are used")
    parser.add_argument("--largest", type=int, default=100_000, help="messages in the largest account")
    parser.add_argument("--keep", type=Path, help="keep the accounts here, or reuse those built here before")
    arguments = parser.parse_args()
    sets = read_sets(arguments.data)
    with setup_temporary_django(arguments.keep) as directory:
        run_scale_benchmark(sets.get("locomo") or next(iter(sets.values())), directory, arguments.largest)
