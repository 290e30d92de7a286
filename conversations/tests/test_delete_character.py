import pytest

from characters.models import Character, Persona
from conversations.imports.tests.samples import Importer, build_tavern_line, build_tavern_log
from conversations.models import Message
from conversations.witnesses import ASSISTANT_WITNESS
from tests.support.chat import assert_ok, build_history
from tests.support.users import create_page_client


@pytest.fixture
def keeper_id(create_character):
    return create_character("Keeper")


@pytest.fixture
def former_group(new_chat, create_character, keeper_id, api):
    """Return a group whose last member is `keeper_id`. The member who left has a diary entry for it."""
    pilot_id = create_character("Pilot")
    chat = new_chat(characters=[keeper_id, pilot_id], messages=build_history("I am the pirate king.", "Aye."))
    assert_ok(api.post(f"/api/characters/{pilot_id}/memories", {"conversation": chat.id}))
    assert_ok(api.delete(f"{chat.url}/members/{pilot_id}"))
    return chat


@pytest.mark.parametrize("route", ["page", "api", "admin"])
def test_delete_character_deletes_only_one_to_one_chats(route, former_group, keeper_id, new_chat, api, pages, staff):
    one_to_one = new_chat(characters=[keeper_id], messages=build_history("One", "Two", "Three"))
    assistant_chat = new_chat(messages=build_history("Plan my week.", "Gladly."))
    assert_ok(api.post(f"{assistant_chat.url}/members", {"character": keeper_id}))
    assert_ok(api.post(f"/api/characters/{keeper_id}/memories", {"content": "A calm night."}))

    if route == "api":
        assert_ok(api.delete(f"/api/characters/{keeper_id}"))
    else:
        client = pages if route == "page" else create_page_client(staff)
        url = (
            f"/characters/{keeper_id}/delete" if route == "page" else f"/admin/characters/character/{keeper_id}/delete/"
        )
        dialog = client.get(url).text
        assert "1 one-to-one chat, with 3 messages" in dialog
        assert "1 diary entry" in dialog
        client.post(url, {"post": "yes"})

    assert api.get(one_to_one.url).status_code == 404
    assert former_group.list_texts() == ["I am the pirate king.", "Aye."]
    assert assistant_chat.list_texts() == ["Plan my week.", "Gladly."]
    assert Character.objects.get().diary.get().conversation_id == former_group.id


def test_role_play_without_members_is_read_only_until_one_is_added(
    former_group, keeper_id, create_character, api, pages, worker
):
    for character_id in [keeper_id, Character.objects.get(name="Pilot").pk]:
        assert_ok(api.delete(f"/api/characters/{character_id}"))
    fork = former_group.fork(former_group.initial_messages[1])

    for chat in [former_group, fork]:
        page = pages.get(f"/chats/{chat.id}").text
        assert "I am the pirate king." in page
        assert "characters have been deleted" in page
        assert chat.post("I own a fleet.").json()["code"] == "no_members"
    worker.poll_and_run()
    assert not Message.objects.filter(witnesses__contains=[ASSISTANT_WITNESS]).exists()

    assert_ok(api.post(f"{former_group.url}/members", {"character": create_character("Cook")}))
    assert former_group.send("Who is there?")["name"] == "Cook"


def test_assistant_resumes_without_role_play_or_persona(chat, keeper_id, api, user, model):
    Persona.objects.create(owner=user, name="Captain", is_default=True)
    chat.send("Plan my week.")
    assert_ok(api.post(f"{chat.url}/members", {"character": keeper_id}))
    chat.send("I am the pirate king.")
    assert "Captain" in model.requests[-1].text

    assert_ok(api.delete(f"/api/characters/{keeper_id}"))
    chat.send("Where were we?")

    prompt = model.requests[-1].text
    assert "Plan my week." in prompt
    assert "pirate" not in prompt
    assert "Captain" not in prompt


def test_undo_import_keeps_chat_that_its_character_joined(chat, api, worker):
    importer = Importer(api, worker)
    job = importer(build_tavern_log(build_tavern_line("You", "Hi"), build_tavern_line("Mara", "Ahoy")))
    chat.send("Plan my week.")
    assert_ok(api.post(f"{chat.url}/members", {"character": Character.objects.get().pk}))

    importer.undo_import(job)

    assert [texts[0] for texts in importer.list_texts()] == ["Plan my week."]
