"""The log files, queue and disk of a real server hold no user content after an account is erased."""

import httpx2
import redis

from conversations.imports.tests.samples import build_card, build_tavern_line, build_tavern_log
from memoryproject import paths

from .support.client import AccountClient
from .support.server import wait_until

MARKER = "numbat"
# A trigger whose error message quotes the content, as errors from Postgres and other libraries do.
FAILING_TRIGGER_SQL = f"""
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM NEW.content::int; RETURN NEW; END';
    CREATE TRIGGER refuse BEFORE INSERT ON conversations_version
        FOR EACH ROW WHEN (NEW.content LIKE '{MARKER} breaks%') EXECUTE FUNCTION refuse()
"""


def send_failing_requests(live, client):
    """Send requests that fail, each with MARKER in a part that a log might quote."""
    with httpx2.Client(base_url=live.url, trust_env=False) as anonymous_client:
        anonymous_client.get("/sign-in", params={"next": f"/memory?q={MARKER}"})
        credentials = {"username": f"{MARKER}-name", "password": MARKER}
        anonymous_client.post(
            "/sign-in", data=credentials | {"csrfmiddlewaretoken": anonymous_client.cookies["memoryproject_csrf"]}
        )
        anonymous_client.post(f"/sign-in?q={MARKER}", data=credentials, headers={"Origin": f"http://{MARKER}"})
        anonymous_client.get(f"/{MARKER}?q={MARKER}")
    client.post("/api/conversations", content=f'{{"{MARKER}', headers={"Content-Type": "application/json"})
    client.post("/api/characters", files={"file": (f"{MARKER}.png", MARKER)})
    client.post("/api/documents", files={"file": (f"{MARKER}.pdf", f"%PDF-1.4 {MARKER}")})
    chat = client.call("POST", "/api/conversations", json={"title": MARKER})["id"]
    live.model.queue_failure("garbage", prompt_contains=MARKER)
    live.model.queue_failure("not_json", prompt_contains=MARKER)
    for _ in range(2):
        client.post(f"/api/conversations/{chat}/messages", json={"content": f"My cat is called {MARKER}."})
    with live.connect() as database:
        database.execute(FAILING_TRIGGER_SQL)
        try:
            body = {"content": f"{MARKER} breaks the web server"}
            assert client.post(f"/api/conversations/{chat}/messages?q={MARKER}", json=body).status_code == 500
            client.post(
                "/api/imports",
                files={"file": (MARKER, build_tavern_log(build_tavern_line("You", f"{MARKER} breaks a worker")))},
            )
            wait_until(lambda: client.call("GET", "/api/imports")["results"][0]["status"] == "failed")
        finally:
            database.execute("DROP FUNCTION refuse CASCADE")


def find_marker_locations(live):
    tables = [name for [name] in live.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    locations = {name for name in tables if live.query(f"SELECT 1 FROM \"{name}\" t WHERE t::text ILIKE '%{MARKER}%'")}
    uploads = [path for path in live.data_dir.glob("uploads/**/*") if path.is_file()]
    locations |= {"uploads" for path in uploads if MARKER.encode() in path.read_bytes()}
    with redis.Redis(unix_socket_path=str(paths.get_valkey_socket(live.data_dir))) as queue:
        locations |= {"queue" for key in queue.scan_iter() if MARKER.encode() in key + (queue.dump(key) or b"")}
    return locations | {f"log: {entry}" for entry in live.read_logs().lower().splitlines() if MARKER in entry}


def test_logs_contain_no_content_and_erasure_clears_other_storage(live):
    with AccountClient(live.url, live.issue_token(f"{MARKER}-name")) as client:
        client.call("POST", "/api/characters", files={"file": (f"{MARKER}.png", build_card(MARKER))})
        client.call("POST", "/api/documents", files={"file": (f"{MARKER}.txt", f"All about {MARKER}.")})
        client.call("POST", "/api/stories", json={"title": MARKER, "premise": MARKER})
        client.send_in_new_chat(f"Who is {MARKER}?")
        send_failing_requests(live, client)
        client.wait_until_indexed()
        assert client.search_texts(MARKER)
        logs = {path.name: path.read_text() for path in live.data_dir.glob("logs/*")}
        assert "DataError" in logs["web.log"] and "DataError" in logs["model.log"] + logs["index.log"]
        initial_locations = find_marker_locations(live)
        assert {
            "conversations_version",
            "axes_accessattempt",
            "recall_page",
            "characters_character",
        } <= initial_locations
        assert [location for location in initial_locations if location.startswith(("log", "queue"))] == []

        client.call("DELETE", "/api/account", json={"confirm": f"{MARKER}-name"})

    assert find_marker_locations(live) == set()
