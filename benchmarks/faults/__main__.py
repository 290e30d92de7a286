"""Simulate users while the server's processes are killed and its model fails: python -m benchmarks.faults"""

import argparse
import itertools
import json
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psycopg

from tests.support.client import AccountClient
from tests.support.server import Server, wait_until
from tests.support.standin import StandIn

from . import checks
from .model import MARKER, script_model
from .users import SimulatedUser

PROCESSES = {
    "model worker": "model@",
    "web server": "granian",
    "Valkey": "valkey-server",
    "Postgres": "bin/postgres",
    "index worker": "index@",
}
MODEL_FAILURES = {
    "429": ["429"],
    "529": ["529"],
    "garbage": ["garbage", "not_json"],
    "half a stream": ["ends_early", "disconnect"],
}
FAULTS = ["model worker", "429", "web server", "529", "Valkey", "garbage", "Postgres", "half a stream", "index worker"]
FAILED_CALL_COUNT = 6
# Low enough that a few minutes of chat trigger the profile and summary jobs.
SETTINGS = {"PROFILE_IDLE_MINUTES": 0.2, "PROFILE_MIN_MESSAGES": 1, "CHAT_CONTEXT_TOKENS": 1500, "MODEL_RETRIES": 2}
CREATE_ACCOUNTS_SCRIPT = """
import json
from memoryproject.accounts.actions import issue_token
from memoryproject.accounts.models import User
print(json.dumps([issue_token(User.objects.create(username=f"user{{n}}"), "Faults")[1] for n in range({count})]))
"""
BACKOFF_TABLES = ["learning_job", "conversations_titlejob"]


def inject_fault(fault: str, server: Server, model: StandIn) -> None:
    """Inject `fault`, and return when the model calls have failed or the killed process has restarted."""
    if pattern := PROCESSES.get(fault):
        target = wait_until(lambda: server.find_child(pattern), 120, server.read_logs)
        for process in [*(target.children() if fault == "web server" else []), target]:
            process.kill()
        wait_until(
            lambda: server.find_child(pattern) not in (None, target) and server.is_healthy(), 120, server.read_logs
        )
    else:
        call_count = len(model.requests)
        for kind in itertools.islice(itertools.cycle(MODEL_FAILURES[fault]), FAILED_CALL_COUNT):
            model.queue_failure(kind)
        wait_until(lambda: len(model.requests) >= call_count + FAILED_CALL_COUNT, 120, server.read_logs)


def run_users_with_faults(
    server: Server, model: StandIn, users: list[SimulatedUser], options: argparse.Namespace
) -> None:
    stop_event = threading.Event()
    with ThreadPoolExecutor(len(users)) as executor:
        futures = [executor.submit(user.run_actions, stop_event, options.pause) for user in users]
        try:
            for number, fault in zip(range(1, options.faults + 1), itertools.cycle(FAULTS)):
                time.sleep(options.gap)
                start_time = time.monotonic()
                inject_fault(fault, server, model)
                print(f"Fault {number}: {fault}, over in {time.monotonic() - start_time:.1f} s", flush=True)
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def wait_for_jobs(database: psycopg.Connection[Any], users: list[SimulatedUser], timeout: float) -> Counter[str]:
    """Wait up to `timeout` seconds for all jobs. Retries due in more than a minute are made due now."""
    start_time, counters = time.monotonic(), Counter[str]()
    while (
        any(checks.count_violations(database, check) for check in checks.COMPLETION_CHECKS)
        and time.monotonic() < start_time + timeout
    ):
        for table in BACKOFF_TABLES:
            result = database.execute(f"UPDATE {table} SET due_at = now() WHERE due_at > now() + interval '61 s'")
            counters["retries brought forward"] += result.rowcount
        for user in users:
            user.retry_stories()
        time.sleep(5)
    print(f"The work took {time.monotonic() - start_time:.0f} s more.")
    return counters


def run_checks(database: psycopg.Connection[Any]) -> bool:
    passed = True
    for check in [*checks.DURABILITY_CHECKS, *checks.COMPLETION_CHECKS, *checks.STALENESS_CHECKS]:
        violation_count = checks.count_violations(database, check)
        is_detectable = checks.detects_injected_violation(database, check)
        warning = "" if is_detectable else " (THE CHECK MISSED AN INJECTED VIOLATION)"
        print(f"{violation_count:5} {check.title}{warning}")
        passed &= is_detectable and not violation_count
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=20)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--gap", type=float, default=4, help="seconds between faults")
    parser.add_argument("--pause", type=float, default=6, help="mean seconds between one user's actions")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for the work to finish afterwards")
    parser.add_argument("--keep", metavar="DIRECTORY", help="a new DATA_DIR to use, which is kept for inspection")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        StandIn() as model,
        Server(options.keep or directory, model.env | SETTINGS) as server,
    ):
        script_model(model)
        assert server.manage("fetch_embedder").returncode == 0
        result = server.manage("shell", "-v0", "-c", CREATE_ACCOUNTS_SCRIPT.format(count=options.users))
        tokens = json.loads(result.stdout)
        users = [SimulatedUser(AccountClient(server.url, token), seed) for seed, token in enumerate(tokens)]
        run_users_with_faults(server, model, users, options)
        with server.connect() as database:
            checks.load_expected_state(database, users)
            counters = wait_for_jobs(database, users, options.timeout)
            counters = sum((user.counters for user in users), counters) + Counter({"model calls": len(model.requests)})
            print(", ".join(f"{count} {label}" for label, count in counters.items()))
            passed = run_checks(database)
        logged_marker_count = len(re.findall(MARKER, server.read_logs()))
        print(f"{logged_marker_count:5} pieces of text in the logs")
    sys.exit(not passed or logged_marker_count > 0)


if __name__ == "__main__":
    main()
