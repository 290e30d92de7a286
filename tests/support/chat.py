"""Helpers that drive a conversation through the API."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from asgiref.sync import async_to_sync

from memoryproject.core.database import call_and_release_connection


class Chat:
    def __init__(self, api, **fields):
        self.api = api
        conversation = assert_ok(api.post("/api/conversations", fields))
        self.id, self.initial_messages = conversation["id"], conversation["messages"]

    @classmethod
    def from_id(cls, api, pk):
        chat = cls.__new__(cls)
        chat.api, chat.id = api, pk
        return chat

    @property
    def url(self):
        return f"/api/conversations/{self.id}"

    def post(self, content, **flags):
        return self.api.post(f"{self.url}/messages", {"content": content, **flags})

    def send_turn(self, content, **flags):
        """Send `content` and return the response body, with the stored message and its replies."""
        return assert_ok(self.post(content, **flags))

    def send(self, content, **flags):
        """Send `content` and return the first reply."""
        return self.send_turn(content, **flags)["replies"][0]

    def post_action(self, message, action, **body):
        return self.api.post(f"/api/messages/{message['id']}/{action}", body)

    def regenerate(self, message, **flags):
        return assert_ok(self.post_action(message, "regenerate", **flags))

    def update_message(self, message, **fields):
        return assert_ok(self.api.patch(f"/api/messages/{message['id']}", fields))

    def delete(self, message):
        assert_ok(self.api.delete(f"/api/messages/{message['id']}"))

    def forget(self, message):
        return assert_ok(self.post_action(message, "forget"))

    def fork(self, message):
        return Chat.from_id(self.api, assert_ok(self.post_action(message, "fork"))["id"])

    def update(self, **fields):
        return assert_ok(self.api.patch(self.url, fields))

    def get_details(self):
        return assert_ok(self.api.get(self.url))

    def list_messages(self):
        return assert_ok(self.api.get(f"{self.url}/messages?limit=1000"))["results"]

    def list_texts(self):
        return [message["content"] for message in self.list_messages()]

    def list_memories(self, reply):
        return assert_ok(self.api.get(f"/api/messages/{reply['id']}/memories"))["results"]

    def preview_prompt(self):
        return assert_ok(self.api.get(f"{self.url}/prompt"))


def assert_ok(response):
    """Assert that the status is below 300 and return the JSON body, or None if it is empty."""
    assert response.status_code < 300, response.content
    return response.json() if response.content else None


def build_history(*texts):
    """Return `texts` as messages that alternate between the user and assistant roles."""
    return [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts)]


def parse_events(response):
    """Return the server-sent events of `response` as (name, data) pairs."""

    async def read_body():
        return b"".join([chunk async for chunk in response.streaming_content]).decode()

    blocks = [block.split("\n") for block in async_to_sync(read_body)().split("\n\n") if block]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in blocks]


@contextmanager
def run_paused_in_thread(pause, function, *args, **kwargs):
    """Call `function` in a thread, and run the block while its model call is blocked at `pause`. Yields the future."""
    with ThreadPoolExecutor(1) as executor:
        with pause:
            future = executor.submit(call_and_release_connection, function, *args, **kwargs)
            pause.wait()
            yield future
        future.result()


@pytest.fixture
def new_chat(api, model):
    return lambda **fields: Chat(api, **fields)


@pytest.fixture
def chat(new_chat):
    return new_chat()
