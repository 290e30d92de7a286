"""Times every page, API route, admin list and command, on a new account and on a heavy one.

python -m benchmarks.everything [--keep FOLDER] [--words-only] [--only REGEX] [--cold]
"""

import argparse
import json
import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django

from tests.support.server import Server
from tests.support.standin import StandIn

from .timed_client import TimedClient

WRITE_ROUNDS = 3


def main(cache_directory: Path, temporary_directory: Path, words_only: bool, name_pattern: str, cold: bool) -> None:
    with StandIn() as model:
        settings = {"MAX_REPLIES_A_MINUTE": "10000", "ALLOWED_HOSTS": "127.0.0.1,testserver", **model.env}
        settings |= {"RECALL_EMBEDDER": ""} if words_only else {}
        server, fixtures_path = Server(temporary_directory / "data", settings), cache_directory / "accounts.json"
        if fixtures_path.exists():
            shutil.copytree(cache_directory / "data", server.data_dir, symlinks=True)
        os.environ.update(server.env, DJANGO_SETTINGS_MODULE="memoryproject.settings")
        django.setup()
        from . import accounts, chat_timings, reads, report, writes

        if not fixtures_path.exists():
            account_fixtures = accounts.create_accounts(model)
            with server:
                for name, fixture in account_fixtures.items():
                    TimedClient(server, name, fixture).wait_until_indexed(7200)
            shutil.copytree(server.data_dir, cache_directory / "data", symlinks=True)
            fixtures_path.write_text(json.dumps(account_fixtures))

        with server, ExitStack() as exit_stack:
            clients = [
                TimedClient(server, name, fixture) for name, fixture in json.loads(fixtures_path.read_text()).items()
            ]
            if re.search(name_pattern, "idle memory"):
                report.print_idle_memory(server, "at the start")
            with server.connect() as database:
                database.execute("VACUUM ANALYZE")
            # Report the collected timings even if a later step fails.
            exit_stack.callback(report.print_timings, *(client.durations for client in clients))
            query_counts = [reads.time_reads(client, name_pattern) for client in clients]
            report.print_query_growth(*query_counts)
            for client in clients:
                if re.search(name_pattern, "first token"):
                    chat_timings.time_first_tokens(client, model, cold)
                if re.search(name_pattern, "one message"):
                    chat_timings.time_message_changes(client)
                if re.search(name_pattern, "whole chat"):
                    chat_timings.time_fork_and_delete(client)
                for _ in range(WRITE_ROUNDS if re.search(name_pattern, "writes") else 0):
                    writes.time_repeatable_writes(client, model)
            if re.search(name_pattern, "idle memory"):
                report.print_idle_memory(server, "at the end")
            if re.search(name_pattern, "writes"):
                clients[1].time_command("backup", temporary_directory)
                for client in clients:
                    writes.time_destructive_writes(client, temporary_directory)
            if not name_pattern:
                report.print_untimed_routes(clients[1].durations)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="build the accounts here, or use a copy of those built here before")
    parser.add_argument("--words-only", action="store_true", help="skip embedding 100,000 messages")
    parser.add_argument(
        "--only", default="", help="a route, or: first token, one message, whole chat, writes, idle memory"
    )
    parser.add_argument("--cold", action="store_true", help="time first tokens with the database's files on disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(
            options.keep or Path(temporary_directory, "kept"),
            Path(temporary_directory),
            options.words_only,
            options.only,
            options.cold,
        )
