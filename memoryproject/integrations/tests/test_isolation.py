"""Text that a client resends must not carry memory between partitions."""

import pytest

from conversations.projects.models import Project
from tests.support.chat import Chat, assert_ok
from tests.support.learning import get_last_prompt
from tests.support.users import create_api_client

DOG_TEXT = "My dog is called Biscuit."


@pytest.fixture
def project(user):
    return Project.objects.create(owner=user, name="Clinic", memory="isolated")


def list_forgotten_flags(api, chat):
    return [message["forgotten"] for message in Chat.from_id(api, chat.id).list_messages()]


def test_clearing_a_project_spares_the_same_history_outside_it(client_chat, connect, api, user, project):
    chat = client_chat().send(DOG_TEXT)
    project_chat = client_chat(*chat.messages, sdk=connect(project=project)).send("I keep bees.")

    assert_ok(create_api_client(user, project=project).delete("/api/memory/clear"))

    assert all(list_forgotten_flags(api, project_chat)) and not any(list_forgotten_flags(api, chat))


@pytest.mark.parametrize("closure", ["memory", "project"])
def test_clone_of_a_closed_chat_does_not_open_its_history(closure, client_chat, api, project):
    chat = client_chat(extra_headers={"X-Conversation-Id": "a"}).send(DOG_TEXT)
    Chat.from_id(api, chat.id).update(**{closure: "chat" if closure == "memory" else project.pk})

    clone = client_chat(*chat.messages, extra_headers={"X-Conversation-Id": "b"}).send("I keep bees.")

    assert list_forgotten_flags(api, clone)[:3] == [True, True, False]


def test_end_user_does_not_follow_a_chat_that_was_moved_away(client_chat, api, model):
    assert_ok(api.post("/api/memory/facts", {"content": "Keeps a quokka.", "pinned": True, "user_id": "bo"}))
    chat = client_chat(extra_body={"user_id": "ada"}).send(DOG_TEXT)
    Chat.from_id(api, chat.id).update(user_id="bo")
    client_chat(extra_body={"user_id": "bo"}).send("What do I keep?")
    assert "quokka" in get_last_prompt(model)

    chat.send("What do I keep?")

    assert "quokka" not in get_last_prompt(model)
