"""Time every API route that writes. Pages call the same actions."""

from pathlib import Path
from typing import Any

from conversations.imports.tests.samples import build_card, build_chatgpt_chat, to_bytes
from stories.tests import mock_responses
from tests.support.account import build_png_with_comment
from tests.support.server import wait_until
from tests.support.standin import StandIn

from .accounts import generate_text
from .timed_client import TimedClient


def time_repeatable_writes(client: TimedClient, model: StandIn) -> None:
    """Time the writes that leave the account nearly unchanged."""
    _time_character_routes(client)
    _time_chat_routes(client, model)
    _time_memory_routes(client)
    _time_file_routes(client)
    _time_model_routes(client, model)
    _time_story_routes(client, model)


def time_destructive_writes(client: TimedClient, output_directory: Path) -> None:
    """Time the writes that can run only once, ending with the account's erasure."""
    time_request, summary = client.time_request, f"/api/summary-parts/{client.ids['summary-parts']}"
    time_request("PATCH", summary, json={"text": generate_text(50)})
    time_request("DELETE", summary)
    time_request("POST", f"{summary}/rewrite")
    time_request("DELETE", f"/api/documents/passages/{client.ids['passages']}")
    client.time_once(
        "GET /api/account/export", lambda: client.get("/api/account/export", timeout=900).raise_for_status()
    )
    chats = output_directory / "chats.json"
    chats.write_bytes(to_bytes([build_chatgpt_chat("one", generate_text(20), generate_text(60))]))
    client.time_command("issue_token", client.name)
    client.time_command("doctor")
    client.time_command("fetch_embedder")
    client.time_command("import_chats", client.name, chats)
    client.time_command("export_account", client.name, output_directory / f"{client.name}.zip")
    time_request("DELETE", f"/api/stories/{client.ids['stories']}", " (the longest)")
    time_request("POST", "/api/memory/learn", " (all history)", timeout=900)
    time_request("DELETE", "/api/memory/learn", " (all history)", timeout=900)
    for path in ["/api/memory", "/api/memory/clear", "/api/memory/everything"]:
        time_request("DELETE", path, timeout=900)
    time_request("DELETE", "/api/account", json={"confirm": client.name}, timeout=900)


def _create_and_update(
    client: TimedClient, url: str, fields: dict[str, Any], methods: tuple[str, ...] = ("PUT", "PATCH")
) -> str:
    """POST `fields` to `url`, update the new object with each of `methods`, and return its URL."""
    created = client.time_request("POST", url, json=fields)
    object_url = f"{url}/{created.get('data', created)['id']}"
    for method in methods:
        client.time_request(method, object_url, json=fields)
    return object_url


def _time_character_routes(client: TimedClient) -> None:
    time_request, name_fields = client.time_request, {"name": generate_text(2)}
    character = _create_and_update(client, "/api/characters", name_fields)
    book = _create_and_update(client, "/api/lorebooks", name_fields)
    time_request("PUT", f"{character}/picture", files={"file": ("face.png", build_png_with_comment("A face"))})
    time_request("DELETE", f"{character}/picture")
    time_request("POST", f"{character}/lorebook")
    time_request("PUT", f"{character}/diary-habit", json={"every": 50})
    uploaded = time_request(
        "POST", "/api/characters", " (a card)", files={"file": ("card.png", build_card(generate_text(2)))}
    )
    example = time_request("POST", "/api/characters/example")
    urls_to_delete = [
        _create_and_update(client, f"{book}/entries", {"keys": ["mill"], "content": generate_text(50)}),
        *(_create_and_update(client, url, name_fields) for url in ["/api/personas", "/api/presets"]),
        _create_and_update(client, "/api/tokens", name_fields, ()),
        *(f"/api/characters/{item['id']}" for item in [uploaded, example]),
    ]
    for url_to_delete in [*urls_to_delete, book, character]:
        time_request("DELETE", url_to_delete)
    time_request("PATCH", "/api/account", json={"time_zone": "UTC"})


def _time_chat_routes(client: TimedClient, model: StandIn) -> None:
    time_request, pk = client.time_request, client.ids["chats"]
    chat, character_id = f"/api/conversations/{pk}", client.ids["characters"]
    time_request("PATCH", chat, json={"title": generate_text(3)})
    time_request("POST", f"{chat}/members", json={"character": character_id})
    time_request("PATCH", f"{chat}/members/{character_id}", json={"muted": True})
    time_request("DELETE", f"{chat}/members/{character_id}")
    time_request("POST", f"{chat}/messages", json={"content": generate_text(10)})
    message = time_request("POST", f"{chat}/reply")
    reply = f"/api/messages/{message['id']}"
    for action in ["regenerate", "continue"]:
        time_request("POST", f"{reply}/{action}")
    time_request("POST", f"{chat}/stop")
    time_request("PATCH", reply, json={"content": generate_text(60)})
    time_request("DELETE", f"{reply}/versions/0")
    time_request("POST", f"{chat}/impersonate")
    time_request("POST", f"{reply}/forget")
    time_request("DELETE", reply)

    short_chat = time_request("POST", "/api/conversations", json={"characters": [character_id]})
    turn = client.call("POST", f"/api/conversations/{short_chat['id']}/messages", json={"content": generate_text(10)})
    reply = f"/api/messages/{turn['replies'][0]['id']}"
    fork, diary = time_request("POST", f"{reply}/fork"), f"/api/characters/{character_id}/memories"
    model.default, previous_default = f"Dear diary. {generate_text(40)}", model.default
    entry = f"{diary}/{time_request('POST', diary, json={'conversation': short_chat['id']})['memory']['id']}"
    time_request("POST", f"{entry}/rewrite")
    time_request("PATCH", entry, json={"content": generate_text(40)})
    time_request("DELETE", entry)
    time_request("POST", "/api/characters/memories/batch", json={"conversation": short_chat["id"], "whole": True})
    model.default = previous_default
    fact = client.call(
        "POST", "/api/memory/facts", json={"content": generate_text(8), "pinned": True, "character": character_id}
    )
    client.call("POST", f"{reply}/regenerate")
    memories = client.call("GET", f"{reply}/memories")
    ref = next(item["ref"] for item in memories.get("results", memories) if item["text"] == fact["data"]["content"])
    time_request("DELETE", f"{reply}/memories/facts/{ref}")
    for item in [fork, short_chat]:
        time_request("DELETE", f"/api/conversations/{item['id']}")


def _time_memory_routes(client: TimedClient) -> None:
    time_request = client.time_request
    time_request("PUT", "/api/memory", json={"user_role": generate_text(3)})
    time_request("POST", "/api/memory/analyze", json={"messages": [{"role": "user", "content": generate_text(20)}]})
    time_request("DELETE", _create_and_update(client, "/api/memory/facts", {"content": generate_text(10)}, ("PATCH",)))
    interest = {"kind": "interest", "value": generate_text(2)}
    time_request("DELETE", _create_and_update(client, "/api/memory/items", interest, ("PATCH",)))
    time_request("POST", f"/api/memory/history/{client.ids['history']}/restore")
    time_request("POST", "/api/memory/learn", json={"conversations": [client.ids["short"]]})
    time_request("DELETE", "/api/memory/learn")
    time_request("POST", "/api/memory/work/retry")


def _time_file_routes(client: TimedClient) -> None:
    time_request = client.time_request
    document = time_request("POST", "/api/documents", files={"file": ("notes.txt", generate_text(3000).encode())})
    time_request("DELETE", f"/api/documents/{document.get('data', document)['id']}")
    chats = to_bytes([build_chatgpt_chat(generate_text(3), generate_text(20), generate_text(60))])
    job = f"/api/imports/{time_request('POST', '/api/imports', files={'file': ('chats.json', chats)})['id']}"
    time_request("POST", f"{job}/cancel")
    time_request("DELETE", job)


def _time_model_routes(client: TimedClient, model: StandIn) -> None:
    time_request, fields = client.time_request, {"name": generate_text(2), "url": f"{model.url}/v1"}
    created = time_request("POST", "/api/connections", json={**fields, "kind": "compatible", "take_roles": False})
    connection = f"/api/connections/{created['id']}"
    time_request("GET", connection)
    time_request("PATCH", connection, json=fields)
    for action in ["refresh", "test"]:
        time_request("POST", f"{connection}/{action}")
    added = time_request("POST", "/api/listed-models", json={"connection": created["id"], "name": "another"})
    listed = f"/api/listed-models/{added['id']}"
    time_request("GET", listed)
    time_request("PATCH", listed, json={"offered": True})
    time_request("POST", f"{listed}/test")
    time_request("PATCH", "/api/roles", json={"writer": None})
    time_request("DELETE", listed)
    time_request("DELETE", connection)


def _time_story_routes(client: TimedClient, model: StandIn) -> None:
    story = f"/api/stories/{client.ids['stories']}"
    mock_responses.script_story_responses(model, words=3000, revised=range(100))

    def time_request(method: str, path: str, **request: Any) -> Any:
        result = client.time_request(method, story + path, **request)
        wait_until(lambda: client.call("GET", story)["status"] != "working", 300)
        return result

    last_number = client.call("GET", story)["chapters_written"]
    middle_path, text = f"/chapters/{last_number // 2}", mock_responses.build_chapter_text(last_number, 3000)
    time_request("PATCH", "", json={"chapter_count": last_number + 5})
    time_request("PATCH", middle_path, json={"content": f"{text}\n\n{generate_text(10)}"})
    time_request("PATCH", f"{middle_path}/ledger", json={"summary": generate_text(30)})
    time_request("DELETE", f"{middle_path}/ledger/corrections")
    for action in ["ledger", "review", "regenerate"]:
        time_request("POST", f"{middle_path}/{action}")
    for method in ["GET", "DELETE"]:
        time_request(method, f"{middle_path}/revision")
    earlier = client.call("GET", f"{story}{middle_path}/versions")["results"][0]
    time_request("POST", f"{middle_path}/versions", json={"id": earlier["id"]})
    time_request("DELETE", f"{middle_path}/versions")
    time_request("POST", f"{middle_path}/split", json={"paragraph": 5})
    time_request("POST", f"{middle_path}/merge")
    time_request("POST", f"{middle_path}/move", json={"to": 1})
    time_request("PUT", f"/chapters/{last_number}/feedback", json={"pacing": "right", "tone": "right", "connection": 3})
    for method in ["GET", "DELETE"]:
        time_request(method, f"/chapters/{last_number}/feedback")
    time_request("DELETE", f"/chapters/{time_request('POST', '/chapters', json={'content': text})['number']}")
    plan = f"/outline/{time_request('POST', '/outline', json={'plan': generate_text(30)})['number']}"
    time_request("PATCH", plan, json={"plan": generate_text(30)})
    time_request("DELETE", plan)
    first_id, second_id, third_id = (
        time_request("POST", "/cast", json={"name": generate_text(2)})["id"] for _ in range(3)
    )
    time_request("PATCH", f"/cast/{first_id}", json={"voice": generate_text(10)})
    time_request("POST", f"/cast/{first_id}/merge", json={"into": second_id})
    for pk in [second_id, third_id]:
        time_request("DELETE", f"/cast/{pk}")
    talk = time_request("POST", f"/cast/{client.ids['cast']}/talk", json={"chapter": last_number})
    client.call("DELETE", f"/api/characters/{talk['character']}")

    new_story_url = _create_and_update(
        client, "/api/stories", {"title": generate_text(2), "premise": generate_text(20)}, ()
    )
    for action in ["generate", "cancel", "retry", "cancel"]:
        client.time_request("POST", f"{new_story_url}/{action}")
    client.time_request("DELETE", new_story_url)
    model.reset()
