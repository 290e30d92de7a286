"""No reading path crosses the boundary of an isolated project, in either direction, before or after a move."""

import json

import pytest

from conversations.projects.models import Project
from usermemory.tools.tests.support import call_tools

from .support.chat import Chat, assert_ok
from .support.learning import build_fact, build_profile_change, filter_requests, queue_facts, queue_profile_changes
from .support.mcp import McpClient
from .support.projects import create_project, get_context, upload_document
from .support.users import create_api_client

INSIDE, OUTSIDE = "Zanzibar", "Marmalade"
QUESTION = "What is my parrot called?"


@pytest.fixture(autouse=True)
def _configure(settings):
    settings.RECALL_EMBEDDER, settings.DIGEST_IDLE_MINUTES, settings.MAX_REPLIES_A_MINUTE = "", 0, 1000
    settings.PROFILE_EVERY_MESSAGES = settings.PROFILE_MIN_MESSAGES = 1


def plant_marker(api, model, worker, keeper, marker, project):
    """Put `marker` into every kind of memory. Return the assistant's chat, the character's chat and the document."""
    text, chats = f"My parrot is called {marker}.", []
    if project is None:
        queue_profile_changes(model, build_profile_change(text, "interest", f"the parrot {marker}"))
    for characters in ([], [keeper]):
        queue_facts(model, build_fact(text, f"The user's parrot is called {marker}."))
        model.queue_output("ChatDigest", {"subject": f"The parrot {marker}.", "decisions": "", "stopped_at": ""})
        chats.append(Chat(api, project=project, characters=characters, title=f"Parrot {marker}"))
        chats[-1].send(text)
        worker.run()
    model.queue_reply(f"Dear diary, today I heard of the parrot {marker}.")
    assert_ok(api.post(f"/api/characters/{keeper}/memories", {"conversation": chats[1].id}))
    document = upload_document(api, f"The parrot is called {marker}.", conversation=chats[0].id)
    worker.run()
    return chats, document


def read_every_path(user, model, keeper, project, planted):
    """Return the text of each path that reads memory from within `project`, by name."""
    api, scope = create_api_client(user), {"project": project} if project else {}
    binding = {"project": Project.objects.get(pk=project)} if project else {}
    bound_api, texts = create_api_client(user, **binding), {}
    for path in ["memory/search", "memory/facts", "memory/facts/search", "memory/timeline", "documents/search"]:
        texts[path] = assert_ok(api.get(f"/api/{path}", {"q": "parrot", **scope}))
        assert assert_ok(bound_api.get(f"/api/{path}", {"q": "parrot"})) == texts[path]
    texts["context"] = get_context(api, QUESTION, **scope)
    texts["context of a character"] = get_context(bound_api, QUESTION, character=keeper)
    calls = [("search_memory", {"query": "parrot"}), ("list_conversations", {}), ("list_facts", {})]
    calls += [("read_conversation", {"conversation_id": chats[0].id}) for chats, _ in planted]
    texts["MCP"] = [McpClient(user, **binding).call_tool(name, **arguments) for name, arguments in calls]
    for name, characters in [("assistant", []), ("character", [keeper])]:
        chat = Chat(api, characters=characters, **scope)
        texts[f"tools of the {name}"] = call_tools(chat, model, *calls, question=QUESTION)[1]
        texts[f"prompt of the {name}"] = filter_requests(model, None)[-2].text
        assert_ok(api.delete(chat.url))
    body = {"model": "memoryproject", "messages": [{"role": "user", "content": QUESTION}]}
    assert_ok(bound_api.post("/v1/chat/completions", body))
    texts["/v1"] = filter_requests(model, None)[-1].text
    if project is None:
        texts["profile"] = assert_ok(api.get("/api/memory"))
    return {name: json.dumps(text) for name, text in texts.items()}


def test_markers_stay_on_their_side_of_an_isolated_project(api, user, model, worker):
    project, keeper = create_project(api), user.characters.create(name="Keeper").pk
    homes = {INSIDE: project, OUTSIDE: None}
    planted = [plant_marker(api, model, worker, keeper, marker, home) for marker, home in homes.items()]

    def assert_isolated():
        for marker, home in homes.items():
            texts = read_every_path(user, model, keeper, home, planted)
            found = {name: [candidate for candidate in homes if candidate in text] for name, text in texts.items()}
            assert found == {name: [marker] for name in texts}

    assert_isolated()

    worker.run()  # The jobs of the /v1 chats would consume the profile change below.
    homes = {INSIDE: None, OUTSIDE: project}
    queue_profile_changes(
        model, build_profile_change(f"My parrot is called {INSIDE}.", "interest", f"the parrot {INSIDE}")
    )
    for (chats, _), home in zip(planted, homes.values(), strict=True):
        for chat in chats:
            chat.update(project=home)
    worker.run()

    assert_isolated()
