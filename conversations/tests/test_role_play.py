import json

from django.core.files.uploadedfile import SimpleUploadedFile

from characters.models import Lorebook, Persona, Preset
from conversations.prompt.sections import describe_today
from tests.support.chat import assert_ok, build_history


def test_stop_strings_have_macros_expanded(new_chat, create_character, model, user):
    preset = Preset.objects.create(owner=user, name="Mine", stop=["\n{{user}}:"])

    new_chat(characters=[create_character("Keeper")], preset=preset.pk).send("Hello")

    assert model.requests[-1].body["stop_sequences"] == ["\nowner:"]


def test_prompt_uses_nickname_consistently(new_chat, create_character, model):
    liz_id = create_character(
        "Elizabeth Stone", nickname="Liz", first_mes="Ahoy.", description="She said {{lastCharMessage}}"
    )
    chat = new_chat(characters=[liz_id, create_character("Pilot")])

    chat.send("Liz?")
    assert "She said Ahoy." in model.requests[-1].text

    chat.send("Pilot?")
    assert "Liz: Ahoy." in model.requests[-1].text
    assert model.requests[-1].body["stop_sequences"] == ["\nLiz:"]


def test_group_prompt_uses_preset_templates(new_chat, create_character, model, api, user, settings):
    settings.MEMORY_ENABLED, today = False, describe_today(user)
    document = {
        "prompts": [{"identifier": "chatHistory", "marker": True}],
        "new_chat_prompt": "[Two of us]",
        "new_group_chat_prompt": "[Here are {{group}}]",
        "group_nudge_prompt": "[Over to {{char}}]",
    }
    file = SimpleUploadedFile("mine.json", json.dumps(document).encode())
    preset = assert_ok(api.post("/api/presets", {"file": file}, format="multipart"))["id"]
    keeper_id, pilot_id = create_character("Keeper"), create_character("Pilot")

    new_chat(characters=[keeper_id, pilot_id], preset=preset).send("Pilot?")
    assert model.requests[-1].text == f"[Here are Keeper, Pilot]\n\n{today}\n\nowner: Pilot?\n\n[Over to Pilot]"

    new_chat(characters=[keeper_id], preset=preset).send("Keeper?")
    assert model.requests[-1].text == f"[Two of us]\n\n{today}\n\nKeeper?"


def test_name_macros_in_stored_history_are_expanded(new_chat, create_character, model):
    history = build_history("Hello {{char}}, {{time}}", "Hello {{User}}")

    new_chat(characters=[create_character("Keeper")], messages=history).send("Well?")
    assert "Hello Keeper, {{time}}\n\nHello owner" in model.requests[-1].text

    new_chat(messages=history).send("Well?")
    assert "Hello {{char}}" in model.requests[-1].text


def test_chat_can_start_with_another_persona(pages, create_character, user, stranger):
    keeper_id = create_character("Keeper", first_mes="Hello, {{user}}.")
    Persona.objects.create(owner=user, name="Rin", is_default=True)
    tam, foreign_persona = (
        Persona.objects.create(owner=user, name="Tam"),
        Persona.objects.create(owner=stranger, name="X"),
    )

    def start_chat(persona):
        return pages.post("/chats/new", {"characters": keeper_id, "persona": persona}, follow=True)

    assert all(b"as Tam" in pages.get(path).content for path in ["/characters", f"/characters/{keeper_id}"])
    assert b"Hello, Tam." in start_chat(tam.pk).content
    assert b"Hello, Rin." in start_chat("").content
    assert start_chat(foreign_persona.pk).status_code == 400


def test_nickname_label_is_stripped_from_reply(new_chat, create_character, model):
    model.queue_reply("Liz: Ahoy.")

    assert (
        new_chat(characters=[create_character("Elizabeth Stone", nickname="Liz")]).send("Hello")["content"] == "Ahoy."
    )


def test_chat_settings_label_unnamed_lorebook(chat, create_character, pages, user):
    Lorebook.objects.create(owner=user, embedded_in_id=create_character("Keeper"))

    assert "Keeper’s lore" in pages.get(f"/chats/{chat.id}/settings").text
