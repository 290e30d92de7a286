import pytest

from tests.support.chat import assert_ok
from tests.support.learning import (
    build_fact,
    get_last_prompt,
    list_fact_contents,
    list_facts,
    queue_facts,
    queue_pair_relation,
)
from tests.support.users import create_api_client, create_page_client


def get_fact_url(fact_data):
    return f"/api/memory/facts/{fact_data['id']}"


@pytest.mark.parametrize("edit", [{"content": "The user lives in Lyon"}, {"pinned": True}])
def test_adopted_fact_outlives_source_without_quote(api, chat, new_chat, learn, model, edit):
    _, reply = learn(chat, "Home is Paris", "The user lives in Paris")
    content = assert_ok(api.patch(get_fact_url(list_facts(api)[0]), edit))["data"]["content"]
    queue_pair_relation(model, "contradicts")
    learn(new_chat(), "Home is Rome now", "The user lives in Rome")
    assert content in list_fact_contents(api)

    chat.regenerate(reply)
    assert_ok(api.delete(chat.url))
    assert [item["quote"] for item in list_facts(api) if item["content"] == content] == [""]


def test_edit_invalidates_old_reference(api, chat):
    fact_data = assert_ok(api.post("/api/memory/facts", {"content": "Zoe is left-handed", "pinned": True}))["data"]
    reply = chat.send("Hello")
    assert chat.list_memories(reply)[0]["text"] == "Zoe is left-handed"
    assert_ok(api.patch(get_fact_url(fact_data), {"content": "Zoe is right-handed"}))
    assert "Zoe" not in str(chat.list_memories(reply))


def test_forgotten_fact_is_neither_extracted_again_nor_recalled(api, chat, new_chat, learn, model, worker):
    model.queue_output("Facts", lambda request: {"facts": []})
    learn(chat, "I have a greyhound", "The user has a greyhound")
    _, reply = learn(chat, "I sail with my greyhound", "The user has a greyhound", "The user sails")
    assert_ok(api.delete(get_fact_url(list_facts(api, q="greyhound")[0])))
    assert list_fact_contents(api, include_hidden=True) == ["The user sails"]

    call_count = len(model.requests)
    chat.regenerate(reply)
    assert_ok(api.post("/api/memory/learn"))
    worker.poll_and_run()
    assert [request for request in model.requests[call_count:] if request.schema_name == "Facts"] == []
    new_chat().send("Which dog do I have?")
    assert "greyhound" not in get_last_prompt(model)


def test_remaining_facts_are_deleted_with_their_turn(api, chat, learn):
    message, _ = learn(chat, "I sail with my greyhound", "The user has a greyhound", "The user sails")
    assert_ok(api.delete(get_fact_url(list_facts(api, q="greyhound")[0])))
    assert [(item["content"], item["quote"]) for item in list_facts(api)] == [("The user sails", "")]
    chat.delete(message)
    assert list_fact_contents(api) == []


def test_remember_request_pins_one_fact_that_follows_its_message(api, chat, learn):
    message, reply = learn(chat, "Remember that I am allergic to nuts.", "The user has a nut allergy")
    assert [(item["content"], item["pinned"]) for item in list_facts(api, message=reply["id"])] == [
        ("I am allergic to nuts.", True)
    ]
    chat.update_message(message, content="Remember that I am allergic to soy.")
    assert list_fact_contents(api, message=reply["id"]) == ["I am allergic to soy."]
    chat.delete(message)
    assert list_fact_contents(api) == []


def test_fact_list_filters(api, character):
    mira = character("Mira")
    assert_ok(api.post("/api/memory/facts", {"content": "Tea", "type": "preference", "tags": ["Drink"]}))
    assert_ok(api.post("/api/memory/facts", {"content": "Oath", "type": "promise", "character": mira}))
    assert (
        list_fact_contents(api, tag="drink")
        == list_fact_contents(api, character=0)
        == list_fact_contents(api, q="TE")
        == ["Tea"]
    )
    assert list_fact_contents(api, type="promise") == list_fact_contents(api, character=mira) == ["Oath"]


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"content": " "},
        {"content": "x" * 501},
        {"content": "x", "importance": 2},
        {"content": "x", "importance": "nan"},
    ],
)
def test_invalid_fact_is_rejected(api, body):
    assert api.post("/api/memory/facts", body).json()["success"] is False


def test_other_account_cannot_read_or_change_facts(api, stranger, chat, learn):
    _, reply = learn(chat, "I keep bees", "Bees")
    [fact_data], other_api = list_facts(api), create_api_client(stranger)
    for parameters in [{"message": reply["id"]}, {"conversation": chat.id}]:
        assert (list_facts(api, **parameters), other_api.get("/api/memory/facts", parameters).status_code) == (
            [fact_data],
            404,
        )
    assert list_facts(other_api) == []
    assert [
        method(get_fact_url(fact_data)).status_code for method in (other_api.get, other_api.patch, other_api.delete)
    ] == [404] * 3
    assert create_page_client(stranger).post(f"/memory/facts/{fact_data['id']}/forget").status_code == 404


def test_pinned_fact_is_not_duplicated_by_reextraction(api, chat, learn, model, worker):
    _, reply = learn(chat, "I keep bees", "The user keeps bees")
    assert_ok(api.patch(get_fact_url(list_facts(api)[0]), {"pinned": True}))
    learn(chat, "Yes, bees", "The user keeps bees")
    assert [item["pinned"] for item in list_facts(api)] == [True]

    queue_facts(model, build_fact("I keep bees", "The user keeps bees"))
    chat.regenerate(reply)
    worker.run()
    assert [item["pinned"] for item in list_facts(api)] == [True]


def test_edited_fact_survives_reextraction(api, chat, learn, model, worker):
    _, reply = learn(chat, "Home is near Paris", "The user lives in Paris")
    assert_ok(api.patch(get_fact_url(list_facts(api)[0]), {"content": "The user lives in Versailles"}))
    queue_facts(model, build_fact("near Paris", "The user lives in Paris"))
    queue_pair_relation(model, "contradicts")
    chat.regenerate(reply)
    worker.run()
    assert list_fact_contents(api) == ["The user lives in Versailles"]


def test_remember_request_with_secret_is_rejected_with_notice(api, user, chat):
    message = chat.send_turn("Remember that my password is hunter2")["message"]
    assert (list_fact_contents(api), [item["forgotten"] for item in chat.list_messages()]) == ([], [False, False])
    notice_url = f"/messages/{message['id']}/forget-matches"
    assert notice_url in create_page_client(user).get(f"/chats/{chat.id}").text
    assert "looks like a password" in create_page_client(user).get(notice_url).text


def test_semantic_search_is_scoped_to_account(api, stranger):
    for client, content in [
        (api, "Hates olives"),
        (api, "Owns a teal bicycle"),
        (create_api_client(stranger), "Has a bike"),
    ]:
        assert_ok(client.post("/api/memory/facts", {"content": content}))

    results = assert_ok(api.get("/api/memory/facts/search", {"q": "bike", "limit": 1}))["data"]

    assert [item["content"] for item in results] == ["Owns a teal bicycle"]
