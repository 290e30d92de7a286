from tests.support.chat import assert_ok, build_history


def test_page_counts_later_messages_and_deletes_only_those(new_chat, pages):
    chat, other_chat = (new_chat(messages=build_history("One", "Two", "Three", "Four")) for _ in range(2))
    url = f"/messages/{chat.initial_messages[1]['id']}/delete?onward"

    assert "this message and the 2 after it" in pages.get(url).text
    pages.post(url)

    assert (chat.list_texts(), len(other_chat.list_texts())) == (["One"], 4)


def test_api_deletes_later_messages_only_with_onward(new_chat, api):
    chat = new_chat(messages=build_history("One", "Two", "Three", "Four"))

    chat.delete(chat.initial_messages[0])
    assert chat.list_texts() == ["Two", "Three", "Four"]

    assert_ok(api.delete(f"/api/messages/{chat.initial_messages[2]['id']}?onward=true"))
    assert chat.list_texts() == ["Two"]
