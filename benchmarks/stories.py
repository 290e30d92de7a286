"""The size of the continuity block and recall, a book's cost, and the time of each page: python -m benchmarks.stories

A real server writes against the stand-in, whose answers are scripted at the lengths that the prompts ask for. Costs
are those of the requests that it received, at four bytes a token and Claude's listed prices.
"""

import re
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import httpx2

from memoryproject.llm.catalog import CLAUDE_PRICES
from stories.tests import mock_responses
from tests.support.server import Server, wait_until
from tests.support.standin import StandIn

OVERHEAD_SCHEMAS = ["LedgerNotes", "VoiceNotes", "Replacements", "QualityNotes"]
PASSWORD = "correct horse battery"
PAGES = ["", "/chapters/{n}", "/bible", "/ledger", "/relationships", "/callbacks", "/dashboard", "/export.epub"]
PAGES += ["/codex", "/chapters/{n}/edit"]
ROUTES = ["", "/chapters", "/chapters/{n}/ledger", "/chapters/{n}/review", "/chapters/{n}/continuity", "/codex"]


def write_book(client: httpx2.Client, model: StandIn, chapter_count: int, revised: range) -> str:
    model.reset()
    mock_responses.script_story_responses(model, words=3000, revised=revised)
    fields = {"title": "Saltmere", "premise": "The harbour light went out.", "chapter_count": chapter_count}
    path = f"/stories/{client.post('/api/stories', json=fields).json()['id']}"
    client.post(f"/api{path}/generate", json={"chapters": chapter_count}).raise_for_status()
    wait_until(lambda: time.sleep(0.5) or client.get(f"/api{path}").json()["status"] != "working", 1200)
    assert client.get(f"/api{path}").json()["chapters_in_ledger"] == chapter_count
    return path


def report_cost(model: StandIn, label: str) -> None:
    costs: dict[str, float] = defaultdict(float)
    for request in model.requests:
        prices, usage = CLAUDE_PRICES[request.model], request.usage
        cost = usage["input"] * prices["input_price"] + usage["output"] * prices["output_price"]
        costs[request.schema_name or "draft"] += float(cost) / 1e6
    parts = ", ".join(f"{schema_name} ${costs[schema_name]:.3f}" for schema_name in OVERHEAD_SCHEMAS)
    overhead = sum(costs[schema_name] for schema_name in OVERHEAD_SCHEMAS)
    print(f"12 chapters, {label}: ${overhead:.3f} ({parts}); the whole book ${sum(costs.values()):.2f}")


def report_block(client: httpx2.Client, path: str, number: int) -> None:
    block = client.get(f"/api{path}/chapters/{number}/continuity").json()
    omitted = dict(Counter(line["kind"] for line in block["left_out"]))
    print(f"Block at chapter {number}: {block['token_count']} tokens, {len(block['text'])} characters; out: {omitted}")
    recall_text, total_tokens = block["recall_text"], block["token_count"] + block["recall_token_count"]
    counts = f"{recall_text.count('\n- ')} codex details, {recall_text.count('<passage ')} passages"
    print(f"  With codex and passages: {total_tokens} tokens ({counts})")


def measure_median_ms(client: httpx2.Client, path: str) -> float:
    return statistics.median(client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(7)) * 1000


def report_import(client: httpx2.Client, chapter_count: int) -> None:
    text = "".join(
        f"Chapter {n}\n\n{mock_responses.build_chapter_text(n, 3000)}\n\n" for n in range(1, chapter_count + 1)
    ).encode()
    duration = min(
        client.post("/api/stories", files={"file": ("a.txt", text)}).raise_for_status().elapsed for _ in "123"
    )
    print(f"Import of {chapter_count} chapters, {len(text) / 1e6:.1f} MB: {duration.total_seconds() * 1000:.0f} ms")


def create_signed_in_client(server: Server) -> httpx2.Client:
    client = httpx2.Client(base_url=server.url, timeout=120, trust_env=False)
    form = client.get(server.link).text
    hidden_fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
    fields = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD, "time_zone": "UTC"}
    client.post(server.link, data=hidden_fields | fields)
    client.headers["Authorization"] = f"Bearer {server.issue_token('ada')}"
    return client


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        StandIn() as model,
        Server(Path(directory) / "data", model.env) as server,
    ):
        client = create_signed_in_client(server)
        write_book(client, model, 12, range(1, 13))
        report_cost(model, "all revised")
        short_path = write_book(client, model, 12, range(3, 13, 3))
        report_cost(model, "4 revised")
        long_path = write_book(client, model, 60, range(3, 61, 3))
        report_block(client, short_path, 12)
        report_block(client, long_path, 60)
        print("Median ms at 12 and 60 chapters:")
        for prefix, suffix in [*(("", page) for page in PAGES), *(("/api", route) for route in ROUTES)]:
            durations = (
                measure_median_ms(client, prefix + path + suffix.format(n=n))
                for path, n in [(short_path, 12), (long_path, 60)]
            )
            print(f"  {prefix}/stories/ID{suffix:28}", *(f"{duration:6.0f}" for duration in durations))
        report_import(client, 20)
        report_import(client, 200)


if __name__ == "__main__":
    main()
