"""Compare the cost of memory with that of replies, from the requests that a real server sends to the stand-in.

python -m benchmarks.costs [--turns 100] [--only plain|lore]
"""

import argparse
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

from memoryproject.llm.catalog import CLAUDE_CACHE_READ_MULTIPLIER, CLAUDE_CACHE_WRITE_MULTIPLIER, CLAUDE_PRICES
from tests.support.client import AccountClient
from tests.support.server import Server, wait_until
from tests.support.standin import StandIn
from tests.support.standin.cache import count_tokens

PURPOSES = {None: "replies", "Facts": "facts", "Pairs": "facts", "ProfileNews": "profile", "ProfileChanges": "profile"}
PURPOSES |= {"Summary": "summary", "Title": "title", "ChatDigest": "digest"}
DIGEST_FIELDS = ["subject", "decisions", "stopped_at"]
SUBJECTS = [
    "the ferryman",
    "my sister",
    "the old archivist",
    "a courier",
    "the harbour master",
    "our neighbour",
    "the smith",
]
VERBS = ["repaired", "lost", "traded", "hid", "asked about", "painted", "borrowed", "argued over", "found", "sold"]
OBJECTS = [
    "a brass lantern",
    "the tide tables",
    "a sealed letter",
    "the grey mare",
    "two casks of cider",
    "a star chart",
]
PLACES = [
    start + end for start in ["Sker", "Mar", "Holl", "Dun", "Ash", "Tarn"] for end in ["wick", "by", "mouth", "ford"]
]
TIMES = ["before dawn", "during the storm", "at the autumn fair", "after the funeral", "while the bells rang"]


def generate_text(rng, token_count):
    text = ""
    while count_tokens(text) < token_count - 8:
        place, *phrases = (rng.choice(options) for options in (PLACES, SUBJECTS, VERBS, OBJECTS, TIMES))
        text += f"In {place}, {' '.join(phrases)}. "
    return text.strip()


def script_model(model, rng):
    """Script a high but realistic load: two facts from every turn, and profile changes at every analysis."""

    def sample_quotes(request, count):
        turn = request.blocks[-1][1]
        return rng.sample(re.findall(r"In \w+, [^.<]+", turn[turn.index("<message") :]), count)

    def build_facts(request):
        items = [{"quote": quote, "content": f"{quote}."} for quote in sample_quotes(request, 2)]
        return {"facts": [item | {"type": "event", "tags": ["harbour", "trade"], "importance": 0.5} for item in items]}

    def build_changes(request):
        items = [{"quote": quote, "value": quote} for quote in sample_quotes(request, 3)]
        return {"changes": [item | {"kind": "interest", "key": "", "replaces": 0, "until": ""} for item in items]}

    model.default = lambda request: generate_text(rng, 300)
    model.queue_output("Facts", build_facts)
    model.queue_output(
        "Pairs", lambda request: {"pairs": [{"new": 1, "earlier": 1, "relation": "repeats"}][: rng.random() < 0.2]}
    )
    model.queue_output("ProfileNews", lambda request: {"has_news": True})
    model.queue_output("ProfileChanges", build_changes)
    model.queue_output("Summary", lambda request: {"summary": generate_text(rng, 170)})
    model.queue_output("ChatDigest", lambda request: {name: generate_text(rng, 40) for name in DIGEST_FIELDS})
    model.queue_output("Title", lambda request: {"title": "News from the harbour"})


def run_conversation(client, rng, turn_count, with_lorebook):
    card = {"name": "Isolde", "description": generate_text(rng, 2_000), "first_mes": generate_text(rng, 100)}
    if with_lorebook:
        entries = [{"keys": [place], "content": generate_text(rng, 120), "enabled": True} for place in PLACES]
        card["character_book"] = {"entries": entries}
    document = {"spec": "chara_card_v2", "spec_version": "2.0", "data": card}
    character_id = client.call("POST", "/api/characters", json=document)["id"]
    # Only a character with `knows_user` reads and updates the profile.
    client.call("PATCH", f"/api/characters/{character_id}", json={"knows_user": True})
    fields = {"characters": [character_id]}
    if with_lorebook:
        sizes = [("user", 40), ("assistant", 300)] * 100
        fields["messages"] = [{"role": role, "content": generate_text(rng, tokens)} for role, tokens in sizes]
    conversation_id = client.call("POST", "/api/conversations", json=fields)["id"]
    for _ in range(turn_count):
        client.call("POST", f"/api/conversations/{conversation_id}/messages", json={"content": generate_text(rng, 40)})
        wait_until(lambda: not client.call("GET", "/api/memory/work")["data"]["pending"], timeout=300)
    # A digest without text quotes its turns instead.
    wait_until(lambda: "“" not in client.call("GET", "/api/memory/timeline?limit=1")["data"][0]["text"], timeout=300)
    assert not client.call("GET", "/api/memory/work")["data"]["problems"]


def compute_cost(request):
    usage, prices = request.usage, CLAUDE_PRICES[request.model]
    uncached_tokens = usage["input"] - usage["cached"] - usage["written"]
    tokens = (
        uncached_tokens
        + usage["cached"] * CLAUDE_CACHE_READ_MULTIPLIER
        + usage["written"] * CLAUDE_CACHE_WRITE_MULTIPLIER
    )
    return float(tokens * prices["input_price"] + usage["output"] * prices["output_price"]) / 1e6


def print_report(title, requests):
    cost, call_counts = Counter(), Counter(PURPOSES[request.schema_name] for request in requests)
    for request in requests:
        cost[PURPOSES[request.schema_name]] += compute_cost(request)
    replies = [request for request in requests if request.schema_name is None]
    cached_tokens, input_tokens = (sum(request.usage[name] for request in replies) for name in ("cached", "input"))
    mean_tokens = input_tokens // len(replies)
    print(f"\n{title}: {len(replies)} replies, ${cost['replies']:.3f}, {mean_tokens:,} input tokens on average")
    print(f"  input read from the cache  {cached_tokens / input_tokens:6.1%}")
    for purpose in ("facts", "profile", "summary", "digest"):
        print(f"  {purpose:8} {call_counts[purpose]:4} calls        {cost[purpose] / cost['replies']:6.2%}")
    print(f"  all memory, with the title {(cost.total() - cost['replies']) / cost['replies']:6.2%}")
    sections = ["<user_profile>", "<story_so_far>", "<facts>", "<recalled>"]
    print(
        "  prompts with",
        ", ".join(f"{tag} {sum(tag in reply.text for reply in replies)}" for tag in sections),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--only", choices=["plain", "lore"])
    options = parser.parse_args()
    relaxed_limits = {"MAX_REPLIES_A_MINUTE": "10000", "MEMORY_DEADLINE_SECONDS": "60", "DIGEST_IDLE_MINUTES": "0.2"}
    titles = {"plain": "A 2,000-token card", "lore": "With a lorebook and a full window"}
    with tempfile.TemporaryDirectory() as directory, StandIn() as model:
        Path(directory).chmod(0o755)  # Postgres may run as another user.
        with Server(Path(directory, "data"), model.env | relaxed_limits) as server:
            for name in [options.only] if options.only else titles:
                model.reset()
                script_model(model, rng := random.Random(name))
                with AccountClient(server.url, server.issue_token(name)) as client:
                    run_conversation(client, rng, options.turns, with_lorebook=name == "lore")
                print_report(titles[name], model.requests)


if __name__ == "__main__":
    main()
