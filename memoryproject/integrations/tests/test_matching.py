"""The matcher against simulated clients. The server is modelled as the texts that each stored chat shows."""

from dataclasses import dataclass, field
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryproject.integrations.history.alignment import ASSISTANT, USER, ResentMessage, Slot, StoredChat, plan_sync
from memoryproject.integrations.history.matching import match_named_chat, match_unnamed_chat

GREETING, OPENING, REPEATED_TEXT, NOTE = 1, 2, 3, 4


def build_message(role, digest, is_bracketed=False):
    return ResentMessage(role, digest, 40, is_bracketed)


def select_version(slot, digest):
    slot.selected_digest, slot.is_dropped = digest, False
    slot.digests += [digest] * (digest not in slot.digests)


class Server:
    def __init__(self):
        self.chats, self.chats_by_key = [], {}

    def handle_request(self, messages, reply_digest, chat_key=None):
        """Apply the plan for `messages`, and return the chat. A `reply_digest` of None is a failed model call."""
        if chat_key in self.chats_by_key:
            plan = match_named_chat(self.chats_by_key[chat_key], messages, is_whole_history=True)
        else:
            plan = None if chat_key else match_unnamed_chat(self.chats[::-1], messages)
        if plan is None:
            self.chats.append(StoredChat(len(self.chats), is_recent=True))
            plan = plan_sync(self.chats[-1], messages)
        assert sorted([*plan.matches, *plan.edits, *plan.appended, *plan.notes]) == list(range(len(messages)))
        chat = plan.chat
        if chat_key:
            self.chats_by_key[chat_key] = chat
        for slot_index in plan.dropped_slots:
            chat.slots[slot_index].is_dropped = True
        for index, slot_index in (plan.matches | plan.edits).items():
            select_version(chat.slots[slot_index], messages[index].digest)
        chat.slots += [Slot(messages[i].role, messages[i].digest, [messages[i].digest]) for i in plan.appended]
        chat.note_digests |= {messages[index].digest for index in plan.notes}
        if reply_digest is not None:
            if plan.reply_slot is None:
                chat.slots.append(Slot(ASSISTANT))
            reply_slot = chat.slots[-1 if plan.reply_slot is None else plan.reply_slot]
            reply_slot.selected_digest, reply_slot.is_generated = reply_digest, True
            reply_slot.digests.append(reply_digest)
        return chat


def list_visible_digests(chat):
    return [slot.selected_digest for slot in chat.slots if not slot.is_dropped]


@dataclass
class Client:
    server: Server
    new_digests: count
    chat_key: str | None
    window_size: int
    note_depth: int | None
    history: list = field(default_factory=list)
    swipes: list = field(default_factory=list)
    chat: StoredChat | None = None

    def request_reply(self, fails=False):
        messages = self.history[-self.window_size :]
        if self.note_depth is not None:
            messages.insert(max(len(messages) - self.note_depth, 0), build_message(USER, NOTE, is_bracketed=True))
        reply_digest = None if fails else next(self.new_digests)
        self.chat = self.server.handle_request(messages, reply_digest, self.chat_key)
        if not fails:
            self.history.append(build_message(ASSISTANT, reply_digest))
            self.swipes.append(reply_digest)

    def send_message(self, digest=None, fails=False):
        self.swipes = []
        self.history.append(build_message(USER, digest or next(self.new_digests)))
        self.request_reply(fails)

    def pick_inner_index(self, number):
        """Return a message that is inside the window of the next request, after the chat's first three turns."""
        indexes = range(max(len(self.history) + 4 - self.window_size, 7), len(self.history))
        return indexes[number % len(indexes)] if indexes else None

    def perform_action(self, action, number):
        index = self.pick_inner_index(number)
        match action:
            case "swipe":
                self.history.pop()
                self.request_reply()
            case "return to swipe":
                self.history[-1] = build_message(ASSISTANT, self.swipes[number % len(self.swipes)])
                self.send_message()
            case "retry":
                self.send_message(fails=True)
                self.request_reply()
            case "edit" if index:
                self.history[index] = build_message(self.history[index].role, next(self.new_digests))
                self.send_message()
            case "delete" if index:
                del self.history[index]
                self.send_message()
            case "edit and regenerate" if index and self.history[index].role == USER and self.window_size > 100:
                del self.history[index:]
                self.send_message()
            case _:
                self.send_message(REPEATED_TEXT if action == "repeat" else None)


ACTIONS = ["append", "repeat", "swipe", "return to swipe", "retry", "edit", "delete", "edit and regenerate"]


@settings(max_examples=80)
@given(
    client_options=st.lists(
        st.tuples(st.sampled_from([9, 12, 1000]), st.none() | st.integers(0, 4)), min_size=1, max_size=3
    ),
    has_greeting=st.booleans(),
    has_keys=st.booleans(),
    steps=st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from(ACTIONS), st.integers(0, 50)), min_size=15, max_size=50
    ),
)
def test_each_stored_chat_equals_its_clients_history(client_options, has_greeting, has_keys, steps):
    server, new_digests = Server(), count(100)
    clients = [
        Client(server, new_digests, f"chat {index}" if has_keys else None, *options)
        for index, options in enumerate(client_options)
    ]
    # All chats open alike, and are interleaved from their first request.
    for client in clients:
        client.history = [build_message(ASSISTANT, GREETING)] * has_greeting
        client.send_message(OPENING)
    for client in clients:
        client.send_message()
    chat_ids = [client.chat.chat_id for client in clients]
    assert sorted(chat_ids) == list(range(len(clients)))

    for client_index, action, number in steps:
        clients[client_index % len(clients)].perform_action(action, number)

        assert [client.chat.chat_id for client in clients] == chat_ids
        for client in clients:
            assert list_visible_digests(client.chat) == [message.digest for message in client.history]


@given(st.lists(st.lists(st.tuples(st.sampled_from([USER, ASSISTANT]), st.integers(1, 6)), max_size=8), max_size=12))
def test_arbitrary_requests_without_generated_replies_change_no_user_message(histories):
    server, new_digests = Server(), count(100)
    for history in histories:
        messages = [build_message(role, digest + 10 * (role == USER)) for role, digest in [*history, (USER, 1)]]
        user_slots = [(slot, slot.selected_digest) for chat in server.chats for slot in chat.slots if slot.role == USER]

        server.handle_request(messages, next(new_digests))

        assert all(slot.selected_digest == digest and not slot.is_dropped for slot, digest in user_slots)


def replay_requests(*requests, chat_key=None):
    """Send requests such as "a A b > B", in which lower case is the user's, and return each chat in that notation."""
    server = Server()
    for request in requests:
        history, _, reply = request.partition(" > ")
        messages = [build_message(USER if text.islower() else ASSISTANT, ord(text)) for text in history.split()]
        server.handle_request(messages, ord(reply), chat_key)
    return [" ".join(map(chr, list_visible_digests(chat))) for chat in server.chats]


@pytest.mark.parametrize(
    ("requests", "expected_chats"),
    [
        (["a > A", "a A b > B", "a A c > C"], ["a A c C"]),
        (["a > A", "z A b > B"], ["z A b B"]),
        (["a > A", "a Z b > B", "a Z b Y c > C", "a Z b Y d > D"], ["a Z b Y d D"]),
        (["G a > A", "G b > B"], ["G a A", "G b B"]),
        (["a > A", "a > A", "a A b > B", "a A c > C"], ["a A b B", "a A c C"]),
        (["a > A", "a A b > B", "a > A", "a A c > C"], ["a A b B", "a A c C"]),
        (["x X a > A", "x X b > B"], ["x X a A", "x X b B"]),
        (["a > A", "a A b > B", "a A c > C", "a A b B d > D"], ["a A b B d D"]),
        (["a > A", "a A b > B", "a A n b B c > C", "a A b B n c C d > D"], ["a A b B c C d D"]),
        (["a > A", "a A n b > B", "a A b B n c > C"], ["a A b B c C"]),
        (["a B c D e F g H i J k > K", "a k K l > L"], ["a B c D e F g H i J k K l L"]),
    ],
    ids=[
        "edit of the last message",
        "edit of the first message",
        "client that rewrites every reply",
        "same greeting",
        "same opening and reply, interleaved",
        "same opening and reply, in sequence",
        "same few-shot examples",
        "return to an earlier branch",
        "unmarked note in the history",
        "unmarked note before the last message",
        "history cut in the middle",
    ],
)
def test_request_sequence_gives_expected_chats(requests, expected_chats):
    assert replay_requests(*requests) == expected_chats
