"""Simulated users who chat, import and write stories, and record what the server has acknowledged."""

import json
import random
import threading
import time
from collections import Counter
from typing import Any

import httpx2

from tests.support.client import AccountClient

from .model import generate_statement

CHAPTERS = 3
IMPORTED_CHATS, IMPORTED_LINES = 6, 6


def build_claude_conversation(texts: list[str]) -> dict[str, Any]:
    lines = [
        {"uuid": text, "sender": ["human", "assistant"][index % 2], "text": text} for index, text in enumerate(texts)
    ]
    return {"uuid": texts[0], "name": "Earlier", "created_at": "2024-03-01T10:00:00Z", "chat_messages": lines}


class SimulatedUser:
    def __init__(self, account: AccountClient, seed: int) -> None:
        self.account, self.random = account, random.Random(seed)
        self.texts: dict[int, str] = {}  # The expected content of each acknowledged message, by id.
        self.deleted: set[int] = set()
        self.imported: list[str] = []
        self.stories: list[int] = []
        self.sent_ids: list[int] = []
        self.reply_ids: list[int] = []
        self.conversation_id = 0
        self.counters: Counter[str] = Counter()

    def run_actions(self, stop_event: threading.Event, mean_pause_seconds: float) -> None:
        self.create_conversation()
        action_weights = {
            self.send_message: 12,
            self.edit_message: 3,
            self.regenerate_reply: 2,
            self.delete_message: 1,
            self.forget_message: 1,
            self.create_conversation: 1,
        }
        rare_actions = [self.import_history, self.write_story] * 2
        self.random.shuffle(rare_actions)
        while not stop_event.wait(self.random.uniform(0, 2 * mean_pause_seconds)):
            if rare_actions and self.random.random() < 0.15:
                rare_actions.pop()()
            else:
                self.random.choices([*action_weights], [*action_weights.values()])[0]()

    def request_with_retry(
        self, method: str, path: str, accepted_statuses: tuple[int, ...] = (), **request: Any
    ) -> httpx2.Response:
        """Repeat the request for up to 180 seconds, until it succeeds or its status is in `accepted_statuses`."""
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            try:
                response = self.account.request(method, path, **request)
            except httpx2.NetworkError, httpx2.RemoteProtocolError, httpx2.TimeoutException:
                self.counters["requests repeated"] += 1
            else:
                if response.is_success or response.status_code in accepted_statuses:
                    return response
                assert response.status_code in (409, 500, 503), f"{method} {path}: {response.text}"
                self.counters["requests repeated"] += 1
                if response.status_code == 409 and self.random.random() < 0.3:
                    # The server died during the last reply. Some users press Stop; the others wait for the poll.
                    self.request_with_retry("POST", f"/api/conversations/{self.conversation_id}/stop")
            time.sleep(1)
        raise AssertionError(f"{method} {path} did not succeed within 180 seconds")

    def create_conversation(self) -> None:
        self.conversation_id = self.request_with_retry("POST", "/api/conversations", json={}).json()["id"]

    def send_message(self) -> None:
        text, streamed = generate_statement(), self.random.random() < 0.5
        path, headers = f"/api/conversations/{self.conversation_id}/messages", {"Idempotency-Key": text.split()[2]}
        response = self.request_with_retry(
            "POST", path, (502,), json={"content": text, "stream": streamed}, headers=headers
        )
        if "event-stream" in response.headers["Content-Type"]:
            events = [block.partition("\ndata: ") for block in response.text.split("\n\n")]
            sent, *replies = [json.loads(data) for name, _, data in events if name[7:] in ("message", "done")]
        else:
            sent, replies = response.json()["message"], response.json()["replies"]
        self.texts[sent["id"]] = text
        self.sent_ids.append(sent["id"])
        for reply in replies:
            if reply["status"] == "complete":
                self.texts[reply["id"]] = reply["content"]
                self.reply_ids.append(reply["id"])
        self.counters["messages sent"] += 1

    def edit_message(self) -> None:
        if self.sent_ids:
            pk, text = self.choose_recent(self.sent_ids), generate_statement()
            self.request_with_retry("PATCH", f"/api/messages/{pk}", json={"content": text})
            self.texts[pk] = text
            self.counters["edits"] += 1

    def regenerate_reply(self) -> None:
        if self.reply_ids:
            pk = self.choose_recent(self.reply_ids)
            response = self.request_with_retry("POST", f"/api/messages/{pk}/regenerate", (502,), json={})
            self.texts[pk] = response.json()["content"]
            self.counters["regenerations"] += 1

    def delete_message(self) -> None:
        if self.sent_ids:
            self.sent_ids.remove(pk := self.choose_recent(self.sent_ids))
            self.request_with_retry("DELETE", f"/api/messages/{pk}", (404,))
            del self.texts[pk]
            self.deleted.add(pk)
            self.counters["deletions"] += 1

    def forget_message(self) -> None:
        if self.sent_ids:
            self.request_with_retry("POST", f"/api/messages/{self.choose_recent(self.sent_ids)}/forget")
            self.counters["forgettings"] += 1

    def choose_recent(self, message_ids: list[int]) -> int:
        """Return one of the last two ids, which a worker may still be processing."""
        return self.random.choice(message_ids[-2:])

    def import_history(self) -> None:
        chats = [[generate_statement() for _ in range(IMPORTED_LINES)] for _ in range(IMPORTED_CHATS)]
        file = json.dumps([build_claude_conversation(texts) for texts in chats]).encode()
        self.request_with_retry("POST", "/api/imports", files={"file": ("conversations.json", file)})
        self.imported += [text for texts in chats for text in texts]
        self.counters["imports"] += 1

    def write_story(self) -> None:
        story = {"title": "Saltmere", "premise": "The light went out.", "chapter_count": CHAPTERS}
        pk = self.request_with_retry("POST", "/api/stories", json=story).json()["id"]
        self.request_with_retry("POST", f"/api/stories/{pk}/generate", (409,), json={"chapters": CHAPTERS})
        self.stories.append(pk)
        self.counters["stories"] += 1

    def retry_stories(self) -> None:
        """Retry each story whose run stopped after three failures of one step."""
        for pk in self.stories:
            if self.request_with_retry("GET", f"/api/stories/{pk}").json()["status"] == "failed":
                self.request_with_retry("POST", f"/api/stories/{pk}/retry")
                self.counters["stories retried by their owners"] += 1
