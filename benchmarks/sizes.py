"""Measure the disk size of an indexed message and the duration of a backup: python -m benchmarks.sizes"""

import random
import tempfile
import time
from pathlib import Path

from tests.support.client import AccountClient
from tests.support.server import ROOT, Server
from tests.support.standin import StandIn

CHAT_COUNT, MESSAGES_PER_CHAT, MESSAGE_LENGTH = 50, 40, 400
TABLE_SIZES_SQL = """
    SELECT relname, pg_total_relation_size(oid) FROM pg_class
    WHERE relname IN ('conversations_message', 'conversations_version', 'recall_passage', 'recall_vector')
"""


def main() -> None:
    corpus = " ".join(" ".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md"))).split())
    rng, message_count = random.Random(0), CHAT_COUNT * MESSAGES_PER_CHAT
    with (
        tempfile.TemporaryDirectory() as directory,
        StandIn() as model,
        Server(Path(directory, "data"), model.env) as server,
    ):
        with AccountClient(server.url, server.issue_token("ada")) as account:
            for _ in range(CHAT_COUNT):
                starts = rng.sample(range(len(corpus) - MESSAGE_LENGTH), MESSAGES_PER_CHAT)
                texts = [corpus[start : start + MESSAGE_LENGTH] for start in starts]
                messages = [{"role": ["user", "assistant"][n % 2], "content": text} for n, text in enumerate(texts)]
                account.call("POST", "/api/conversations", json={"messages": messages})
            account.wait_until_indexed(1200)
        sizes = dict(server.query(TABLE_SIZES_SQL))
        for table, size in (sizes | {"all": sum(sizes.values())}).items():
            print(f"{table}: {size / message_count:,.0f} bytes a message")
        start_time = time.monotonic()
        print(server.manage("backup", directory).stdout.strip(), f"It took {time.monotonic() - start_time:.1f} s.")


if __name__ == "__main__":
    main()
