"""The Timeline page and route, the Memory page's search, and Remembered."""

from datetime import timedelta

from django.utils import timezone

from tests.support.chat import assert_ok
from tests.support.users import create_page_client
from usermemory.service import MemoryService

from .support import build_dated_history


def test_timeline_lists_chats_and_dated_facts(new_chat, user, api):
    day = timezone.localdate() - timedelta(days=5)
    chat = new_chat(
        title="<b>Kitchen</b>", messages=build_dated_history(5, "Which oven?") + build_dated_history(1, "Tiles?")
    )
    MemoryService(user).save_fact(content="Moved to Leeds", type="event", event_date="2019-03")
    MemoryService(user).save_fact(content="Likes tea")

    first_page = assert_ok(api.get("/api/memory/timeline?limit=2"))
    [event] = assert_ok(api.get(first_page["next"]))["data"]
    [item] = assert_ok(api.get("/api/memory/timeline", {"after": day, "before": day + timedelta(days=1)}))["data"]

    assert [row["text"] for row in first_page["data"]] == ["You: “Tiles?”", "You: “Which oven?”"]
    assert (event["date"], event["precision"], event["kind"]) == ("2019-03-01", "month", "event")
    assert (item["date"], item["conversation_id"]) == (str(day), chat.id)
    assert item["message_id"] == chat.initial_messages[0]["id"]
    assert api.get("/api/memory/timeline?after=soon").status_code == 400
    assert api.get("/api/memory/timeline?after=0001-01-02&before=9999-12-30").status_code == 200
    page = create_page_client(user).get("/memory/timeline").text
    assert "&lt;b&gt;Kitchen" in page and "During March 2019" in page and "Likes tea" not in page

    assert_ok(api.delete(f"/api/memory/digests/{item['id']}"))

    assert "oven" not in create_page_client(user).get("/memory/timeline").text
    assert api.delete(f"/api/memory/digests/{item['id']}").status_code == 404


def test_memory_search_covers_facts(user):
    MemoryService(user).save_fact(content="The user keeps bees.")
    client = create_page_client(user)

    assert "The user keeps bees." in client.get("/memory?q=bees").text
    assert "The user keeps bees." not in client.get("/memory?q=mortgage+rates").text


def test_remembered_folds_what_is_in_every_prompt(new_chat, user):
    new_chat(messages=build_dated_history(1, "Which tiles?"))
    reply = new_chat().send("What did we talk about yesterday?")

    page = create_page_client(user).get(f"/messages/{reply['id']}/remembered").text

    shown, _, folded = page.partition('<details class="standing">')
    assert "<h3>Timeline</h3>" in shown and "Which tiles?" in shown
    assert "In every prompt: recent chats" in folded
