import pytest

from characters.models import Character
from conversations.actions.chats import create_conversation
from conversations.actions.history import MessageDraft
from conversations.models import Version
from conversations.projects.models import Project
from tests.support.chat import assert_ok, build_history
from tests.support.learning import list_fact_contents
from tests.support.mcp import McpClient
from tests.support.users import create_api_client
from usermemory.facts.models import Fact

FACT = "The user is allergic to walnuts."
ACCEPT = {"Accept": "application/json, text/event-stream"}


def post_message(api, method, headers=None, **parameters):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
    return api.post("/mcp", body, headers=ACCEPT | (headers or {}))


def create_chat(user, character=None, project=None):
    drafts = [MessageDraft("user", [Version(content="Hello.")])]
    return create_conversation(user, [character] if character else [], drafts, project=project)[0]


@pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])
def test_client_saves_searches_and_proposes(user, api, pages, new_chat, worker, mode):
    chat = new_chat(messages=build_history("I bake with almonds, never with walnuts."))
    worker.run()
    client = McpClient(user, mode=mode)
    assert len(client.list_tool_names()) == 7

    for _ in range(2):
        assert client.call_tool("save_memory", content=FACT) == ("Saved.", False)
        assert not client.call_tool("forget_memory", query="allergic to walnuts")[1]

    text, _ = client.call_tool("search_memory", query="walnuts")
    assert FACT in text and f'conversation_id="{chat.id}"' in text
    assert Fact.objects.get().saved_by == "Claude Code"
    assert "Claude Code proposed to forget" in pages.get("/memory").text
    [proposal] = assert_ok(api.get("/api/memory/proposals"))["data"]
    assert_ok(api.post(f"/api/memory/proposals/{proposal['id']}/confirm"))
    assert list_fact_contents(api) == []


def test_scopes_limit_tools(user):
    reader, writer = McpClient(user, scopes=["memory:read"]), McpClient(user, scopes=["memory:write"])

    assert writer.list_tool_names() == ["save_memory", "forget_memory"]
    assert not writer.call_tool("save_memory", content=FACT)[1]
    assert writer.call_tool("list_facts") == ("list_facts requires a token with the scope memory:read.", True)
    assert writer.call_tool("forget_memory", query="walnuts") == writer.call_tool("forget_memory", query="oboe")
    assert FACT in reader.call_tool("list_facts")[0]
    assert reader.call_tool("save_memory", content="The user likes pears.")[1]
    assert post_message(create_api_client(user, scopes=["chat"]), "tools/list").status_code == 403


def test_binding_limits_reading_and_saving(user):
    mara = Character.objects.create(owner=user, name="Mara")
    project = Project.objects.create(owner=user, name="Work", memory="isolated")
    bindings = {"assistant": {}, "character": {"character": mara}, "project": {"project": project}}
    clients = {name: McpClient(user, **binding) for name, binding in bindings.items()}
    chats = {name: create_chat(user, **binding) for name, binding in bindings.items()}
    for name, client in clients.items():
        client.call_tool("save_memory", content=f"Known to the {name}.")

    for name, client in clients.items():
        facts, _ = client.call_tool("list_facts")
        errors = {key: client.call_tool("read_conversation", conversation_id=chats[key].pk)[1] for key in chats}
        assert [key for key in clients if f"Known to the {key}." in facts] == [name]
        assert [key for key, is_error in errors.items() if not is_error] == [name]


def test_oldest_protocol_revision_and_request_limits(api, pages, settings):
    settings.MAX_MCP_CALLS_A_MINUTE, settings.ALLOWED_HOSTS = 1, ["testserver", "memory.example"]
    client_info = {"name": "Old client", "version": "1"}

    handshake = post_message(api, "initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo=client_info)
    calls = [post_message(api, "tools/call", {"Host": "memory.example"}, name="list_facts") for _ in range(2)]

    assert handshake.json()["result"]["protocolVersion"] == "2024-11-05"
    assert [response.json()["result"]["isError"] for response in calls] == [False, True]
    assert "limit of 1 tool calls a minute" in calls[1].text
    assert post_message(api, "tools/list", {"Origin": "https://other.example"}).status_code == 403
    assert post_message(api, "tools/list", cursor="x" * settings.MAX_MCP_REQUEST_BYTES).status_code == 413
    assert api.post("/mcp", "{", content_type="application/json", headers=ACCEPT).status_code == 400
    assert (api.get("/mcp").status_code, pages.post("/mcp").status_code) == (405, 401)
