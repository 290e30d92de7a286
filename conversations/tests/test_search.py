import pytest

from tests.support.chat import assert_ok, build_history
from tests.support.users import create_api_client


def test_search_within_chat_highlights_match_and_escapes_markup(new_chat, pages):
    chat = new_chat(messages=build_history("The <b>Brass Key</b> is here.", "Nothing else."))
    new_chat(messages=build_history("Another brass key."))

    page = pages.get(f"/chats/{chat.id}/search", {"q": "brass key"}).text

    assert "The &lt;b&gt;<mark>Brass Key</mark>&lt;/b&gt; is here." in page
    assert "1 message," in page
    results = assert_ok(chat.api.get(f"{chat.url}/messages", {"q": "brass key"}))["results"]
    assert [message["id"] for message in results] == [chat.initial_messages[0]["id"]]


def test_chat_list_shows_newest_match(new_chat, pages):
    new_chat(title="Keys", messages=build_history("An old key.", "word " * 100 + "a new key " + "word " * 100))

    page = pages.get("/chats", {"q": "key"}).text

    assert "a new <mark>key</mark> word" in page
    assert "An old" not in page and "word " * 50 not in page


def test_day_search_redirects_to_first_message_from_that_day(new_chat, pages):
    history = [{"role": "user", "content": "Hi", "created_at": f"2025-03-{day}T12:00:00Z"} for day in (10, 20, 21)]
    chat = new_chat(messages=history)

    def search_day(day):
        return pages.get(f"/chats/{chat.id}/search", {"day": day}, follow=True)

    assert f'data-linked="message-{chat.initial_messages[1]["id"]}"' in search_day("2025-03-11").text
    assert "data-linked" not in search_day("2025-04-01").text
    assert search_day("soon").status_code == 400


def test_chat_search_ignores_case_and_treats_wildcards_literally(new_chat, api):
    chat = new_chat(messages=build_history("Die MÜHLE mahlt 100% fein", "McDonald's"))
    new_chat(messages=build_history("100 percent"))

    for text in ["mühle", "100%", "mcdon"]:
        assert [result["id"] for result in assert_ok(api.get("/api/conversations", {"q": text}))["results"]] == [
            chat.id
        ]


@pytest.mark.parametrize("first_text", ["The mill again", "Hello"])
def test_common_and_rare_query_plans_return_same_chats(new_chat, api, stranger, first_text):
    early_match, late_match = (
        new_chat(messages=build_history(*[first_text] * 10, "A mill")),
        new_chat(messages=build_history(*["Hm"] * 12, "Windmills")),
    )
    edited = new_chat(messages=build_history("By the mill"))
    edited.update_message(edited.initial_messages[0], content="By the river")
    assert_ok(create_api_client(stranger).post("/api/conversations", {"messages": build_history("My mill")}))

    assert [result["id"] for result in assert_ok(api.get("/api/conversations?q=MILL"))["results"]] == [
        late_match.id,
        early_match.id,
    ]
