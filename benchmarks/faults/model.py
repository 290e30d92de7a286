"""Every text has a unique marker, and the scripted model copies markers into everything that it derives.

A memory's markers therefore identify its sources independently of the product's provenance links.
"""

import itertools
import re
import threading
from typing import Any

from stories.tests import mock_responses
from tests.support.standin import RecordedRequest, StandIn

MARKER = r"zq\d+x"
STATEMENT = re.compile(rf"I keep ({MARKER}) in my shed")
FACT = {"type": "fact", "tags": [], "importance": 0.5}
INTEREST = {"kind": "interest", "key": "", "replaces": 0, "until": ""}
_numbers, _lock = itertools.count(1), threading.Lock()


def generate_marker() -> str:
    with _lock:
        return f"zq{next(_numbers)}x"


def generate_statement() -> str:
    return f"I keep {generate_marker()} in my shed, next to the ladder and the old bicycle."


def script_model(model: StandIn) -> None:
    mock_responses.script_story_responses(model)
    write_draft = model.default

    def build_reply(request: RecordedRequest) -> str:
        if re.search("^Write chapter |<chapter_so_far>", request.text, re.MULTILINE):
            return write_draft(request)
        return f"I promise to paint {generate_marker()} for you " + "when the weather turns, " * 8 + "and no later."

    def build_facts(request: RecordedRequest) -> dict[str, Any]:
        quotes = re.findall(rf"I keep {MARKER} in my shed|I promise to paint {MARKER}", request.text)
        return {"facts": [FACT | {"quote": quote, "content": f"It was said: {quote}"} for quote in quotes[-2:]]}

    def build_profile_changes(request: RecordedRequest) -> dict[str, Any]:
        last_matches = [*STATEMENT.finditer(request.text)][-1:]
        return {"changes": [INTEREST | {"quote": match[0], "value": match[1]} for match in last_matches]}

    model.default, model.delay = build_reply, 0.005
    model.queue_output("Facts", build_facts)
    model.queue_output("ProfileNews", lambda _: {"has_news": True})
    model.queue_output("ProfileChanges", build_profile_changes)
    model.queue_output("Title", lambda request: {"title": re.findall(MARKER, request.text)[0]})
    model.queue_output("Summary", lambda request: {"summary": " ".join(re.findall(MARKER, request.text)[:20])})
