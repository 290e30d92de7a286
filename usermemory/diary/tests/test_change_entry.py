import uuid

import pytest

from characters.actions.characters import delete_character
from tests.support.chat import assert_ok
from tests.support.users import create_api_client, create_page_client
from usermemory.diary.models import Entry, Source

ENTRY = "They found the key."


@pytest.fixture
def entry(keeper, story, model):
    model.queue_reply(ENTRY)
    return keeper.write_entry(story)


def test_edit_preserves_date(keeper, entry):
    edited = keeper.patch_entry(entry, content="They lost the key.").json()["memory"]

    assert edited == entry | {"content": "They lost the key."}


def test_entry_routes_return_documented_status_codes(keeper, entry, api):
    assert keeper.patch_entry(entry, content="  ").status_code == 400
    assert keeper.patch_entry({"id": "nonsense"}, content="Text").status_code == 400
    assert keeper.patch_entry({"id": uuid.uuid4()}, content="Text").status_code == 404
    assert api.delete(f"{keeper.url}/{entry['id']}").json() == {"success": True}
    assert api.delete(f"{keeper.url}/{entry['id']}").status_code == 404


@pytest.mark.parametrize("change", ["edit", "hide", "forget", "regenerate", "clear"])
def test_source_change_excludes_entry_from_prompt_until_kept(keeper, story, entry, next_prompt, change):
    assert ENTRY in next_prompt(keeper)

    {
        "edit": lambda: story.update_message(story.initial_messages[0], content="I found nothing."),
        "hide": lambda: story.update_message(story.initial_messages[0], hidden=True),
        "forget": lambda: story.forget(story.initial_messages[0]),
        "regenerate": lambda: story.regenerate(story.initial_messages[1]),
        "clear": lambda: assert_ok(story.api.delete("/api/memory/clear")),
    }[change]()

    assert keeper.list_entries()[0]["outdated"]
    assert ENTRY not in next_prompt(keeper)

    assert_ok(keeper.patch_entry(entry, keep=True))
    assert ENTRY in next_prompt(keeper)


def test_swiping_back_clears_outdated_flag(keeper, story, entry):
    story.regenerate(story.initial_messages[3])
    assert keeper.list_entries()[0]["outdated"]

    story.update_message(story.initial_messages[3], version=0)

    assert not keeper.list_entries()[0]["outdated"]


def test_rewrite_uses_current_text_of_original_range(keeper, story, entry, model, api):
    story.update_message(story.initial_messages[0], content="I found a silver ring.")
    story.send("Much later.")
    model.queue_reply("They found a ring.")

    rewritten = assert_ok(api.post(f"{keeper.url}/{entry['id']}/rewrite"))["memory"]

    assert rewritten == entry | {"content": "They found a ring."}
    assert "silver ring" in model.requests[-1].text and "Much later" not in model.requests[-1].text


def test_rewrite_from_page_runs_as_job(keeper, entry, model, pages, worker):
    model.queue_reply("A better entry.")

    assert "Keeper is writing" in pages.post(f"/diary/{Entry.objects.get().pk}/rewrite").text
    worker.run()

    assert keeper.list_texts() == ["A better entry."]


@pytest.mark.parametrize("target", ["message", "chat", "character"])
def test_deleting_source_deletes_entry(keeper, story, entry, target):
    {
        "message": lambda: story.delete(story.initial_messages[0]),
        "chat": lambda: assert_ok(story.api.delete(story.url)),
        "character": lambda: delete_character(keeper.character),
    }[target]()

    assert not Entry.objects.exists() and not Source.objects.exists()


def test_deleting_chat_can_keep_entries(keeper, story, entry, pages, next_prompt):
    assert "Also delete 1 diary entry" in pages.get(f"/chats/{story.id}/delete").text

    pages.post(f"/chats/{story.id}/delete", {"diary_option_shown": ""})

    assert story.api.get(story.url).status_code == 404
    assert ENTRY in next_prompt(keeper)


def test_diary_page_has_search_and_empty_state(keeper, pilot, entry, pages):
    keeper.write_entry(content="A <b>calm</b> night.")

    assert "No memories yet" in pages.get(f"/characters/{pilot.id}/memories").text
    html = pages.get(f"/characters/{keeper.id}/memories?q=CALM").text
    assert "A &lt;b&gt;calm&lt;/b&gt; night." in html and ENTRY not in html


def test_other_account_gets_404_on_diary_routes(keeper, story, entry, stranger):
    api, pages, pk = create_api_client(stranger), create_page_client(stranger), Entry.objects.get().pk
    body = {"content": "Mine", "size": "small", "every": 2}
    responses = [
        api.get(keeper.url),
        api.post(keeper.url, body),
        api.patch(f"{keeper.url}/{entry['id']}", body),
        api.delete(f"{keeper.url}/{entry['id']}"),
        api.post(f"{keeper.url}/{entry['id']}/rewrite"),
        api.put(f"/api/characters/{keeper.id}/diary-habit", body),
        api.post("/api/characters/memories/batch", {"conversation": story.id}),
        api.post("/api/characters/memories/batch", {"characters": [keeper.id], "messages": [{"content": "Hi"}]}),
        pages.post(f"/chats/{story.id}/diary", body),
        *(pages.post(f"/characters/{keeper.id}/memories{suffix}", body) for suffix in ["", "/add", "/habit"]),
        *(pages.post(f"/diary/{pk}{suffix}", body) for suffix in ["", "/edit", "/keep", "/rewrite", "/delete"]),
    ]

    assert {response.status_code for response in responses} == {404}
    assert keeper.list_entries() == [entry]
