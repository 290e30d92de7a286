"""Times the first token and message changes on the last release and on the checkout, alternating between the two.

UV=$PWD/.uv/0.14.1/bin/uv python -m benchmarks.against_release [--messages COUNT]
"""

import argparse
import gc
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from wordfreq import top_n_list

from tests.release.releases import RELEASES, build_release
from tests.support.client import AccountClient
from tests.support.server import Server
from tests.support.standin import StandIn

CHAT_LENGTH = 100
LONG_CHAT_LENGTH = 2_000
FACT_COUNT = 100
WARM_UP_COUNT = 3
ROUND_COUNT = 30
# The workers finish learning from one turn before the next is timed.
PAUSE_SECONDS = 0.5
VOCABULARY_SIZE = 20_000
# Zipf's law.
WORD_WEIGHTS = [1 / rank for rank in range(1, VOCABULARY_SIZE + 1)]


def create_text_generator() -> Callable[[int], str]:
    """Return a function from a word count to a sentence. Each new generator gives the same sequence."""
    rng = random.Random(0)
    words = top_n_list("en", VOCABULARY_SIZE)
    return lambda word_count: " ".join(rng.choices(words, WORD_WEIGHTS, k=word_count)).capitalize() + "."


def store_chat(account: AccountClient, generate_text: Callable[[int], str], length: int) -> dict:
    messages = [{"role": ["user", "assistant"][index % 2], "content": generate_text(25)} for index in range(length)]
    return account.call("POST", "/api/conversations", json={"title": "Timed", "messages": messages})


def populate_account(account: AccountClient, message_count: int) -> dict[str, dict]:
    """Return the chats to time, by name."""
    generate_text = create_text_generator()
    for _ in range(message_count // CHAT_LENGTH):
        store_chat(account, generate_text, CHAT_LENGTH)
    for _ in range(FACT_COUNT):
        account.call("POST", "/api/memory/facts", json={"content": generate_text(8)})
    chats = {
        "short": store_chat(account, generate_text, 10),
        "long": store_chat(account, generate_text, LONG_CHAT_LENGTH),
    }
    account.wait_until_indexed(7200)
    return chats


def time_first_token(account: AccountClient, model: StandIn, chat: dict, content: str) -> float:
    """Return the seconds until the first delta, less the time that the stand-in model took."""
    body = {"content": content, "stream": True}
    start_time, first_token_time = time.perf_counter(), 0.0
    with account.stream("POST", f"/api/conversations/{chat['id']}/messages", json=body) as response:
        for line in response.raise_for_status().iter_lines():
            if line == "event: delta" and not first_token_time:
                first_token_time = time.perf_counter()
    request = next(
        request for request in model.requests if request.received_at > start_time and not request.schema_name
    )
    return first_token_time - start_time - (request.response_started_at - request.received_at)


def time_edit(account: AccountClient, message: dict, content: str) -> float:
    start_time = time.perf_counter()
    account.call("PATCH", f"/api/messages/{message['id']}", json={"content": content})
    return time.perf_counter() - start_time


def main(message_count: int, directory: Path) -> None:
    release = RELEASES[-1]
    (directory / "source").mkdir()
    programs = {release.version: {"program": build_release(release, directory / "source")}, "checkout": {}}
    durations: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        model = stack.enter_context(StandIn())
        environment = model.env | {"MAX_REPLIES_A_MINUTE": 10_000, "PYTHONPATH": ""}
        targets = {}
        for name, options in programs.items():
            server = stack.enter_context(Server(directory / name, environment, **options))
            account = stack.enter_context(AccountClient(server.url, server.issue_token("ada")))
            targets[name] = account, populate_account(account, message_count)
            with server.connect() as database:
                database.execute("VACUUM ANALYZE")
        # This process is also the model, and its collections are not the server's time.
        gc.disable()
        generate_text = create_text_generator()
        for round_index in range(WARM_UP_COUNT + ROUND_COUNT):
            question, new_text = f"What did we decide about {generate_text(6).lower()[:-1]}?", generate_text(25)
            for name, (account, chats) in targets.items():
                send = partial(time_first_token, account, model, content=question)
                edit = partial(time_edit, account, content=new_text)
                steps = {
                    "first token, short chat": partial(send, chats["short"]),
                    "first token, long chat": partial(send, chats["long"]),
                }
                if round_index % 3 == 0:
                    steps["edit the oldest messages of the long chat"] = partial(
                        edit, chats["long"]["messages"][round_index]
                    )
                for label, run_step in steps.items():
                    duration = run_step()
                    if round_index >= WARM_UP_COUNT:
                        durations[label][name].append(duration * 1000)
                    time.sleep(PAUSE_SECONDS)
    for label, by_name in durations.items():
        old_median, new_median = (statistics.median(by_name[name]) for name in programs)
        ratio = new_median / old_median
        print(f"{label}: {release.version} {old_median:.0f} ms, checkout {new_median:.0f} ms, ratio {ratio:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000, help="how many messages each account has")
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(parser.parse_args().messages, Path(temporary_directory))
