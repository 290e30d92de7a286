"""Scores a model's continuity check: python -m benchmarks.continuity [--connection ID] [--model NAME]

Without either option, it scores the model that the environment names, in a temporary database. With one, it uses the
database of DATA_DIR, bills the first staff account, and deletes its story afterwards.
"""

import argparse
import os
import tempfile
from contextlib import ExitStack

import django
from django.core.management import call_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connection", type=int, help="the id of a connection in Settings, Models")
    parser.add_argument("--model", default="", help="the name of an offered model, for both the ledger and the check")
    parser.add_argument("--context-tokens", type=int, help="the model's context size, if the server's record is wrong")
    parser.add_argument("--in-review", action="store_true", help="score the check that is part of the voice review")
    parser.add_argument("--concurrency", type=int, default=8, help="the maximum number of checks at a time")
    parser.add_argument("--show-errors", action="store_true", help="print each missed error and false flag")
    arguments = parser.parse_args()
    is_temporary = arguments.connection is None and not arguments.model
    if is_temporary and not (os.environ.get("OPENAI_MODEL") or os.environ.get("ANTHROPIC_API_KEY")):
        parser.error("Give --connection or --model, or set OPENAI_MODEL or ANTHROPIC_API_KEY.")

    with ExitStack() as stack:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memoryproject.settings")
        if is_temporary:
            for name in ("DATABASE_URL", "REDIS_URL"):
                os.environ.pop(name, None)
            os.environ["DATA_DIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="continuity-"))
        django.setup()
        # These modules import models or read settings, which need Django to be set up.
        from django.conf import settings

        from memoryproject.embedded.stores import ensure_database_running
        from tests.support.cluster import copy_migrated_cluster

        from .score import run_benchmark

        if is_temporary:
            copy_migrated_cluster(settings.DATA_DIR)
            call_command("fetch_embedder")
        stack.enter_context(ensure_database_running())
        run_benchmark(arguments, is_temporary)


if __name__ == "__main__":
    main()
