"""Time a large ChatGPT import: python -m benchmarks.imports [MESSAGES ...] [--readable] [--account]"""

import argparse
import itertools
import json
import os
import random
import statistics
import tempfile
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from tests.support.client import AccountClient
from tests.support.server import Server
from tests.support.standin import StandIn

LAST_WORD = "marzipan"
SYLLABLES = [a + b for a in "bdfgklmnprstv" for b in "aeiou"]


def write_export(path: Path, message_count: int) -> int:
    """Write a ChatGPT export to `path` and return the size of its JSON in bytes.

    Conversations have 2 to 38 messages, with a mean of 20 words in a question and 120 in a reply.
    """
    rng = random.Random(1)
    words = ["".join(rng.choices(SYLLABLES, k=rng.randint(1, 4))) for _ in range(30_000)]
    cumulative_weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def generate_text(length: int) -> str:
        sampled_words = rng.choices(words, cum_weights=cumulative_weights, k=rng.randint(1, 2 * length))
        return " ".join(
            " ".join(sampled_words[index : index + 14]).capitalize() + "." for index in range(0, len(sampled_words), 14)
        )

    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("conversations.json", "w", force_zip64=True) as file:
            separator = "["
            while message_count:
                texts = [
                    generate_text(120 if index % 2 else 20)
                    for index in range(min(rng.randint(1, 19) * 2, message_count))
                ]
                if not (message_count := message_count - len(texts)):
                    texts[-1] = f"The last word is {LAST_WORD}."
                file.write((separator + json.dumps(build_conversation(texts, 1.75e9 - message_count * 200))).encode())
                separator = ","
            file.write(b"]")
        return archive.getinfo("conversations.json").file_size


def build_conversation(texts: list[str], start: float) -> dict[str, Any]:
    ids = [str(uuid.uuid4()) for _ in range(len(texts) + 1)]
    mapping: dict[str, Any] = {ids[0]: {"id": ids[0], "message": None, "parent": None, "children": ids[1:2]}}
    for index, text in enumerate(texts, 1):
        message = {
            "id": ids[index],
            "author": {"role": "user" if index % 2 else "assistant", "name": None, "metadata": {}},
            "create_time": start + index,
            "content": {"content_type": "text", "parts": [text]},
            "status": "finished_successfully",
            "metadata": {"finish_details": {"type": "stop", "stop_tokens": [2]}, "citations": [], "parent_id": ids[0]},
            "recipient": "all",
        }
        mapping[ids[index]] = {
            "id": ids[index],
            "message": message,
            "parent": ids[index - 1],
            "children": ids[index + 1 : index + 2],
        }
    return {"id": ids[0], "title": texts[0][:30], "create_time": start, "mapping": mapping, "current_node": ids[-1]}


class ConcurrentUser:
    """Another account, which chats while the import runs."""

    def __init__(self, account: AccountClient) -> None:
        self.account = account
        self.reply_durations: list[float] = []
        self.indexing_durations: list[float] = []

    def time_message(self) -> None:
        word, start_time = f"word{uuid.uuid4().hex[:8]}", time.monotonic()
        self.account.send_in_new_chat(f"Please keep {word} in mind.", title="Timing")
        self.reply_durations.append((reply_time := time.monotonic()) - start_time)
        while not any(word in text for text in self.account.search_texts(word)):
            time.sleep(0.1)
        self.indexing_durations.append(time.monotonic() - reply_time)

    def print_timings(self, phase: str) -> None:
        for label, durations in {
            "reply": self.reply_durations,
            "its message searchable": self.indexing_durations,
        }.items():
            median = statistics.median(durations)
            print(f"  Other account {phase}, {label}: median {median:.2f} s, worst {max(durations):.2f} s")
            durations.clear()


def run_import(account: AccountClient, path: Path, on_poll: Callable[[], None] = lambda: None) -> dict[str, Any]:
    with path.open("rb") as file:
        job = account.call("POST", "/api/imports", files={"file": file})
    while job["status"] not in ("done", "failed"):
        on_poll()
        time.sleep(0.5)
        job = account.call("GET", f"/api/imports/{job['id']}")
    assert job["status"] == "done", job
    return job


def find_worker(server: Server, queue: str) -> psutil.Process:
    children = psutil.Process(server.process.pid).children()
    return next(child for child in children if f"{queue}@%h" in child.cmdline())


def read_peak_megabytes(server: Server) -> float:
    lines = Path(f"/proc/{find_worker(server, 'model').pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1000


def read_cpu_seconds(server: Server) -> float:
    """Return the CPU time of all the server's descendants, which excludes waiting on a busy machine."""
    return sum(sum(process.cpu_times()[:4]) for process in psutil.Process(server.process.pid).children(recursive=True))


@contextmanager
def print_duration(label: str) -> Iterator[None]:
    start_time = time.monotonic()
    yield
    print(f"  {label}: {time.monotonic() - start_time:.1f} s")


def measure_import(server: Server, directory: Path, message_count: int, options: argparse.Namespace) -> None:
    size = write_export(export := directory / "export.zip", message_count)
    print(f"{message_count:,} messages, {size / 1e6:.0f} MB of JSON")
    importer = AccountClient(server.url, server.issue_token("importer"))
    concurrent_user = ConcurrentUser(AccountClient(server.url, server.issue_token("other")))
    importer.timeout = 600
    concurrent_user.time_message()
    concurrent_user.reply_durations, concurrent_user.indexing_durations = [], []
    for _ in range(5):
        concurrent_user.time_message()
    concurrent_user.print_timings("before")
    idle_megabytes, initial_cpu_seconds = read_peak_megabytes(server), read_cpu_seconds(server)
    start_time = time.monotonic()
    with print_duration("Readable"):
        job = run_import(importer, export, concurrent_user.time_message)
    assert job["messages"] == message_count
    print(f"  The importing worker's peak: {read_peak_megabytes(server):.0f} MB, {idle_megabytes:.0f} MB before")
    while not options.readable and not any(LAST_WORD in text for text in importer.search_texts(LAST_WORD)):
        concurrent_user.time_message()
        time.sleep(2)
    if not options.readable:
        print(f"  Searchable by words: {time.monotonic() - start_time:.1f} s")
    print(f"  Processor time of the whole server until then: {read_cpu_seconds(server) - initial_cpu_seconds:.0f} s")
    concurrent_user.print_timings("during the import")
    if options.account:
        measure_account(server, importer, export, job)
    print(f"  Load average: {os.getloadavg()[0]:.1f}")


def measure_account(server: Server, importer: AccountClient, export: Path, job: dict[str, Any]) -> None:
    with print_duration("The same export again"):
        assert run_import(importer, export)["messages"] == 0
    with print_duration("Account export"):
        export.write_bytes(importer.get("/api/account/export").raise_for_status().content)
    copy = AccountClient(server.url, server.issue_token("copy"))
    copy.timeout = 600
    with print_duration("Account import"):
        assert run_import(copy, export)["messages"] == job["messages"]
    print(f"  The importing worker's peak: {read_peak_megabytes(server):.0f} MB")
    with print_duration("Erasure of the copy"):
        copy.call("DELETE", "/api/account", json={"confirm": "copy"})
    with print_duration("Undo"):
        importer.call("DELETE", url := f"/api/imports/{job['id']}")
        while importer.get(url).is_success:
            time.sleep(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000, 300_000])
    parser.add_argument("--readable", action="store_true", help="do not wait for the index")
    parser.add_argument("--account", action="store_true", help="also time export, restore, erasure and undo")
    options = parser.parse_args()
    for message_count in options.sizes:
        with tempfile.TemporaryDirectory() as directory, StandIn() as model:
            os.chmod(directory, 0o755)  # Postgres runs as another user when this runs as root.
            with Server(Path(directory) / "data", model.env) as server:
                measure_import(server, Path(directory), message_count, options)


if __name__ == "__main__":
    main()
