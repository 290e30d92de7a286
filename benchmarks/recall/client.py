"""An HTTP client for one account. Import this module after `django.setup()`."""

import http.client
import json
import time
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4

from memoryproject.accounts.actions import issue_token
from memoryproject.accounts.models import User

RESULT_LIMIT = 20


class Client:
    def __init__(self, port: int, owner: User | None = None) -> None:
        self.owner = owner or User.objects.create(username=f"bench-{uuid4().hex}")
        token = issue_token(self.owner, "Benchmark")[1]
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600)

    def call(self, method: str, path: str, body: Any = None) -> Any:
        self.connection.request(method, path, json.dumps(body) if body else None, self.headers)
        response = self.connection.getresponse()
        payload = json.loads(response.read() or "null")
        if response.status >= 300:
            raise SystemExit(f"{method} {path.partition('?')[0]} returned {response.status}: {payload}")
        return payload

    def store_conversation(self, messages: list[dict[str, str]]) -> list[int]:
        message_fields = [
            {name: message[name] for name in ("role", "content", "name", "created_at") if message.get(name)}
            for message in messages
        ]
        conversation = self.call("POST", "/api/conversations", {"messages": message_fields})
        return [message["id"] for message in conversation["messages"]]

    def wait_until_indexed(self, poll_seconds: float = 0.1) -> None:
        # The server closes a connection that has been idle for long.
        self.connection.close()
        while self.call("GET", "/api/memory/stats")["data"]["pending"]:
            time.sleep(poll_seconds)

    def search(self, text: str) -> list[int]:
        hits = self.call("GET", f"/api/memory/search?{urlencode({'q': text, 'limit': RESULT_LIMIT})}")["data"]
        return [hit["message_id"] for hit in hits]
