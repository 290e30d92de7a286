"""Test each input limit on a real server whose web process and workers have a memory cap.

    python -m benchmarks.limits [--cap MEGABYTES] [--only REGEX]

An input at the limit must succeed. One above it must be rejected, with the limit named, within MAX_REJECTION_SECONDS.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.client import AccountClient
from tests.support.server import Server
from tests.support.standin import StandIn

from .cases import Case, InputRejectedError, generate_cases

MAX_REJECTION_SECONDS = 3  # CPU time, so that machine load does not affect the result.


def read_peak_megabytes(process: psutil.Process) -> float:
    """Return the peak resident size of `process` since the previous call, and reset it."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return int(peak) * 1024 / 1e6


def read_cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def run_case(case: Case, client: AccountClient, processes: list[psutil.Process]) -> bool:
    initial_cpu_seconds, start_time, rejection = read_cpu_seconds(processes), time.monotonic(), None
    try:
        case.send(client)
    except InputRejectedError as error:
        rejection = str(error)
    cpu, peak = read_cpu_seconds(processes) - initial_cpu_seconds, max(map(read_peak_megabytes, processes))
    if case.expected_error:
        passed = case.expected_error in (rejection or "") and cpu < MAX_REJECTION_SECONDS
    else:
        passed = rejection is None
    figures = f"{time.monotonic() - start_time:6.1f} s {cpu:6.1f} s of CPU {peak:6.0f} MB"
    print(f"{'ok' if passed else 'WRONG':5} {case.name:48} {figures}  {(rejection or 'works')[:110]}", flush=True)
    return passed


def main(data_directory: str, memory_cap_mb: int, name_pattern: str) -> bool:
    results = []
    with StandIn() as model, Server(data_directory, model.env | {"RECALL_EMBEDDER": ""}) as server:
        processes = [server.find_child("granian").children()[-1], *map(server.find_child, ["index@", "model@"])]
        for process in processes:
            process.rlimit(psutil.RLIMIT_DATA, (memory_cap_mb * 10**6, memory_cap_mb * 10**6))
        with AccountClient(server.url, server.issue_token("ada")) as client:
            client.timeout = 1800
            client.send_in_new_chat("Warm up.")
            for case in generate_cases(server):
                if re.search(name_pattern, case.name):
                    results.append(run_case(case, client, processes))
        if not all(results):
            print(server.read_logs()[-4000:])
    print(f"{sum(results)} of {len(results)} are right, under a cap of {memory_cap_mb} MB a process.")
    return all(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, default=2000)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(directory, options.cap, options.only))
