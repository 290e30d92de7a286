from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.chat import assert_ok, build_history


def list_labels(api, query=""):
    return [chat["label"] for chat in assert_ok(api.get(f"/api/conversations{query}"))["results"]]


def test_create_stores_history_without_calling_model(new_chat, model, worker, user):
    user.time_zone = "Asia/Tokyo"
    user.save()
    history = [
        {"role": "user", "content": "Morning", "name": "Host", "created_at": "2024-05-01T09:00:00"},
        {"role": "assistant", "content": "Good morning", "created_at": "2024-05-01T00:01:00Z"},
    ]

    chat = new_chat(messages=history)
    worker.poll_and_run()

    first, second = chat.list_messages()
    assert [message["id"] for message in chat.initial_messages] == [first["id"], second["id"]]
    assert (first["name"], first["created_at"]) == ("Host", "2024-05-01T00:00:00Z")
    assert model.requests == []


def test_create_with_one_invalid_message_stores_nothing(api):
    invalid_role = api.post(
        "/api/conversations", {"messages": [*build_history("Fine"), {"role": "wizard", "content": "Hm"}]}
    )
    too_long = api.post("/api/conversations", {"messages": build_history("Fine", "x" * 200_001)})

    assert (invalid_role.status_code, too_long.status_code) == (400, 413)
    assert invalid_role.json()["error"].startswith("messages.1.role")
    assert list_labels(api) == []


def test_message_list_is_paginated(new_chat, api):
    chat = new_chat(messages=build_history(*map(str, range(250))))

    texts, url = [], f"{chat.url}/messages"
    while url:
        page = assert_ok(api.get(url))
        texts, url = texts + [message["content"] for message in page["results"]], page["next"]

    assert texts == [str(number) for number in range(250)]
    assert assert_ok(api.get(f"{chat.url}/messages?order=newest"))["results"][0]["content"] == "249"


def test_search_matches_titles_and_current_versions(new_chat, api):
    new_chat(title="Küche")
    garden = new_chat(title="Garden", messages=build_history("Plant 100% tulips"))

    assert list_labels(api, "?q=KÜCHE") == ["Küche"]
    assert list_labels(api, "?q=100%25") == ["Garden"]

    garden.update_message(garden.initial_messages[0], content="Plant roses")
    assert list_labels(api, "?q=tulips") == []


def test_chat_page_shows_newest_messages_first(new_chat, pages):
    chat = new_chat(title="Long", messages=build_history(*(f"line {number}." for number in range(100))))

    page = pages.get(f"/chats/{chat.id}").text
    assert "line 99." in page and "line 69." not in page

    previous_page = pages.get(f"/chats/{chat.id}/messages?before=70").text
    assert "line 69." in previous_page and "line 70." not in previous_page

    linked_page = pages.get(f"/messages/{chat.initial_messages[5]['id']}", follow=True).text
    assert "line 5." in linked_page and "line 99." not in linked_page


def test_query_count_is_independent_of_row_count(new_chat, pages, api):
    def count_queries(row_count):
        for _ in range(row_count):
            chat = new_chat(messages=build_history(*["Hello"] * row_count))
        with CaptureQueriesContext(connection) as queries:
            for url in ["/chats", f"/chats/{chat.id}"]:
                assert pages.get(url).status_code == 200
            for url in ["/api/conversations", f"{chat.url}/messages"]:
                assert_ok(api.get(url))
        return len(queries)

    assert count_queries(2) == count_queries(12)


def test_markup_in_message_is_escaped(new_chat, pages):
    text = "<script>alert(1)</script> ![x](https://example.com/a.png) [y](javascript:alert(1)) **bold**"
    chat = new_chat(title="<i>Title</i>", messages=build_history(text))

    page = pages.get(f"/chats/{chat.id}").text

    assert "<strong>bold</strong>" in page
    for unsafe_markup in ["<script>alert", 'src="https://example.com', 'href="javascript', "<i>Title"]:
        assert unsafe_markup not in page


def test_content_accepts_list_of_text_parts(api):
    parts = [{"type": "text", "text": "Oak floors."}, {"type": "input_text", "text": "And teal walls."}]
    chat_id = api.post("/api/conversations", {"messages": [{"role": "user", "content": parts}]}).data["id"]

    [message] = api.get(f"/api/conversations/{chat_id}/messages").data["results"]
    assert message["content"] == "Oak floors.\nAnd teal walls."
    assert api.patch(f"/api/messages/{message['id']}", {"content": parts[:1]}).data["content"] == "Oak floors."
    for invalid_content in [[], [{"type": "text", "text": "\0"}], [{"type": "text", "text": 5}], [["Oak"]]]:
        assert api.patch(f"/api/messages/{message['id']}", {"content": invalid_content}).status_code == 400


def test_non_text_part_is_rejected_and_nothing_is_stored(api):
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "data:,"}}]

    response = api.post("/api/conversations", {"messages": [{"role": "user", "content": parts}]})

    assert response.status_code == 400 and "Only text can be kept" in str(response.data)
    assert api.get("/api/conversations").data["results"] == []
